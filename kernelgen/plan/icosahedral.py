"""Add the corners to the plan of the flat nodes."""

import hashlib
from dataclasses import replace
from math import sqrt

from ..algebra import exact
from ..domains.icosahedral import IcosahedralLayer
from ..domains.icosahedral.features import CorneredFeature as ExactFeature
from ..runtime.icosahedral.plan import CorneredFeature, IcosahedralPlan
from ..runtime.plan import Feature, LayerPlan, Matrix
from ..solver import Solution
from .numbers import dense, sparse, spelled


def with_corners(plan: LayerPlan, solution: Solution, layer: IcosahedralLayer) -> IcosahedralPlan:
    """Complete a plan."""
    source, target = (
        _feature(plan.source, layer.source, layer),
        _feature(plan.target, layer.target, layer),
    )
    corner = layer.nodes.corner.kind
    classes = [c for c in solution.bases if corner in (c.source, c.target)]
    weight = plan.dimension - sum(solution.bases[c].shape[0] for c in classes)
    basis, deviations = {}, list(plan.deviations)
    for number, edge_class in enumerate(classes):
        columns = layer.source.live if edge_class.source is corner else range(source.dimension)
        rows = layer.target.live if edge_class.target is corner else range(target.dimension)
        kernels = exact.unflatten(solution.bases[edge_class], len(columns)) if columns else []
        # A corner has as many messages as a flat node, less one, and each gets an equal share.
        share = len(rows) / plan.taps / max(len(kernels), 1)
        for kernel in map(exact.entries, kernels):
            for (i, j), value in kernel.items():
                basis[(rows[i] * source.dimension + columns[j]) * len(classes) + number, weight] = (
                    value
                )
            deviations[weight] = sqrt(share / sum(exact.to_float(x) ** 2 for x in kernel.values()))
            weight += 1
    lines = [
        plan.fingerprint,
        str(len(classes)),
        *(f"{at} {spelled(x)}" for at, x in sorted(basis.items())),
    ]
    shape = target.dimension * source.dimension * len(classes), plan.dimension
    return IcosahedralPlan(
        name=plan.name,
        stencil=plan.stencil,
        source=source,
        target=target,
        fingerprint=hashlib.sha256("\n".join(lines).encode()).hexdigest()[:16],
        deviations=tuple(deviations),
        basis=plan.basis,
        forward=replace(plan.forward, turns=_turns(layer.source, layer)),
        adjoint=replace(plan.adjoint, turns=_turns(layer.target, layer)),
        corner_basis=sparse(basis, shape),
    )


def _turns(feature: ExactFeature, layer: IcosahedralLayer) -> tuple[Matrix, ...]:
    """Every feature here is orthogonal, so its gradients turn as it does."""
    flat = layer.nodes.flat
    return tuple(dense(feature.at(flat.kind).matrix(g)) for g in flat.group.elements[: flat.sides])


def _feature(flat: Feature, feature: ExactFeature, layer: IcosahedralLayer) -> CorneredFeature:
    corner, live, size = layer.nodes.corner, feature.live, flat.dimension
    matrices = (exact.entries(feature.at(corner.kind).matrix(g)) for g in corner.group.elements)
    placed = ({(live[i], live[j]): x for (i, j), x in matrix.items()} for matrix in matrices)
    at_corner = tuple(dense(exact.from_entries(entries, size, size)) for entries in placed)
    to_corner, from_corner = map(dense, feature.crossings)
    return CorneredFeature(flat.elements, flat.summands, at_corner, to_corner, from_corner)
