"""Tile sizes of the kernels in edges' frames. They are chosen to compile without spills."""

from dataclasses import dataclass

from .plan import Kernel


@dataclass(frozen=True)
class Sizes:
    """All that a kernel is compiled for. The number of edges and of nodes is not among it.

    A tile is [edges, fields]. Loops take `depth` fields of the other side and `step` radial
    features at once. A program of the radial derivative has `slopes` features.
    `weights` counts the weight's entries.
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
    depth: int
    step: int
    slopes: int
    warps: int


def sizes_of(kernel: Kernel, weight: tuple[int, ...], frame_pitch: int, precision: str) -> Sizes:
    """Give each thread four numbers of a tile, which is the least that a matrix product allows.

    Triton gives each warp its own columns of a product only if there are more columns than rows.
    Otherwise the warps of such a small tile would repeat one another.
    """
    features, sources, targets, mixes = weight[1], weight[2], weight[-1], len(weight) == 4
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
        edges=16,
        fields=32,
        depth=16 if mixes else 32,
        step=1 if mixes or features == 1 else 16,
        slopes=1 if features == 1 else 32,
        warps=4,
    )
