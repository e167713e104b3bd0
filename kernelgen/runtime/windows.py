"""Where a stencil reads. Kernels see only tables of neighbours, never strides or padding."""

from collections.abc import Hashable
from functools import lru_cache
from math import prod
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

Sizes = tuple[int, ...]

ABSENT = -(2**30)
"""Stands for a neighbour outside the image. A sum that includes it is negative, also in int32."""

TURN_BITS = 40
"""Above these bits, a neighbour in another chart has 1 + the steps by which it is turned."""


class Window(NamedTuple):
    """The settings of a zero-padded convolution whose taps each average a box of pixels."""

    stencil: Sizes
    stride: Sizes
    padding: Sizes
    dilation: Sizes
    box: Sizes

    def output_size(self, size: Sizes) -> Sizes:
        """Return the spatial size of the output."""
        return tuple(
            (length + 2 * padding - dilation * (taps - 1) - box) // stride + 1
            for length, taps, stride, padding, dilation, box in zip(size, *self, strict=True)
        )


class Route(NamedTuple):
    """A window on inputs of one size, read forward or, by the adjoint, backward."""

    window: "Window | Atlas"
    size: Sizes
    adjoint: bool


class Neighbours(NamedTuple):
    """Target node (line, place) reads source node `lines[line, tap] + places[place, tap]`.

    The table is kept as two terms so that it grows with an image's sides, not with its area.
    With a box, a tap has `reads` adjacent columns, and is their sum times `scale`.
    `span` bounds the distance between two sources of one target.
    """

    lines: NDArray[np.int64]
    places: NDArray[np.int64]
    sources: int
    span: int
    reads: int
    scale: float

    @property
    def targets(self) -> int:
        """The number of target nodes in one sample."""
        return len(self.lines) * len(self.places)


Terms = tuple[NDArray[np.int64], NDArray[np.int64]]
"""A table as `lines[line] + places[place]`, so that it grows with the sides and not the area."""


class Seams(NamedTuple):
    """`cells` that show what the cells `sources` hold, in a frame that is `turns` steps on."""

    cells: NDArray[np.int64]
    sources: NDArray[np.int64]
    turns: NDArray[np.int64]


class Frame(NamedTuple):
    """One sample's cells. A target reads the cells `origins[target] + taps`.

    `sources` is the cell of each source node, and `cells` is negative where there is none.
    """

    sources: Terms
    origins: Terms
    cells: Terms
    taps: NDArray[np.int64]
    seams: Seams | None = None


class Atlas(Hashable, Protocol):
    """A window on a surface of several charts, which makes its own tables."""

    @property
    def stride(self) -> Sizes:
        """The distance between samples."""

    @property
    def box(self) -> Sizes:
        """As for a `Window`."""

    def output_size(self, size: Sizes) -> Sizes:
        """Return the spatial size of the output."""

    def neighbours(self, route: Route) -> Neighbours:
        """Tabulate the sources of every target."""

    def frame(self, route: Route) -> Frame:
        """Lay the source out among zeros."""


@lru_cache(maxsize=256)
def neighbours(route: Route) -> Neighbours:
    """Tabulate the sources of every target."""
    window = route.window
    if not isinstance(window, Window):
        return window.neighbours(route)
    targets, sources = window.output_size(route.size), route.size
    if route.adjoint:
        targets, sources = sources, targets
    axes = len(sources)
    # Backward, the stride leaves at most one pixel of a box, so one read is enough.
    reads = (1,) * axes if route.adjoint else window.box
    columns = np.indices(window.stencil + reads).reshape(2, axes, -1)
    terms = []
    span = 0
    for axis, (extent, stride, padding, dilation, box) in enumerate(zip(*window, strict=True)):
        target = np.arange(targets[axis])[:, None]
        shift = columns[0, axis] * dilation + columns[1, axis] - padding
        if route.adjoint:
            source = np.where((target - shift) % stride < box, (target - shift) // stride, -1)
        else:
            source = target * stride + shift
        pitch = prod(sources[axis + 1 :])
        terms.append(np.where((source >= 0) & (source < sources[axis]), source * pitch, ABSENT))
        span += ((extent - 1) * dilation + box - 1) * pitch
    lines = np.zeros((1, columns.shape[-1]), np.int64)
    for term in terms[:-1]:
        lines = (lines[:, None] + term).reshape(-1, columns.shape[-1])
    lines = np.where(lines < 0, ABSENT, lines)
    return Neighbours(lines, terms[-1], prod(sources), span, prod(reads), 1 / prod(window.box))
