"""Decide which back end runs a call. Nothing here imports numba or Triton."""

import importlib.util
import os
import shutil
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor
from torch.autograd import forward_ad

from .cpu.costs import Estimate

BACKENDS = ("auto", "triton", "numba", "torch")

TRITON_LEAST_FIELDS = 8
"""Below this, Triton's narrowest tile of 16 fields would be mostly padding."""

_TRITON_DTYPES = (torch.float32, torch.bfloat16, torch.float16)
_TRITON_LARGEST_SAMPLE = 2**30
_HAS_NUMBA = importlib.util.find_spec("numba") is not None
_HAS_TRITON = importlib.util.find_spec("triton") is not None


class Choice(NamedTuple):
    """A back end, or "auto" for timing Triton against torch, and the reason for it."""

    backend: str
    reason: str


def check_backend(name: str) -> str:
    """Return the name of a back end, or refuse it."""
    if name not in BACKENDS:
        raise ValueError(f"backend must be one of {', '.join(map(repr, BACKENDS))}, got {name!r}")
    return name


def choose(asked: str, x: Tensor, weight: Tensor, dtype: torch.dtype, estimate: Estimate) -> Choice:
    """Choose for an input that will be computed in `dtype`. One asked for by name runs or raises."""
    if asked != "auto":
        obstacle = None if check_backend(asked) == "torch" else _obstacle(asked, x, weight, dtype)
        if obstacle:
            raise RuntimeError(f"backend={asked!r} cannot run this: {obstacle}. Use 'auto'.")
        return Choice(asked, "it was asked for by name")
    if x.is_cpu:
        # A compiled graph must serve every size, so it is chosen for large ones.
        nodes = None if torch.compiler.is_compiling() else x.numel() // x.shape[1]
        if not estimate.favours_irreps(nodes, dtype):
            return Choice("torch", "at this width, size and dtype the dense kernel is as fast")
        choice = Choice("numba", "at this width and size the irrep basis is faster")
    elif min(weight.shape[:2]) < TRITON_LEAST_FIELDS:
        return Choice("torch", "the layer is too narrow to fill a tile")
    else:
        choice = Choice("auto", "the candidates are timed once for each bucket of shapes")
    obstacle = _obstacle("numba" if x.is_cpu else "triton", x, weight, dtype)
    return Choice("torch", obstacle) if obstacle else choice


def is_transformed() -> bool:
    """Tell whether `torch.func` or forward-mode differentiation is at work.

    Custom operators have no rules for them, and would return zero tangents without a word.
    """
    return torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0


def _obstacle(backend: str, x: Tensor, weight: Tensor, dtype: torch.dtype) -> str | None:
    if is_transformed():
        return "torch.func and forward-mode derivatives need plain torch operations"
    if backend == "numba":
        if not x.is_cpu:
            return f"numba expects CPU tensors, got one on {x.device}"
        if dtype not in (torch.float64, *_TRITON_DTYPES):
            return f"numba expects float64, float32, bfloat16 or float16, got {dtype}"
        return None if _HAS_NUMBA else "numba is not installed"
    if dtype not in _TRITON_DTYPES:
        return f"Triton expects float32, bfloat16 or float16, got {dtype}"
    if not torch.compiler.is_compiling():
        largest = x.shape[2:].numel() * (x.shape[1] // weight.shape[1])
        if largest >= _TRITON_LARGEST_SAMPLE:
            return "Triton expects fewer than 2^30 values in one field of one sample"
    return _triton_obstacle(x.device)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _triton_obstacle(device: torch.device) -> str | None:
    if not _HAS_TRITON:
        return "Triton is not installed"
    if device.type == "cpu" and os.environ.get("TRITON_INTERPRET") == "1":
        return None
    if device.type != "cuda":
        return f"Triton expects GPU tensors (or TRITON_INTERPRET=1), got one on {device}"
    return _gpu_obstacle(device)


@cache
def _gpu_obstacle(device: torch.device) -> str | None:
    if not torch.version.hip and torch.cuda.get_device_capability(device) < (8, 0):
        return "Triton expects compute capability 8.0 or later"
    if not (os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")):
        return "Triton needs a C compiler for its launcher, and none was found"
    return None
