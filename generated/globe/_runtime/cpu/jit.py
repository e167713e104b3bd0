"""Compile kernels to C functions, and call them by address."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, get_type_hints

import numba
import torch
from numba import types

from ..jit import cached
from .machine import TILE_ROWS, VECTOR_BYTES
from .simd import Vector

SCALARS = {torch.float32: types.float32, torch.float64: types.float64}


@cache
def _compile(function: Callable[..., None], arguments: tuple[Any, ...]) -> Any:
    compiler = partial(numba.cfunc, types.void(*arguments))
    return cached(compiler, function, VECTOR_BYTES, TILE_ROWS, *arguments)


def compiled(function: Callable[..., None], *arguments: Any) -> int:
    """Return the address of a function compiled for these numba types."""
    return int(_compile(function, arguments).address)


def butterfly_address(function: Callable[..., None], dtype: torch.dtype, lanes: int) -> int:
    """Compile a generated `function(rows, table, length, out)` for registers of one width."""
    table, out = types.CPointer(types.int64), types.CPointer(Vector(SCALARS[dtype], lanes))
    return compiled(function, table, types.int64, types.int64, out)


@cache
def worker_address(
    function: Callable[..., None], call: type, setup: type, dtype: torch.dtype
) -> int:
    """Compile `function(calls, setups, scratch, worker)`, given the two kinds of record."""
    pointers = map(types.CPointer, (_record(call), _record(setup), SCALARS[dtype]))
    return compiled(function, *pointers, types.int64)


def _record(kind: Any) -> Any:
    if kind is int:
        return types.int64
    return types.BaseTuple.from_types([*map(_record, get_type_hints(kind).values())], kind)
