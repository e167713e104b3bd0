"""Solve an edge's kernel, and a node's, from infinitesimal generators."""

from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import NamedTuple

from ..algebra.continuous import Smooth
from ..algebra.exact import Matrix, entries, unflatten
from ..algebra.intertwiners import intertwiners
from ..domains.framed import FramedLayer, FramedModel


class BasisKernel(NamedTuple):
    """One weight's K[out, in] between two summands, in their orthonormal bases."""

    source: int
    target: int
    entries: dict[tuple[int, int], int]


@dataclass(frozen=True, eq=False)
class FramedSolution:
    """Both bases are in reduced echelon form, over the whole K[out, in] read row by row."""

    layer: FramedLayer
    edge: list[BasisKernel]
    node: list[BasisKernel]


def solve_framed(model: FramedModel, layer: FramedLayer) -> FramedSolution:
    """Solve a layer, or refuse it if its symmetry leaves no weights."""
    edge, node = (_basis(model, layer, is_edge) for is_edge in (True, False))
    if layer.max_m is not None:
        edge = [kernel for kernel in edge if order_of(layer, kernel) <= layer.max_m]
    if not edge:
        ends = (" + ".join(irrep.name for irrep in end) for end in (layer.source, layer.target))
        layer.place.fail(
            f"{layer.name} has no possible weights: the only equivariant kernel from "
            f"{' to '.join(ends)} is zero, since a mirror that keeps the edge changes the sign of "
            "one side and not of the other." + " Raise max_m." * (layer.max_m == 0)
        )
    return FramedSolution(layer, edge, node)


def order_of(layer: FramedLayer, kernel: BasisKernel) -> int:
    """Return the m of a kernel in space: how fast its components turn about the edge."""
    return abs(min(kernel.entries)[0] - layer.target[kernel.target].degree)


def _basis(model: FramedModel, layer: FramedLayer, is_edge: bool) -> list[BasisKernel]:
    turns = model.edge_turns if is_edge else model.group.infinitesimal

    @cache
    def between(source: Smooth, target: Smooth) -> list[dict[tuple[int, int], int]]:
        pairs = [(source.derivative(x), target.derivative(x)) for x in turns]
        pairs += [(source.matrix(g), target.matrix(g)) for g in model.group.generators]
        solutions = intertwiners(pairs, target.dimension, source.dimension)
        return [_orthonormal(k, source, target) for k in unflatten(solutions, source.dimension)]

    ends = (enumerate(map(model.representation, end)) for end in (layer.source, layer.target))
    kernels = [
        BasisKernel(i, j, found) for (i, a), (j, b) in product(*ends) for found in between(a, b)
    ]
    return sorted(kernels, key=lambda k: (k.target, min(k.entries)[0], k.source, min(k.entries)[1]))


def _orthonormal(kernel: Matrix, source: Smooth, target: Smooth) -> dict[tuple[int, int], int]:
    """Components that a kernel joins have equal scales, so the entries stay as they are: +-1."""
    found = entries(kernel)
    ratios = {target.squares[i] / source.squares[j] for i, j in found}
    if len(ratios) > 1 or any(abs(value) != 1 for value in found.values()):
        raise ArithmeticError(f"a kernel changes with the scale of its basis: {kernel}")
    return {at: int(value) for at, value in sorted(found.items())}
