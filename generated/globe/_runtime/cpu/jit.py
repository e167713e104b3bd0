"""Compile kernels to C functions, and call them by address."""

from collections.abc import Callable, Hashable
from functools import cache, partial
from typing import Any, get_type_hints

import numba
import torch
from numba import types

from ..jit import cached
from .machine import TILE_ROWS, VECTOR_BYTES

SCALARS = {torch.float32: types.float32, torch.float64: types.float64}


_COMPILED: dict[Hashable, Any] = {}


def compiled(
    function: Callable[..., None], *arguments: Any, variant: str = "", **names: Any
) -> int:
    """Return the address of a function compiled for these numba types.

    `names` replace some of its globals, and `variant` says what they stand for.
    """
    key = function, arguments, variant
    if key not in _COMPILED:
        compiler = partial(numba.cfunc, types.void(*arguments))
        found = cached(compiler, function, VECTOR_BYTES, TILE_ROWS, *arguments, variant, **names)
        _COMPILED.setdefault(key, found)  # another thread's may already be in use
    return int(_COMPILED[key].address)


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
