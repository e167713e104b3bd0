"""Compile kernels to C functions, cached on disk, and call them by address."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast, get_type_hints

import numba
import torch
from numba import types
from numba.extending import register_jitable

from .jobs import Call, Setup
from .machine import TILE_ROWS, VECTOR_BYTES
from .simd import Vector

Function = TypeVar("Function", bound=Callable[..., Any])

SCALARS = {torch.float32: types.float32, torch.float64: types.float64}

# Division by zero cannot happen here, and checking for it would keep code from being inlined.
_OPTIONS = {"error_model": "numpy"}


def inlined(function: Function) -> Function:
    """Mark a function as one that kernels call."""
    return cast(Function, register_jitable(forceinline=True, **_OPTIONS)(function))


def subroutine(function: Function) -> Function:
    """Mark a function that kernels call, but which is too long to repeat."""
    return cast(Function, register_jitable(**_OPTIONS)(function))


@cache
def _cache_tag() -> str:
    """Name what numba's own cache key leaves out.

    It ignores callees in other files and global constants, and its entries import the package
    by the name that it had when they were written.
    """
    digest = hashlib.sha256(f"{__name__} {VECTOR_BYTES} {TILE_ROWS}".encode())
    for path in sorted(Path(__file__).parent.glob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()


def _tagged(function: Callable[..., Any], *variant: object) -> Callable[..., Any]:
    """Copy a function under a name of its own, which gives each variant its own cache files."""
    copy = FunctionType(function.__code__, function.__globals__)
    tag = hashlib.sha256(f"{_cache_tag()} {variant}".encode()).hexdigest()[:12]
    copy.__qualname__ = f"{function.__name__}_{tag}"
    return copy


@cache
def _compile(function: Callable[..., None], arguments: tuple[Any, ...]) -> Any:
    signature, named = types.void(*arguments), _tagged(function, *arguments)
    try:
        return numba.cfunc(signature, cache=True, **_OPTIONS)(named)
    except (RuntimeError, OSError):  # no folder takes the cache, as in a read-only container
        return numba.cfunc(signature, **_OPTIONS)(named)


def compiled(function: Callable[..., None], *arguments: Any) -> int:
    """Return the address of a function compiled for these numba types."""
    return int(_compile(function, arguments).address)


def butterfly_address(function: Callable[..., None], dtype: torch.dtype, lanes: int) -> int:
    """Compile a generated `function(rows, table, length, out)` for registers of one width."""
    table, out = types.CPointer(types.int64), types.CPointer(Vector(SCALARS[dtype], lanes))
    return compiled(function, table, types.int64, types.int64, out)


@cache
def worker_address(function: Callable[..., None], dtype: torch.dtype) -> int:
    """Compile `function(calls, setups, scratch, worker)`."""
    pointers = map(types.CPointer, (_record(Call), _record(Setup), SCALARS[dtype]))
    return compiled(function, *pointers, types.int64)


def _record(kind: Any) -> Any:
    if kind is int:
        return types.int64
    return types.BaseTuple.from_types([*map(_record, get_type_hints(kind).values())], kind)
