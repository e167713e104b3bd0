"""Getting data on and off the grid. The poles are on the z axis, and longitude 0 is along x."""

from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..modules import whole_number
from .geometry import MAX_LEVEL, Array, Grid, grid, level_of


def _grid(level: int) -> Grid:
    if whole_number("level", level, 0) > MAX_LEVEL:
        raise ValueError(f"level must be from 0 to {MAX_LEVEL}, got {level}")
    return grid(int(level))


def vertices(level: int) -> Tensor:
    """Return the [10 * 4^level + 2, 3] float64 unit vectors, in the order of a signal."""
    return torch.tensor(_grid(level).positions)


def faces(level: int) -> Tensor:
    """Return the [20 * 4^level, 3] triangles, each anticlockwise as seen from outside."""
    return torch.tensor(_grid(level).triangles)


def frames(level: int) -> Tensor:
    """Return [vertices, 2, 3]: the two unit tangents along which a `vector` has its components."""
    return torch.tensor(_grid(level).frames)


def from_image(image: Tensor, level: int) -> Tensor:
    """Sample scalars [..., height, width] bilinearly, to [..., vertices].

    Rows run from north to south and columns east from -180 degrees, at the pixels' centres.
    """
    if not (isinstance(image, Tensor) and image.is_floating_point() and image.dim() > 1):
        raise TypeError("from_image expects a tensor of floats [..., height, width]")
    x, y, z = _grid(level).positions.T
    height, width = image.shape[-2:]
    # A pole has no longitude, so it gets the mean of the row round it.
    poles = [
        image[..., row, :].mean(-1)[..., None, None].expand_as(image[..., :1, :]) for row in (0, -1)
    ]
    padded = torch.cat([poles[0], image, poles[1]], -2)
    latitudes = np.r_[0, np.arange(height) + 0.5, height]
    row = np.interp(
        np.arctan2(np.hypot(x, y), z) / np.pi * height, latitudes, np.arange(height + 2)
    )
    column = (np.arctan2(y, x) / np.pi + 1) * width / 2 - 0.5
    top, left = np.minimum(row.astype(int), height), np.floor(column).astype(int)
    rows, columns = np.stack([top, top + 1], 1), np.stack([left, left + 1], 1)
    shares = [1 - abs(ends - at[:, None]) for ends, at in ((rows, row), (columns, column))]
    pixels = rows[:, :, None] * width + columns[:, None] % width
    weights = shares[0][:, :, None] * shares[1][:, None]
    return _interpolated(padded.flatten(-2), pixels.reshape(-1, 4), weights.reshape(-1, 4))


def to_image(x: Tensor, height: int, width: int | None = None) -> Tensor:
    """Interpolate scalars [..., vertices] within their triangles, to an image as `from_image`'s."""
    if not (isinstance(x, Tensor) and x.is_floating_point() and x.dim()):
        raise TypeError("to_image expects a tensor of floats [..., vertices]")
    height = whole_number("height", height, 1)
    width = 2 * height if width is None else whole_number("width", width, 1)
    places = _pixels(level_of(x.shape[-1], "to_image"), height, width)
    return torch.unflatten(_interpolated(x, *places), -1, (height, width))


@lru_cache(maxsize=8)
def _pixels(level: int, height: int, width: int) -> tuple[Array, Array]:
    latitude = 90 - (np.arange(height)[:, None] + 0.5) * 180 / height
    return _locate(_unit_vectors(latitude, (np.arange(width) + 0.5) * 360 / width - 180), level)


def _unit_vectors(latitude: Any, longitude: Any) -> Array:
    north, east = np.broadcast_arrays(np.radians(latitude), np.radians(longitude))
    parts = np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)
    return np.stack(parts, -1).reshape(-1, 3)


def _interpolated(x: Tensor, places: Array, weights: Array) -> Tensor:
    terms = zip(torch.from_numpy(places.T).to(x.device), torch.from_numpy(weights.T), strict=True)
    return torch.stack([x[..., place] * weight.to(x) for place, weight in terms]).sum(0)


def _locate(points: Array, level: int) -> tuple[Array, Array]:
    """Find each point's triangle, level by level. Return its vertices and their shares."""

    def shares(whole: Grid, triangles: Array) -> Array:
        a, b, c = whole.positions[triangles].transpose(1, 0, 2)
        return np.stack([(np.cross(*pair) * points).sum(1) for pair in ((b, c), (c, a), (a, b))], 1)

    whole = grid(0)
    triangles = whole.triangles[(points @ whole.positions[whole.triangles].sum(1).T).argmax(1)]
    for finer in map(grid, range(1, level + 1)):
        corners = finer.coarse[triangles]
        middles = finer.ring[corners, whole.place(triangles, np.roll(triangles, -1, 1))]
        # A point outside the middle triangle is in the one at the corner beyond that side.
        inner = np.roll(middles, -1, 1)
        outside = shares(finer, inner)
        outer = np.stack([corners, middles, np.roll(middles, 1, 1)], 2)
        beyond = outer[np.arange(len(points)), outside.argmin(1)]
        whole, triangles = finer, np.where(outside.min(1, keepdims=True) < 0, beyond, inner)
    found = shares(whole, triangles)
    return triangles.astype(np.int64), found / found.sum(1, keepdims=True)


def draw(
    x: Tensor,
    latitude: float = 30,
    longitude: float = 0,
    *,
    size: int = 512,
    axes: Any = None,
    **style: Any,
) -> Any:
    """Draw [vertices], or [3, vertices] as colours, on a globe seen from above a place.

    Returns the matplotlib figure. `style` goes to `imshow`.
    """
    from matplotlib import pyplot

    if x.shape[:-1] not in ((), (1,), (3,)):
        raise ValueError(f"draw expects [vertices] or [3, vertices], got {list(x.shape)}")
    front, up = _unit_vectors([latitude, latitude + 90], longitude)
    across, down = np.meshgrid(*[(2 * np.arange(size) + 1) / size - 1] * 2)
    is_globe = across**2 + down**2 < 1
    a, d = across[is_globe, None], down[is_globe, None]
    points = a * np.cross(up, front) - d * up + np.sqrt(1 - a**2 - d**2) * front
    channels = x.detach().cpu().double().reshape(-1, x.shape[-1])
    values = _interpolated(channels, *_locate(points, level_of(x.shape[-1], "draw"))).numpy()
    picture = np.zeros((size, size, len(values)))
    picture[is_globe] = values.T
    axes = axes or pyplot.subplots(figsize=(4, 4))[1]
    axes.set_axis_off()
    if len(values) == 3:
        axes.imshow(np.dstack([picture.clip(0, 1), is_globe]), **style)
    else:
        axes.imshow(np.ma.masked_array(picture[..., 0], ~is_globe), **style)
    return axes.figure
