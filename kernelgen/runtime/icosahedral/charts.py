"""Where the one-ring stencil reads: the charts, each inside a border of its neighbours' vertices.

Corners are left out on both sides. Their edges have kernels of their own.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ..windows import ABSENT, TURN_BITS, Frame, Neighbours, Route, Seams, Sizes
from .geometry import CHARTS, COUNTS, Array, grid
from .lattice import DIRECTIONS, OFFSETS


class Border(NamedTuple):
    """Padded charts [chart, n + 2, 2n + 2], flattened. `inner` is each chart vertex's cell.

    The `cells` of the border show `vertices`, whose frames are `turns` steps from the chart's.
    """

    inner: Array
    cells: Array
    vertices: Array
    turns: Array


@lru_cache(maxsize=32)
def border(level: int) -> Border:
    """Fill each cell that a flat vertex reads with its flat neighbour, by parallel transport."""
    whole = grid(level)
    cells = np.arange(CHARTS * (whole.side + 2) * (2 * whole.side + 2)).reshape(
        CHARTS, whole.side + 2, -1
    )
    is_border = np.ones(cells.shape, bool)
    is_border[:, 1:-1, 1:-1] = False
    inner = cells[~is_border]
    read = inner[:, None] + np.array(DIRECTIONS) @ [cells.shape[2], 1]
    is_flat = whole.sides == 6
    readers, k = np.nonzero(is_border.ravel()[read] & is_flat[:-2, None] & is_flat[whole.ring[:-2]])
    found, first = np.unique(read[readers, k], return_index=True)
    readers, k = readers[first], k[first]
    return Border(inner, found, whole.ring[readers, k], (k + 3 - whole.back[readers, k]) % 6)


class _Layout(NamedTuple):
    """A route's source nodes in cells: where each is, its copies, and the cells that are read."""

    size: int
    sources: Array
    seams: Seams
    origins: Array
    taps: Array


class ChartWindow(NamedTuple):
    """A `Window` on signals [1, vertices], whose stride is 1 or 2."""

    stencil: Sizes
    stride: Sizes
    padding: Sizes = (0,)
    dilation: Sizes = (1,)
    box: Sizes = (1,)

    def output_size(self, size: Sizes) -> Sizes:
        """Return the spatial size of the output."""
        return 1, (size[1] - 2) // self.stride[0] ** 2 + 2

    def neighbours(self, route: Route) -> Neighbours:
        """Tabulate the sources of every target."""
        layout = self._layout(route)
        nodes = np.full(layout.size, ABSENT)
        nodes[layout.sources] = np.arange(len(layout.sources))
        seams = layout.seams
        nodes[seams.cells] = nodes[seams.sources] | (seams.turns + 1) << TURN_BITS
        places = nodes[layout.origins[:, None] + layout.taps]
        lines = np.zeros_like(places[:1])
        return Neighbours(lines, places, len(layout.sources), int(np.ptp(layout.taps)), 1, 1)

    def frame(self, route: Route) -> Frame:
        """Lay the source out among zeros."""
        layout, line = self._layout(route), np.zeros(1, np.int64)
        cells = np.full(layout.size, -1)
        cells[layout.sources] = cells[layout.seams.cells] = 0
        first = layout.taps.min()
        origins = layout.origins + first
        return Frame(
            (line, layout.sources),
            (line, origins),
            (line, cells),
            layout.taps - first,
            layout.seams,
        )

    def _layout(self, route: Route) -> _Layout:
        """After the charts come three empty lines for the corners to read, and their own cells."""
        whole = grid(COUNTS.index(route.size[1]))
        rim, pitch = border(whole.level), 2 * whole.side + 2
        end = (CHARTS * (whole.side + 2) + 3) * pitch
        reads, holds = (np.concatenate([rim.inner, [0, 0]]) for _ in range(2))
        reads[whole.corners], holds[whole.corners] = end - 2 * pitch + 1, end + np.arange(12)
        sampled = whole.coarse if self.stride[0] > 1 else np.arange(whole.count)
        sources, targets = (sampled, slice(None)) if route.adjoint else (slice(None), sampled)
        taps = np.array(OFFSETS) @ [pitch, 1]
        taps = taps if self.stencil[0] > 1 else taps[3:4]
        shown = np.isin(rim.vertices, np.arange(whole.count)[sources]) & (len(taps) > 1)
        seams = Seams(rim.cells[shown], holds[rim.vertices[shown]], rim.turns[shown])
        return _Layout(
            end + 12, holds[sources], seams, reads[targets], -taps if route.adjoint else taps
        )
