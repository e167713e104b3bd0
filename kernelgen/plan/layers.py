"""Plan one layer: its features, its dense basis, and its two programs."""

import hashlib
from collections import Counter, defaultdict
from math import sqrt

from ..algebra import exact, groupoids
from ..algebra.groupoids import Star
from ..runtime.plan import Feature, LayerPlan, Summand
from ..solver import Entry, Solution, invariants
from .numbers import dense, sparse, spelled
from .programs import plan_program


def plan_layer(solution: Solution) -> LayerPlan:
    """Plan a solved layer."""
    layer, kernel, weights = solution.layer, solution.kernel, solution.dimension
    star = layer.groupoid.star
    source, target = _feature(layer.source, star), _feature(layer.target, star)
    taps, width = len(star.edges), source.dimension
    basis = {
        ((row * width + column) * taps + tap, weight): value
        for (tap, row, column), combination in kernel.items()
        for weight, value in combination.items()
    }

    def forward(tap: int, row: int, column: int) -> dict[int, exact.Number]:
        return kernel.get(Entry(tap, row, column), {})

    def adjoint(tap: int, row: int, column: int) -> dict[int, exact.Number]:
        return forward(tap, column, row)

    return LayerPlan(
        name=layer.name,
        stencil=layer.stencil,
        source=source,
        target=target,
        fingerprint=_fingerprint(solution),
        deviations=_deviations(solution, target),
        basis=sparse(basis, (target.dimension * width * taps, weights)),
        forward=plan_program(
            f"{layer.name}.forward", star, layer.source, layer.target, forward, weights
        ),
        adjoint=plan_program(
            f"{layer.name}.adjoint",
            star,
            layer.target.dual(),
            layer.source.dual(),
            adjoint,
            weights,
        ),
    )


def _feature(feature: groupoids.Feature, star: Star) -> Feature:
    elements = star.group.elements
    summands = tuple(
        Summand(
            part.name,
            matrices=tuple(dense(part.matrix(g)) for g in elements),
            invariants=dense(invariants(part, star.centre)),
        )
        for part in feature.summands[star.centre]
    )
    return Feature(tuple(map(dense, elements)), summands)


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
