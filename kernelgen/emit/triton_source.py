"""Prepare the Triton module of a package: which tile meets which, and where its weights are."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from ..runtime.plan import Butterfly, Program
from .butterflies import Library, Names
from .templates import render


@dataclass
class _Entry:
    """A block's entry, and the (patch slot, target slot) pairs that it joins: one for each copy."""

    irrep: str
    number: str
    pairs: list[tuple[int, int]]


@dataclass
class _Loop:
    """The uses of one butterfly of the patch, as seen from one butterfly of the target."""

    name: str
    kernel: str
    function: str
    uses: int
    members: int
    first_member: str
    slots: int
    patch_slots: list[int]
    target_slots: list[int]
    entries: list[_Entry]


@dataclass
class _Piece:
    """The kernels for one butterfly of a program's target."""

    program: Program
    name: str
    convolve: str
    analyse: str | None
    analysis: str | None
    synthesis: str | None
    slots: int
    components: int
    padded: int
    first: str
    joined: str
    loops: list[_Loop | None]


def triton_source(programs: Sequence[Program], digest: str) -> str:
    """Print the kernels of every program."""
    names = Names()
    library = Library(names, lambda number: repr(float(number)) if number else "tl.zeros_like(x0)")
    pieces = {
        program.name: [_piece(program, target, names, library) for target in program.target]
        for program in programs
    }
    return render("triton/kernels.py.j2", functions=library.functions, pieces=pieces, digest=digest)


def _piece(program: Program, target: Butterfly, names: Names, library: Library) -> _Piece:
    components = len(target.uses[0])
    padded = 1 << (components - 1).bit_length()
    member_counts = (len(patch.uses) * len(patch.uses[0]) for patch in program.patch)
    loops: list[_Loop | None] = []
    for patch, first in zip(program.patch, accumulate(member_counts, initial=0), strict=False):
        entries = _entries(program, patch, target)
        if not entries:
            loops.append(None)
            continue
        pairs = [pair for entry in entries for pair in entry.pairs]
        loops.append(
            _Loop(
                name=patch.name,
                kernel=names.new(program.name, target.name, "gradient_from", patch.name),
                function=library.to_irreps(patch, program),
                uses=len(patch.uses),
                members=len(patch.uses[0]),
                first_member=_linear(first, use=len(patch.uses[0])),
                slots=len(patch.slots),
                patch_slots=sorted({slot for slot, _ in pairs}),
                target_slots=sorted({slot for _, slot in pairs}),
                entries=entries,
            )
        )
    used = bool(target.slots)
    return _Piece(
        program=program,
        name=target.name,
        convolve=names.new(program.name, target.name),
        analyse=names.new(program.name, target.name, "analysis") if used else None,
        analysis=library.to_irreps(target, program) if used else None,
        synthesis=library.from_irreps(target, program) if used else None,
        slots=len(target.slots),
        components=components,
        padded=padded,
        # A constant tells the compiler that the components are aligned.
        first="tl.load(firsts + summand)" if len(target.uses) > 1 else str(target.uses[0][0]),
        joined=_joined([f"y[{min(index, components - 1)}]" for index in range(padded)]),
        loops=loops,
    )


def _entries(program: Program, patch: Butterfly, target: Butterfly) -> list[_Entry]:
    starts = list(accumulate((block.rows * block.columns for block in program.blocks), initial=0))
    entries: dict[tuple[int, int, int], _Entry] = {}
    for i, row in enumerate(patch.slots):
        for j, column in enumerate(target.slots):
            if (row.block, row.copy) == (column.block, column.copy):
                block = program.blocks[row.block]
                number = _linear(
                    starts[row.block] + row.first * block.columns + column.first,
                    use=row.step * block.columns,
                    summand=column.step if len(target.uses) > 1 else 0,
                )
                key = row.block, row.first, column.first
                entries.setdefault(key, _Entry(block.irrep, number, [])).pairs.append((i, j))
    return list(entries.values())


def _linear(constant: int, **factors: int) -> str:
    terms = [name if x == 1 else f"{x} * {name}" for name, x in factors.items() if x]
    return " + ".join(terms + [str(constant)] * bool(constant))


def _joined(tiles: list[str]) -> str:
    """Return the expression that stacks tiles, in order, on trailing axes of length 2."""
    if len(tiles) == 1:
        return tiles[0]
    return f"tl.join({_joined(tiles[0::2])}, {_joined(tiles[1::2])})"
