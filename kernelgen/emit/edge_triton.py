"""Print the Triton kernels of points and meshes, cut into pieces that fit in registers."""

from collections.abc import Sequence
from typing import NamedTuple

from ..runtime.framed.plan import Kernel, Side
from .assembly import PENDING
from .butterflies import Names
from .edge_arithmetic import EdgeLibrary
from .templates import render

_MOST_COMPONENTS = 9
_MOST_WEIGHTS = 14


class Span(NamedTuple):
    """Summands side by side. `slots` are the kernel's, in the order that the functions have."""

    name: str
    bounds: tuple[int, int]
    slots: list[int]
    columns: tuple[int, ...]
    into: str
    back: str
    slopes: str


Terms = dict[int, list[tuple[str, int, int]]]
"""For each weight: a sign, and two slots."""


class Part(NamedTuple):
    """A span that receives messages. Each sender's terms count the slots within the two spans."""

    span: Span
    senders: list[tuple[Span, Terms]]


class Group(NamedTuple):
    """Weights whose derivatives are found together, and each side's summands that they need."""

    summands: list[list[Span]]
    terms: Terms

    @property
    def weights(self) -> tuple[int, ...]:
        """Their numbers."""
        return tuple(self.terms)


class Program(NamedTuple):
    """A kernel's parts, by side, and its groups."""

    name: str
    parts: list[list[Part]]
    groups: list[Group]


def triton_source(kernels: Sequence[Kernel]) -> str:
    """Return a package's `_triton.py`."""
    names = Names()
    library = EdgeLibrary(names, "0.0")
    programs = {
        k.name: _program(names.new(k.name, "edges"), k, library) for k in kernels if k.terms
    }
    used = set()
    for program in programs.values():
        for span, senders in (part for parts in program.parts for part in parts):
            used |= {span.back, span.slopes, *(sender.into for sender, _ in senders)}
    functions = [function for function in library.functions if function.name in used]
    return render("framed/triton.py.j2", functions=functions, programs=programs, digest=PENDING)


def _program(name: str, kernel: Kernel, library: EdgeLibrary) -> Program:
    summands, spans = (
        [
            [_span(kernel, end, run, library) for run in _runs(side, most)]
            for end, side in enumerate(kernel.sides)
        ]
        for most in (1, _MOST_COMPONENTS)
    )
    parts = [[_part(kernel, end, span, summands[1 - end]) for span in spans[end]] for end in (0, 1)]
    return Program(name, parts, _groups(kernel, summands, spans))


def _runs(side: Side, most: int) -> list[list[int]]:
    """Join neighbouring summands up to a number of components. Leave out those without slots."""
    runs: list[list[int]] = []
    for number, span in enumerate(side.spans):
        if not any(span.start <= at < span.stop for at in side.slots):
            continue
        if (
            runs
            and runs[-1][-1] == number - 1
            and span.stop - side.spans[runs[-1][0]].start <= most
        ):
            runs[-1].append(number)
        else:
            runs.append([number])
    return runs


def _span(kernel: Kernel, end: int, run: list[int], library: EdgeLibrary) -> Span:
    side = kernel.sides[end]
    start, stop = side.spans[run[0]].start, side.spans[run[-1]].stop
    places = sorted(at for at in side.slots if start <= at < stop)
    alone = Side(tuple(side.irreps[i] for i in run), tuple(at - start for at in places), side.axes)
    return Span(
        " + ".join(irrep.name for irrep in alone.irreps),
        (start, stop),
        [side.slots.index(at) for at in places],
        alone.columns,
        *library.turns(kernel.name, alone, end),
    )


def _part(kernel: Kernel, end: int, span: Span, others: list[Span]) -> Part:
    senders = []
    for other in others:
        terms: Terms = {}
        for weight, source, target, value in kernel.terms:
            given, made = (source, target) if end else (target, source)
            if given in other.slots and made in span.slots:
                term = "-" * (value < 0), other.slots.index(given), span.slots.index(made)
                terms.setdefault(weight, []).append(term)
        if terms:
            senders.append((other, terms))
    return Part(span, senders)


def _groups(kernel: Kernel, summands: list[list[Span]], spans: list[list[Span]]) -> list[Group]:
    """Keep together the weights between the same two parts, in an order that frees slots early."""
    terms: Terms = {}
    for weight, source, target, value in sorted(kernel.terms, key=lambda term: term.source):
        terms.setdefault(weight, []).append(("-" * (value < 0), source, target))
    owners = [{slot: i for i, span in enumerate(side) for slot in span.slots} for side in spans]
    between: dict[tuple[int, int], list[int]] = {}
    for weight, ((_, source, target), *_) in terms.items():
        between.setdefault((owners[0][source], owners[1][target]), []).append(weight)
    groups = []
    for weights in between.values():
        for first in range(0, len(weights), _MOST_WEIGHTS):
            some = {weight: terms[weight] for weight in weights[first : first + _MOST_WEIGHTS]}
            slots = [{term[1 + end] for each in some.values() for term in each} for end in (0, 1)]
            needed = [[s for s in summands[end] if slots[end] & {*s.slots}] for end in (0, 1)]
            groups.append(Group(needed, some))
    return groups
