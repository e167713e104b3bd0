"""Launch a kernel again without Triton's inspection of its arguments."""

from collections.abc import Callable
from typing import Any

from torch import Tensor


class Call:
    """A launch of which only the leading tensors change, and never in dtype or alignment."""

    def __init__(self, kernel: Any, grid: tuple[int, ...], *arguments: Any, **named: Any) -> None:
        self._kernel, self._grid = kernel, (*grid, 1, 1)[:3]
        self._arguments, self._named = arguments, named
        self._run: Callable[..., None] | None = None

    def __call__(self, *tensors: Tensor | None) -> None:
        """Launch on the current device and stream."""
        if self._run is not None:
            self._run(*tensors, *self._all)
            return
        compiled = self._kernel[self._grid](*tensors, *self._arguments, **self._named)
        if compiled is not None:  # the interpreter compiles nothing
            names = self._kernel.arg_names[len(tensors) + len(self._arguments) :]
            self._all: tuple[Any, ...] = *self._arguments, *(self._named[name] for name in names)
            self._run = compiled[self._grid]
