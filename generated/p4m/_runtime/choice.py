"""Decide which back end runs a call. Nothing here imports numba or Triton."""

import importlib.util
import os
import shutil
from math import inf
from typing import NamedTuple

import torch
from torch import Tensor
from torch.autograd import forward_ad

from .cpu.costs import Profitable
from .modules import autocast_dtype
from .plan import LayerPlan

BACKENDS = ("auto", "triton", "numba", "torch")

_TRITON_LEAST_FIELDS = 8
_TRITON_LEAST_SAVING = 2
_TRITON_MOST_LOOPS = 6

_TRITON_DTYPES = (torch.float32, torch.bfloat16, torch.float16)
_HAS_NUMBA = importlib.util.find_spec("numba") is not None
_HAS_TRITON = importlib.util.find_spec("triton") is not None
_HAS_COMPILER = bool(os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang"))


class Choice(NamedTuple):
    """A back end, or "auto" for timing Triton against torch, and the reason for it."""

    backend: str
    reason: str


def check_backend(name: str) -> str:
    """Return the name of a back end, or refuse it."""
    if name not in BACKENDS:
        raise ValueError(f"backend must be one of {', '.join(map(repr, BACKENDS))}, got {name!r}")
    return name


_BY_NAME = {name: Choice(name, "it was asked for by name") for name in BACKENDS}
_DENSE_ON_CPU = Choice("torch", "at this width, size and dtype the dense kernel is as fast")
_IRREPS_ON_CPU = Choice("numba", "at this width and size the irrep basis is faster")
_DENSE_ON_GPU = Choice("torch", "the layer is too narrow, too mixed or saves too little for Triton")
_TIMED = Choice("auto", "the candidates are timed once for each bucket of shapes")


def suits_triton(plan: LayerPlan, fields: tuple[int, int]) -> bool:
    """Tell whether Triton is worth timing.

    It is not if its tiles would be mostly padding, if little arithmetic is saved, or if the
    features have so many kinds of summand that compiling would take minutes.
    """
    return min(fields) >= _TRITON_LEAST_FIELDS and all(
        program.dense_products >= _TRITON_LEAST_SAVING * program.products
        and len(program.patch) * len(program.target) <= _TRITON_MOST_LOOPS
        for program in (plan.forward, plan.adjoint)
    )


def choose(
    asked: str, x: Tensor, weight: Tensor, profitable: Profitable, try_triton: bool
) -> Choice:
    """Choose a back end. One asked for by name runs or raises."""
    if asked != "auto":
        obstacle = None if check_backend(asked) == "torch" else _obstacle(asked, x, weight)
        if obstacle:
            raise RuntimeError(f"backend={asked!r} cannot run this: {obstacle}. Use 'auto'.")
        return _BY_NAME[asked]
    if x.is_cpu:
        least, most = profitable.usual
        if least > most:
            return _DENSE_ON_CPU
        least, most = profitable.by_dtype.get(autocast_dtype(x) or x.dtype, profitable.usual)
        # A compiled graph may have to serve every size, so it is chosen for large ones.
        if not (most == inf if torch.compiler.is_compiling() else least <= x.numel() <= most):
            return _DENSE_ON_CPU
    elif not try_triton:
        return _DENSE_ON_GPU
    if obstacle := _obstacle("numba" if x.is_cpu else "triton", x, weight):
        return Choice("torch", obstacle)
    return _IRREPS_ON_CPU if x.is_cpu else _TIMED


def is_transformed() -> bool:
    """Tell whether `torch.func` or forward-mode differentiation is at work.

    Custom operators have no rules for them, and would return zero tangents without a word.
    """
    return torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0


def _obstacle(backend: str, x: Tensor, weight: Tensor) -> str | None:
    dtype = x.dtype  # autocast only moves among Triton's dtypes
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
    return _triton_obstacle(x.device)


def _triton_obstacle(device: torch.device) -> str | None:
    if not _HAS_TRITON:
        return "Triton is not installed"
    if device.type == "cpu" and os.environ.get("TRITON_INTERPRET") == "1":
        return None
    if device.type != "cuda":
        return f"Triton expects GPU tensors (or TRITON_INTERPRET=1), got one on {device}"
    if not torch.version.hip and torch.cuda.get_device_capability(device) < (8, 0):
        return "Triton expects compute capability 8.0 or later"
    if not _HAS_COMPILER:
        return "Triton needs a C compiler for its launcher, and none was found"
    return None
