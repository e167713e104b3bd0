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
    offset: str
    pairs: list[tuple[int, int]]


@dataclass
class _Loop:
    """The uses of one butterfly of the patch, as seen from one butterfly of the target."""

    name: str
    kernel: str
    function: str
    uses: int
    members: int
    first_member: int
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
    shape: str
    repeats: bool
    first: str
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
    member_counts = [len(patch.uses) * len(patch.uses[0]) for patch in program.patch]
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
                first_member=first,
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
        shape=f"{components}, {(components - 1).bit_length()}, {program.target_dimension}",
        repeats=len(target.uses) > 1,
        # A constant tells the compiler that the components are aligned.
        first="tl.load(firsts + summand)" if len(target.uses) > 1 else str(target.uses[0][0]),
        loops=loops,
    )


def _entries(program: Program, patch: Butterfly, target: Butterfly) -> list[_Entry]:
    starts = list(accumulate((block.rows * block.columns for block in program.blocks), initial=0))
    entries: dict[tuple[int, int, int], _Entry] = {}
    for i, row in enumerate(patch.slots):
        for j, column in enumerate(target.slots):
            if (row.block, row.copy) == (column.block, column.copy):
                block = program.blocks[row.block]
                offset = _offset(
                    starts[row.block] + row.first * block.columns + column.first,
                    use=row.step * block.columns,
                    summand=column.step if len(target.uses) > 1 else 0,
                )
                key = row.block, row.first, column.first
                entries.setdefault(key, _Entry(block.irrep, offset, [])).pairs.append((i, j))
    return list(entries.values())


def _offset(constant: int, **factors: int) -> str:
    """Print an entry's offset with its constant last, where it becomes part of the load."""
    terms = [f"{name} * ({x} * pitch)" for name, x in factors.items() if x]
    return " + ".join([*terms, f"{constant} * pitch"]).replace("(1 * pitch)", "pitch")
