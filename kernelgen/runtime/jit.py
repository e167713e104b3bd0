"""Compile with numba, and keep the result on disk."""

import hashlib
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

# Division by zero cannot happen here, and checking for it would keep code from being inlined.
# Nothing allocates, so nothing needs its references counted.
_OPTIONS = {"error_model": "numpy", "_nrt": False}
_CALLEE = _OPTIONS | {"no_cfunc_wrapper": True}


def inlined(function: Function) -> Function:
    """Mark a function as one that kernels call."""
    return cast(Function, register_jitable(forceinline=True, **_CALLEE)(function))


def subroutine(function: Function) -> Function:
    """Mark a function that kernels call, but which is too long to repeat."""
    return cast(Function, register_jitable(**_CALLEE)(function))


def native(function: Function) -> Function:
    """Compile a function of numpy arrays at its first call. It checks no bounds.

    Pass it plain tuples: numba takes ten microseconds for each array in a named one.
    """
    compiler = partial(numba.njit, nogil=True, no_cfunc_wrapper=True)
    return cast(Function, cached(compiler, function))


def cached(
    compiler: Callable[..., Any], function: Callable[..., Any], *variant: object, **names: Any
) -> Any:
    """Apply a numba decorator to a renamed copy, which gives each variant its own cache files."""
    copy = FunctionType(
        function.__code__, function.__globals__ | names if names else function.__globals__
    )
    tag = hashlib.sha256(f"{_cache_tag()} {variant}".encode()).hexdigest()[:12]
    copy.__qualname__ = f"{function.__name__}_{tag}"
    try:
        return compiler(cache=True, **_OPTIONS)(copy)
    except (RuntimeError, OSError):  # no folder takes the cache, as in a read-only container
        return compiler(**_OPTIONS)(copy)


@cache
def _cache_tag() -> str:
    """Name what numba's own cache key leaves out.

    It ignores callees in other files, and its entries import the package by the name that it had
    when they were written.
    """
    digest = hashlib.sha256(__name__.encode())
    for path in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()
