"""Plan one layer: its features, its dense basis, and its two programs."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from math import prod, sqrt

from ..algebra import exact, groupoids
from ..algebra.groupoids import Star
from ..algebra.groups import FiniteGroup
from ..algebra.representations import Representation
from ..domains import Layer
from ..runtime.matrices import Kronecker, Permutations
from ..runtime.plan import Feature, LayerPlan, Matrix, Program, Restriction, Summand
from ..solver import Entry, Solution, invariants
from .numbers import dense, sparse, spelled
from .pieces import widest_piece
from .programs import UnsplitIrrep, plan_program
from .subgroups import MOST_IN_REGISTERS, restrict

_MOST_IN_A_BUTTERFLY = 120
_MOST_WORK = 2**17
"""Entries of the generators in a piece, times the irreps' components and their field's degree."""

_MOST_WRITTEN_OUT = 2048
"""Entries of a summand's matrices."""


def plan_layer(solution: Solution) -> LayerPlan:
    """Plan a solved layer, in the irreps of its group, of a subgroup, or of both."""
    layer = solution.layer
    star, ends = layer.groupoid.star, (layer.source, layer.target)
    widest = max(
        *(widest_piece(end, star) for end in ends),
        *(part.dimension for end in ends for part in end.summands[star.centre]),
    )
    programs = restriction = None
    if widest <= _MOST_IN_A_BUTTERFLY and _is_quick(layer):
        with suppress(UnsplitIrrep):
            programs = _programs(solution)
    if programs is None or widest > MOST_IN_REGISTERS:
        restriction = plan_restriction(solution, solution.dimension)
        programs = programs or (restriction.plan.forward, restriction.plan.adjoint)
    return _planned(solution, programs, restriction)


def plan_restriction(solution: Solution, count: int) -> Restriction:
    """Plan a kernel of `count` weights as a wider layer of a subgroup."""
    inner, source, target, weights = restrict(solution)
    return Restriction(
        _planned(inner, _programs(inner), None),
        len(inner.layer.groupoid.star.group),
        (target.fields, source.fields),
        _unless_sorted(target.order),
        _unless_sorted(source.order),
        sparse(weights, (target.fields * source.fields * inner.dimension, count)),
    )


def _unless_sorted(order: tuple[int, ...]) -> tuple[int, ...]:
    return () if order == tuple(range(len(order))) else order


def _is_quick(layer: Layer) -> bool:
    star = layer.groupoid.star
    generators = star.group.generators
    matrices = [irrep.matrix(g) for irrep in star.irreps for g in generators]
    summands = [part for end in (layer.source, layer.target) for part in end.summands[star.centre]]
    filled = max((part.matrix(g).nnz() for part in summands for g in generators), default=0)
    components = sum(irrep.dimension for irrep in star.irreps)
    return components > 0 and filled * components * exact.degree(matrices) ** 3 <= _MOST_WORK


def _programs(solution: Solution) -> tuple[Program, Program]:
    layer, kernel, weights = solution.layer, solution.kernel, solution.dimension
    star, source, target = layer.groupoid.star, layer.source, layer.target

    def forward(tap: int, row: int, column: int) -> dict[int, exact.Number]:
        return kernel.get(Entry(tap, row, column), {})

    def adjoint(tap: int, row: int, column: int) -> dict[int, exact.Number]:
        return forward(tap, column, row)

    programs = (
        plan_program(f"{layer.name}.forward", star, source, target, forward, weights),
        plan_program(f"{layer.name}.adjoint", star, target.dual(), source.dual(), adjoint, weights),
    )
    return _in_box(programs[0], layer), _in_box(programs[1], layer)


def _in_box(program: Program, layer: Layer) -> Program:
    """Number the taps as the cells of the stencil's box, which is all that a window knows."""
    if not layer.cells:
        return program
    size = program.source_dimension

    def moved(members: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(layer.cells[member // size] * size + member % size for member in members)

    patch = tuple(b._replace(uses=tuple(map(moved, b.uses))) for b in program.patch)
    return replace(program, taps=prod(layer.stencil), patch=patch)


def _planned(
    solution: Solution, programs: tuple[Program, Program], restriction: Restriction | None
) -> LayerPlan:
    layer = solution.layer
    star = layer.groupoid.star
    source, target = plan_feature(layer.source, star), plan_feature(layer.target, star)
    taps, width = prod(layer.stencil), source.dimension
    cells = layer.cells or range(taps)
    basis = {
        ((row * width + column) * taps + cells[tap], weight): value
        for (tap, row, column), combination in solution.kernel.items()
        for weight, value in combination.items()
    }
    forward, adjoint = programs
    return LayerPlan(
        name=layer.name,
        stencil=layer.stencil,
        source=source,
        target=target,
        fingerprint=_fingerprint(solution),
        deviations=_deviations(solution, target),
        basis=sparse(basis, (target.dimension * width * taps, solution.dimension)),
        forward=forward,
        adjoint=adjoint,
        restriction=restriction,
    )


def plan_feature(feature: groupoids.Feature, star: Star) -> Feature:
    """Round the feature at a star's centre."""
    parts = feature.summands[star.centre]
    summands = {
        part: Summand(
            part.name, summand_matrices(part, star.group), dense(invariants(part, star.centre))
        )
        for part in dict.fromkeys(parts)
    }
    return Feature(tuple(map(dense, star.group.elements)), tuple(summands[part] for part in parts))


def summand_matrices(part: Representation, group: FiniteGroup) -> Sequence[Matrix]:
    """Round a summand's matrix for each element, or describe them if they are many."""
    if len(group) * part.dimension**2 > _MOST_WRITTEN_OUT:
        if part.factors:
            return Kronecker(tuple(summand_matrices(factor, group) for factor in part.factors))
        if all(exact.images(part.matrix(g)) for g in group.generators):
            return Permutations(tuple(tuple(exact.images(part.matrix(g))) for g in group.elements))
    return tuple(dense(part.matrix(g)) for g in group.elements)


def _deviations(solution: Solution, target: Feature) -> tuple[float, ...]:
    """Give every basis kernel an equal share of its output summand's unit variance."""
    owners = [i for i, part in enumerate(target.summands) for _ in range(part.dimension)]
    squares: dict[int, float] = defaultdict(float)
    owner: dict[int, int] = {}
    for entry, combination in solution.kernel.items():
        for weight, value in combination.items():
            squares[weight] += exact.to_float(value) ** 2
            owner[weight] = owners[entry.row]
    counts = Counter(owner.values())
    return tuple(
        sqrt(target.summands[owner[w]].dimension / (counts[owner[w]] * squares[w]))
        if w in owner
        else 0.0  # its class is not in the star
        for w in range(solution.dimension)
    )


def _fingerprint(solution: Solution) -> str:
    """Hash what the weights mean, and nothing else: no names, no versions. Checkpoints hold it."""
    layer = solution.layer
    centre = layer.groupoid.star.centre
    shape = layer.target.at(centre).dimension, layer.source.at(centre).dimension, *layer.stencil
    lines = [" ".join(map(str, shape))]
    lines += [
        f"{tap} {row} {column} {weight} {spelled(value)}"
        for (tap, row, column), combination in sorted(solution.kernel.items())
        for weight, value in sorted(combination.items())
    ]
    return hashlib.sha256("\n".join(lines).encode()).hexdigest()[:16]
