"""What all pictures of filters share: the choice of fields, the colours and the sheet."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

Array = NDArray[Any]
Choice = int | Sequence[int] | None

_CELL_INCHES, _MOST_INCHES = 0.55, 14


def chosen(name: str, choice: Choice, count: int, default: int) -> list[int]:
    """Return the numbers that were asked for, or else the first few."""
    if choice is None:
        return list(range(min(count, default)))
    numbers = np.atleast_1d(choice)
    if numbers.ndim > 1 or numbers.dtype.kind not in "iu" or not set(numbers) <= set(range(count)):
        raise ValueError(
            f"{name} must be a number below {count}, or a list of them, got {choice!r}"
        )
    return [int(number) for number in numbers]


def colours(values: Array) -> dict[str, Any]:
    """Return a scale on which zero is white, positive is red, and negative is blue."""
    from matplotlib.colors import Normalize

    extent = float(np.abs(values).max(initial=0)) or 1
    return {"cmap": "RdBu_r", "norm": Normalize(-extent, extent)}


def new_figure(width: float, height: float) -> Any:
    """Return a pyplot figure, which a notebook shows."""
    from matplotlib import pyplot

    return pyplot.figure(figsize=(width, height), layout="constrained")


def draw_sheet(
    layer: Any, filters: Tensor, tiles: Array, out_fields: Choice, in_fields: Choice, axes: Any
) -> Any:
    """Draw filters [out channels, in channels, taps], given each tap's polygon [taps, corners, 2].

    A row is an input channel and a column an output channel, with wider gaps between fields.
    """
    from matplotlib.collections import PolyCollection

    sides = []
    for name, choice, kind, channels in (
        ("out_fields", out_fields, layer.out_type, 24),
        ("in_fields", in_fields, layer.in_type, 12),
    ):
        dimension = kind.size // kind.fields
        fields = chosen(name, choice, kind.fields, max(channels // dimension, 1))
        components = np.arange(dimension)
        picks = np.array(fields)[:, None] * dimension + components
        places = np.arange(len(fields))[:, None] * (dimension + 0.4 * (dimension > 1)) + components
        sides.append((fields, picks.ravel(), places))
    (outs, columns, across), (ins, rows, down) = sides
    values = filters.detach().cpu().double().numpy()[columns][:, rows]
    size = np.ptp(tiles, axis=(0, 1))
    tiles = (tiles - tiles.min((0, 1)) - size / 2) / size.max()
    pitch = size / size.max() + 0.28
    origins = np.stack(np.meshgrid(across.ravel(), down.ravel(), indexing="ij"), -1) * pitch
    polygons = (origins[:, :, None, None] + tiles).reshape(-1, *tiles.shape[1:])
    if axes is None:
        extent = origins[-1, -1] + pitch
        inches = extent * min(_CELL_INCHES / pitch.min() ** 0.5, _MOST_INCHES / extent.max())
        axes = new_figure(max(inches[0] + 1.6, 4.5), max(inches[1] + 1.1, 2)).subplots()
    cells = PolyCollection(list(polygons), array=values.ravel(), **colours(values))
    cells.set(edgecolor="0.75", linewidth=0.2)
    axes.add_collection(cells)
    axes.set(aspect="equal", frame_on=False, xlabel="output field", ylabel="input field")
    axes.set_xlim(-pitch[0] / 2, origins[-1, -1, 0] + pitch[0] / 2)
    axes.set_ylim(origins[-1, -1, 1] + pitch[1] / 2, -pitch[1] / 2)
    axes.set_xticks(across.mean(1) * pitch[0], outs)
    axes.set_yticks(down.mean(1) * pitch[1], ins)
    axes.tick_params(length=0)
    axes.set_title(title(layer), fontsize=10, wrap=True)
    axes.figure.colorbar(cells, ax=axes, shrink=0.8, pad=0.02)
    return axes.figure


def title(layer: Any) -> str:
    """Name a layer and its types."""
    return f"{type(layer).__name__}: {layer.in_type} to {layer.out_type}"


def require_layer(layer: Any, attribute: str) -> None:
    """Refuse what has no filters, such as a whole model."""
    if not hasattr(layer, attribute):
        raise TypeError(
            f"draw_filters expects one of this package's convolutions, got {type(layer).__name__}"
        )
