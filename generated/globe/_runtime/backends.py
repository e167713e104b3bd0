"""The back ends' names, and what keeps one from running. Nothing here imports numba or Triton."""

import importlib
import importlib.util
import os
import shutil
from types import ModuleType
from typing import NamedTuple

import torch
from torch import Tensor
from torch.autograd import forward_ad

BACKENDS = ("auto", "triton", "numba", "torch")

_TRITON_DTYPES = (torch.float32, torch.bfloat16, torch.float16)
_HAS_NUMBA = importlib.util.find_spec("numba") is not None
_HAS_TRITON = importlib.util.find_spec("triton") is not None
_HAS_COMPILER = bool(os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang"))


class Choice(NamedTuple):
    """A back end, or "auto" for timing Triton against torch, and the reason for it."""

    backend: str
    reason: str


_BY_NAME = {name: Choice(name, "it was asked for by name") for name in BACKENDS}


def check_backend(name: str) -> str:
    """Return the name of a back end, or refuse it."""
    if name not in BACKENDS:
        raise ValueError(f"backend must be one of {', '.join(map(repr, BACKENDS))}, got {name!r}")
    return name


def by_name(name: str, obstacle: str | None) -> Choice:
    """Return a back end that was asked for by name: it runs or raises."""
    if check_backend(name) != "torch" and obstacle:
        raise RuntimeError(f"backend={name!r} cannot run this: {obstacle}. Use 'auto'.")
    return _BY_NAME[name]


def generated_kernels(package: str, backend: str, digest: str) -> ModuleType:
    """Import a package's kernels for "numba" or "triton"."""
    module = importlib.import_module(f"{package}._{backend}")
    if digest != module.DIGEST:
        raise ImportError(f"{package} was rebuilt after its import. Restart Python.")
    return module


def is_transformed() -> bool:
    """Tell whether `torch.func` or forward-mode differentiation is at work.

    Custom operators have no rules for them, and would return zero tangents without a word.
    """
    return torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0


def is_recorded() -> bool:
    """Tell whether the compiler, the tracer or a dispatch mode is watching the operators."""
    return (
        torch.compiler.is_compiling()
        or torch._C._is_tracing()
        or torch._C._len_torch_dispatch_stack() > 0
    )


def obstacle_to(backend: str, x: Tensor) -> str | None:
    """Say why a back end cannot take a tensor, if it cannot."""
    dtype = x.dtype  # autocast only moves among Triton's dtypes
    if backend == "numba":
        if not x.is_cpu:
            return f"numba expects CPU tensors, got one on {x.device}"
        if dtype not in (torch.float64, *_TRITON_DTYPES):
            return f"numba expects float64, float32, bfloat16 or float16, got {dtype}"
        return None if _HAS_NUMBA else "numba is not installed"
    if backend != "triton":
        return None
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
