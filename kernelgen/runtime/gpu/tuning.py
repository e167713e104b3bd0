"""Pick the fastest tiling, or the dense kernels, by timing them once for each bucket of shapes."""

import time
from collections.abc import Callable, Hashable, Mapping
from functools import partial
from math import inf, prod

import torch
from torch import Tensor
from triton.runtime.errors import OutOfResources

from ..contraction import Backend, Convolution, Gradients, IrrepBackend
from ..dense import DenseBackend
from .launch import Kernels, contract
from .tilings import Tiling, precision, tilings

_WIDE = 32
_LARGE_SAVING = 4
_TIMED_CALLS = 3

Candidate = Tiling | None
"""None is the dense convolution."""

Run = Callable[[Backend], object]


class Tuner:
    """A `Backend` that tunes the forward and the backward pass apart."""

    def __init__(self, kernels: Mapping[str, tuple[Kernels, ...]], with_dense: bool) -> None:
        self._kernels, self._with_dense = kernels, with_dense
        self._seconds: dict[Hashable, dict[Candidate, float]] = {}

    def backend(self, candidate: Candidate) -> Backend:
        """Return the back end that runs one candidate."""
        if candidate is None:
            return DenseBackend()
        return IrrepBackend(partial(contract, self._kernels, candidate))

    def forward(self, conv: Convolution, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        """Apply the layer."""
        best, _ = self._choose(conv, x, weight, None, lambda b: b.forward(conv, x, weight, bias))
        return self.backend(best).forward(conv, x, weight, bias)

    def backward(
        self,
        conv: Convolution,
        gradient: Tensor,
        x: Tensor,
        weight: Tensor,
        needs: tuple[bool, bool],
    ) -> Gradients:
        """Return those that are needed of the gradients of `x` and `weight`."""
        arguments = conv, gradient, x, weight, needs
        best, _ = self._choose(conv, x, weight, needs, lambda b: b.backward(*arguments))
        return self.backend(best).backward(*arguments)

    def explain(self, conv: Convolution, x: Tensor, weight: Tensor) -> tuple[str, str]:
        """Return the back end of the forward pass, and the reason for it."""
        best, seconds = self._choose(
            conv, x, weight, None, lambda b: b.forward(conv, x, weight, None)
        )
        name = "torch" if best is None else "triton"
        if not seconds:
            return name, "a fixed rule decides when the candidates may not be timed"
        triton = min(value for candidate, value in seconds.items() if candidate is not None)
        return (
            name,
            f"timed at {triton * 1e3:.3f} ms in Triton and {seconds[None] * 1e3:.3f} ms dense",
        )

    def _choose(
        self, conv: Convolution, x: Tensor, weight: Tensor, needs: Hashable, run: Run
    ) -> tuple[Candidate, dict[Candidate, float]]:
        with torch.cuda.device_of(x):
            options, products = tilings(x.dtype), precision(x.dtype)
        bucket = x.numel().bit_length(), x.shape[-1].bit_length()
        key = conv, needs, bucket, weight.shape, x.dtype, products, x.device
        deterministic = torch.are_deterministic_algorithms_enabled()
        if key not in self._seconds and not deterministic and _can_time(x):
            candidates: list[Candidate] = [*options, *[None] * self._with_dense]
            self._seconds[key] = {c: _seconds(partial(run, self.backend(c)), x) for c in candidates}
        if deterministic or key not in self._seconds:
            return None if self._with_dense and not _is_promising(conv, weight) else options[0], {}
        seconds = self._seconds[key]
        return min(seconds, key=seconds.__getitem__), seconds


def _is_promising(conv: Convolution, weight: Tensor) -> bool:
    """The fixed rule: take the irrep basis where it saves most of a wide layer's work."""
    program = conv.plan.forward
    return (
        min(weight.shape[:2]) >= _WIDE
        and prod(conv.window.stride) == 1
        and program.dense_products >= _LARGE_SAVING * program.products
    )


def _can_time(x: Tensor) -> bool:
    return x.is_cuda and not torch.cuda.is_current_stream_capturing()


def _seconds(run: Callable[[], object], x: Tensor) -> float:
    """Time by the wall clock, since the launches' own cost decides small cases."""
    try:
        run()
    except (OutOfResources, torch.OutOfMemoryError):
        return inf
    device = torch.get_device_module(x.device)
    device.synchronize(x.device)
    start = time.perf_counter()
    for _ in range(_TIMED_CALLS):
        run()
    device.synchronize(x.device)
    return (time.perf_counter() - start) / _TIMED_CALLS
