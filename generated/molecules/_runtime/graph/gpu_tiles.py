"""Tile sizes of the graph kernels. Each must compile without spills, which the tests check."""

from typing import Any

import torch

from ..gpu.tilings import float32_precision
from ..integers import next_power_of_2

BLOCK = 64
"""The records in one span of the message kernels."""

Launch = dict[str, Any]


def precision(dtype: torch.dtype, device: torch.device) -> str:
    """Return the `input_precision` of products, following torch's setting for matrix products."""
    if dtype != torch.float32:
        return "ieee"
    return float32_precision(torch.backends.cuda.matmul.fp32_precision == "tf32", device)


def _fitted(width: int, most: int) -> int:
    """A product needs at least 16 on each side."""
    return min(most, max(16, next_power_of_2(width)))


def _launch(
    widths: tuple[int, int], products: str, tile: tuple[int, int, int], warps: int
) -> Launch:
    return {
        "IN": widths[0],
        "OUT": widths[1],
        "PRECISION": products,
        "BLOCK": tile[0],
        "INPUTS": _fitted(widths[0], tile[1]),
        "OUTPUTS": _fitted(widths[1], tile[2]),
        "num_warps": warps,
        "num_stages": 1,
    }


def message_tiles(widths: tuple[int, int], itemsize: int, products: str, slots: int) -> Launch:
    """Return the keywords of a launch that accumulates this many slots."""
    if slots == 1:
        return _launch(widths, products, (BLOCK, 64 if itemsize == 2 else 32, 64), 4)
    return _launch(widths, products, (BLOCK, 16, 32 if slots <= 6 else 16), 4)


def gradient_tiles(
    widths: tuple[int, int], itemsize: int, products: str, is_unrolled: bool
) -> Launch:
    """Return the keywords of a launch that sums the gradient of one matrix, or of several."""
    most = (64 if itemsize == 2 else 32, 32) if is_unrolled else (64, 64)
    loaded = 2048 // itemsize if is_unrolled else 2048  # values of one member at each step
    block = max(16, min(BLOCK, loaded // max(map(_fitted, widths, most))))
    return _launch(widths, products, (block, *most), 4)


def sum_tiles(width: int, products: str) -> Launch:
    """Return the keywords of `sum_rows`."""
    columns = min(next_power_of_2(width), 512)
    rows = max(1, min(1024 // columns, 64)) if columns < 256 else 1
    sizes = {"ROWS": rows, "DEPTH": 4 if rows > 1 else 8, "COLUMNS": columns}
    return {"WIDTH": width, "PRECISION": products, **sizes}
