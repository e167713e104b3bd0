"""Tile sizes of the graph kernels. They are chosen to compile without spills."""

from typing import Any

import torch
from torch import Tensor

from ..gpu.tilings import float32_precision, is_hopper
from ..integers import next_power_of_2

BLOCK = 64
"""The records in one span of the message kernels."""

_MOST_WIDE_SLOTS = 7

Launch = dict[str, Any]


def precision(dtype: torch.dtype, device: torch.device) -> str:
    """Return the `input_precision` of products, following torch's setting for matrix products."""
    if dtype != torch.float32:
        return "ieee"
    return float32_precision(torch.backends.cuda.matmul.fp32_precision == "tf32", device)


def _fitted(width: int, most: int) -> int:
    """A product needs at least 16 on each side."""
    return min(most, max(16, next_power_of_2(width)))


def _launch(widths: tuple[int, int], products: str, tile: tuple[int, int, int]) -> Launch:
    return {
        "IN": widths[0],
        "OUT": widths[1],
        "PRECISION": products,
        "BLOCK": tile[0],
        "INPUTS": _fitted(widths[0], tile[1]),
        "OUTPUTS": _fitted(widths[1], tile[2]),
        "num_warps": 4,
        "num_stages": 1,
    }


def _has_room(products: str, device: torch.device) -> bool:
    """Larger tiles are faster on an H100, but full float32 needs three products for one."""
    return is_hopper(device) and products != "tf32x3"


def message_tiles(widths: tuple[int, int], x: Tensor, products: str, slots: int) -> Launch:
    """Return the keywords of a launch that accumulates this many slots."""
    if slots == 1:
        return _launch(widths, products, (BLOCK, 128 // x.itemsize, 64))
    if _has_room(products, x.device) and x.itemsize == 2 and slots <= _MOST_WIDE_SLOTS:
        return _launch(widths, products, (BLOCK, 32, 32))
    return _launch(widths, products, (BLOCK, 16, 32 if slots <= 6 else 16))


def gradient_tiles(widths: tuple[int, int], x: Tensor, products: str, is_unrolled: bool) -> Launch:
    """Return the keywords of a launch that sums the gradient of one matrix, or of several."""
    # `loaded` counts the values of one member at each step.
    if not is_unrolled:
        most, loaded, stages = (64, 64), 2048, 1
    elif _has_room(products, x.device):
        most, loaded, stages = (64, 32), 4096 // x.itemsize, 2
    else:
        most, loaded, stages = (128 // x.itemsize, 32), 2048 // x.itemsize, 1
    block = max(16, min(BLOCK, loaded // max(map(_fitted, widths, most))))
    return _launch(widths, products, (block, *most)) | {"num_stages": stages}


def sum_tiles(width: int, products: str) -> Launch:
    """Return the keywords of `sum_rows`."""
    columns = min(next_power_of_2(width), 512)
    rows = max(1, min(1024 // columns, 64)) if columns < 256 else 1
    sizes = {"ROWS": rows, "DEPTH": 4 if rows > 1 else 8, "COLUMNS": columns}
    return {"WIDTH": width, "PRECISION": products, **sizes}
