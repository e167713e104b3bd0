"""The tile sizes to try. Each must compile without spills, which the tests check."""

from typing import NamedTuple

import torch
import triton

from ..integers import next_power_of_2


class Tile(NamedTuple):
    """One kernel's share of the nodes, source fields and target fields, and how it is compiled."""

    nodes: int
    sources: int
    targets: int
    warps: int
    stages: int

    def fitted(self, target_fields: int, source_fields: int) -> "Tile":
        """Shrink to a narrow layer. A product needs at least 16 on each side."""
        return self._replace(
            sources=min(self.sources, max(16, next_power_of_2(source_fields))),
            targets=min(self.targets, max(16, next_power_of_2(target_fields))),
        )

    def arguments(self) -> dict[str, int]:
        """Return the keywords of a launch."""
        sizes = {"NODES": self.nodes, "SOURCES": self.sources, "TARGETS": self.targets}
        return sizes | {"num_warps": self.warps, "num_stages": self.stages}


class Tiling(NamedTuple):
    """Tiles for the convolution and for the weights' gradient."""

    convolve: Tile
    correlate: Tile


# One stage reads the overlapping patches through L1. More hide latency but bypass it.
_HALF = (
    Tiling(Tile(128, 16, 32, 8, 3), Tile(16, 64, 32, 4, 2)),
    Tiling(Tile(128, 16, 32, 8, 1), Tile(16, 32, 32, 4, 2)),
)
_TF32 = (Tiling(Tile(64, 16, 16, 4, 2), Tile(16, 32, 16, 4, 2)),)
_FLOAT32 = (Tiling(Tile(64, 16, 16, 4, 2), Tile(16, 64, 16, 8, 1)),)

# Hopper multiplies straight from shared memory, which leaves registers for larger tiles.
_HOPPER_HALF = (Tiling(Tile(64, 16, 32, 4, 2), Tile(16, 64, 64, 8, 2)),)
_HOPPER_TF32 = (Tiling(Tile(128, 16, 32, 8, 2), Tile(16, 64, 32, 8, 2)),)
_HOPPER = 90

# Eight of AMD's 64-wide warps would have only half the registers each.
_AMD_HALF = (Tiling(Tile(64, 16, 32, 4, 2), Tile(16, 64, 32, 4, 2)),)


def _architecture() -> int | str:
    """Return a compute capability such as 90, or AMD's name such as "gfx942"."""
    if triton.knobs.runtime.interpret:
        return _HOPPER
    architecture: int | str = triton.runtime.driver.active.get_current_target().arch
    return architecture


def precision(dtype: torch.dtype) -> str:
    """Return the `input_precision` of products, following torch's setting for convolutions."""
    if dtype != torch.float32:
        return "ieee"
    allows_tf32 = torch.backends.cudnn.conv.fp32_precision == "tf32"  # type: ignore[attr-defined]
    return float32_precision(allows_tf32)


def float32_precision(allows_tf32: bool) -> str:
    """Return the `input_precision` of float32 products on the current device."""
    if isinstance(architecture := _architecture(), str):  # AMD's matrix units take float32 whole
        return "tf32" if allows_tf32 and architecture == "gfx942" else "ieee"
    return "tf32" if allows_tf32 else "tf32x3"


def tilings(dtype: torch.dtype) -> tuple[Tiling, ...]:
    """Return the candidates for the current device. The first fits every supported GPU."""
    architecture = _architecture()
    is_hopper = architecture == _HOPPER
    if dtype != torch.float32:
        return _AMD_HALF if isinstance(architecture, str) else _HALF + _HOPPER_HALF * is_hopper
    return _TF32 + _HOPPER_TF32 * is_hopper if precision(dtype) == "tf32" else _FLOAT32
