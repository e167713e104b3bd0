"""The tile sizes to try. Each must compile without spills, which the tests check."""

from functools import cache
from typing import NamedTuple

import torch
import triton

from ..integers import next_power_of_2

_MOST_FULL_TILES = 8
"""Accumulators of the full width that fit in registers."""


class Tile(NamedTuple):
    """One kernel's share of a product, and how it is compiled.

    `height` counts nodes in the convolution, and fields of the patch in the weights' gradient.
    With `ahead`, a step loads the next one's patch. `residents` programs share a multiprocessor.
    """

    height: int
    targets: int
    warps: int
    stages: int
    ahead: bool
    residents: int = 2

    def fitted(self, target_fields: int, accumulators: int) -> "Tile":
        """Shrink to a narrow layer, or to many accumulators. A product needs 16 on each side."""
        needed = next_power_of_2(target_fields) if accumulators <= _MOST_FULL_TILES else 0
        return self._replace(targets=min(self.targets, max(16, needed)))

    def arguments(self) -> dict[str, int]:
        """Return the keywords of a launch."""
        sizes = {"HEIGHT": self.height, "TARGETS": self.targets, "AHEAD": self.ahead}
        return sizes | {"num_warps": self.warps, "num_stages": self.stages}


class Tiling(NamedTuple):
    """Tiles for the convolution and for the weights' gradient."""

    convolve: Tile
    correlate: Tile


# Triton would pipeline the patch's loads too, past L1, so more than one stage needs `ahead`.
_PLAIN, _NARROW = Tile(64, 32, 4, 1, False), Tile(64, 16, 4, 1, False)
_WIDE, _TALL = Tile(64, 32, 4, 3, True), Tile(128, 32, 8, 3, True, residents=1)
_PORTABLE_HALF = (Tiling(_PLAIN, _PLAIN),)
_PORTABLE_TF32 = (Tiling(_NARROW, _NARROW),)
_FLOAT32 = (Tiling(_NARROW, _NARROW._replace(height=32, warps=2)),)

_HOPPER_HALF = Tiling(_WIDE, _WIDE), Tiling(_TALL, _TALL)
# This spills a few registers. On an H100, the best tile that does not took half as long again.
_HOPPER_TF32 = (Tiling(_WIDE, _WIDE),)
_HOPPER = 90
_H100_MULTIPROCESSORS = 132


@cache
def _architecture(device: torch.device) -> int | str:
    """Return a compute capability such as 90, or AMD's name such as "gfx942"."""
    if triton.knobs.runtime.interpret:
        return _HOPPER
    with torch.cuda.device(device if device.type == "cuda" else -1):
        architecture: int | str = triton.runtime.driver.active.get_current_target().arch
    return architecture


def is_hopper(device: torch.device) -> bool:
    """Tell whether products read shared memory directly, which leaves room for larger tiles."""
    return _architecture(device) == _HOPPER


def multiprocessors(device: torch.device) -> int:
    """Count the device's multiprocessors. The interpreter stands in for an H100."""
    if device.type != "cuda":
        return _H100_MULTIPROCESSORS
    return int(torch.cuda.get_device_properties(device).multi_processor_count)


def precision(dtype: torch.dtype, device: torch.device) -> str:
    """Return the `input_precision` of products, following torch's setting for convolutions."""
    if dtype != torch.float32:
        return "ieee"
    allows_tf32 = torch.backends.cudnn.conv.fp32_precision == "tf32"  # type: ignore[attr-defined]
    return float32_precision(allows_tf32, device)


def float32_precision(allows_tf32: bool, device: torch.device) -> str:
    """Return the `input_precision` of float32 products."""
    architecture = _architecture(device)
    if isinstance(architecture, str):  # AMD's matrix units take float32 whole
        return "tf32" if allows_tf32 and architecture == "gfx942" else "ieee"
    return "tf32" if allows_tf32 else "tf32x3"


def tilings(dtype: torch.dtype, device: torch.device) -> tuple[Tiling, ...]:
    """Return the candidates for a device. The first is used when they may not be timed."""
    if dtype != torch.float32:
        return _HOPPER_HALF if is_hopper(device) else _PORTABLE_HALF
    if precision(dtype, device) != "tf32":
        return _FLOAT32
    return _HOPPER_TF32 if is_hopper(device) else _PORTABLE_TF32
