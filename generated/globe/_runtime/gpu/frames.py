"""Lay an image out among zeros, so that every patch has the same shape and needs no mask."""

from functools import lru_cache
from math import prod

import numpy as np
from numpy.typing import NDArray

from ..windows import Frame, Route, Terms, Window


@lru_cache(maxsize=256)
def frame(route: Route) -> Frame:
    """Frame the source with its padding. Backward, zeros also fill the gaps that a stride left."""
    window = route.window
    if not isinstance(window, Window):
        return window.frame(route)
    sources, origins, cells, taps = [], [], [], []
    for size, outputs, extent, stride, padding, dilation, _ in zip(
        route.size, window.output_size(route.size), *window, strict=True
    ):
        source, origin = np.arange(size), np.arange(outputs) * stride
        shift = np.arange(extent) * dilation - padding
        if route.adjoint:
            source, origin, shift = origin, source, -shift
        low, high = min(shift.min(), 0), max(origin[-1] + shift.max(), source[-1])
        is_empty = np.ones(high - low + 1, np.int64)
        is_empty[source - low] = 0
        sources.append(source - low)
        origins.append(origin + shift.min() - low)
        cells.append(-is_empty)
        taps.append(shift - shift.min())
    pitches = [prod(map(len, cells[axis + 1 :])) for axis in range(len(cells))]

    def terms(axes: list[NDArray[np.int64]]) -> Terms:
        lines = np.zeros(1, np.int64)
        for values, pitch in zip(axes[:-1], pitches, strict=False):
            lines = np.add.outer(lines, values * pitch).ravel()
        return lines, axes[-1]

    return Frame(terms(sources), terms(origins), terms(cells), np.add.outer(*terms(taps)).ravel())
