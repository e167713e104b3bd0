"""Tile sizes of the kernels in edges' frames. They are chosen to compile without spills."""

from dataclasses import dataclass

from ..integers import next_power_of_2
from .plan import Kernel


@dataclass(frozen=True)
class Sizes:
    """All that a kernel is compiled for. The number of edges and of nodes is not among it.

    A tile is [edges, fields]. A loop takes `step` radial features at once, and a program of their
    derivative has `slopes` of them. `weights` counts the weight's entries.
    """

    sources: int
    targets: int
    features: int
    source_pitch: int
    target_pitch: int
    frame_pitch: int
    weights: int
    mixes: bool
    precision: str
    edges: int
    fields: int
    step: int
    slopes: int
    warps: int


def sizes_of(kernel: Kernel, weight: tuple[int, ...], frame_pitch: int, precision: str) -> Sizes:
    """Give each thread four numbers of a tile, which is the least that a matrix product allows."""
    features, sources, targets, mixes = weight[1], weight[2], weight[-1], len(weight) == 4
    slopes = 1 if features == 1 else min(max(16, next_power_of_2(features)), 32)
    return Sizes(
        sources=sources,
        targets=targets,
        features=features,
        source_pitch=kernel.source.dimension * sources,
        target_pitch=kernel.target.dimension * targets,
        frame_pitch=frame_pitch,
        weights=weight[0] * features * sources * (targets if mixes else 1),
        mixes=mixes,
        precision=precision,
        edges=32,
        fields=16,
        step=1 if mixes else slopes,
        slopes=slopes,
        warps=4,
    )
