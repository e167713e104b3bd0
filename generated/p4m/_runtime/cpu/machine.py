"""The processor's vector registers, as torch reports them. Any choice is correct on any CPU."""

import platform

import torch

from ..integers import round_up

_CAPABILITY = torch.backends.cpu.get_cpu_capability()
_IS_ARM = platform.machine().lower() in ("arm64", "aarch64")

VECTOR_BYTES = {"AVX512": 64, "AVX2": 32}.get(_CAPABILITY, 16)

# A tile of products stays in 24 of 32 registers, or 12 of 16.
TILE_ROWS = 8 if _CAPABILITY == "AVX512" or _IS_ARM else 4
TILE_VECTORS = 3

HAS_HALF_MATRIX_UNITS = _IS_ARM or torch.cpu._is_amx_tile_supported()
"""If so, the dense kernel's half precision is many times as fast as our float32."""

SQUARE = 8
"""The side of the squares in which matrices are transposed."""


def block_width(columns: int, lanes: int) -> int:
    """Pad a block's columns to whole registers, or with AVX-512 to one or three halves."""
    halves = round_up(columns, lanes // 2)
    is_paired = VECTOR_BYTES == 64 and halves <= 3 * lanes // 2
    return halves if is_paired else round_up(columns, lanes)
