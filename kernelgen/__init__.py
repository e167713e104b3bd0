"""Exact equivariant layers from a YAML spec, as Triton, numba and PyTorch code."""

from .api import bench, build, init, inspect, load, verify
from .errors import KernelgenError, OutputError, SpecError, StaleError

__all__ = [
    "KernelgenError",
    "OutputError",
    "SpecError",
    "StaleError",
    "bench",
    "build",
    "init",
    "inspect",
    "load",
    "verify",
]
