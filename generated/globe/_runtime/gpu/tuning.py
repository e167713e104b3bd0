"""Pick the fastest tiling, or the dense kernels, by timing them once for each bucket of shapes."""

import time
from collections.abc import Callable, Hashable, Mapping
from math import inf, prod
from typing import NamedTuple

import torch
from torch import Tensor
from triton.runtime.errors import OutOfResources

from ..contraction import Backend, Convolution, Gradients, IrrepBackend, Needs
from ..dense import DenseBackend
from .launch import Kernels, Launcher
from .tilings import Tiling, precision, tilings

_WIDE = 32
_LARGE_SAVING = 4
_CALLS_IN_A_ROUND = 3
_MOST_ROUNDS = 5
_ENOUGH_SECONDS = 0.005
_LEAST_GAIN = 1.05
# What a pass costs on the host beyond torch's own path, and a back end's timing leaves out.
_HOST_SECONDS = 40e-6, 150e-6
_DENSE = DenseBackend()
_FIXED = "a fixed rule decides when the candidates may not be timed"


class Verdict(NamedTuple):
    """The back end of each pass. With `is_dense`, torch's own convolution does as well."""

    forward: Backend
    backward: Backend
    is_dense: bool
    reason: str


class Tuner:
    """A `Backend` that tunes the forward and the backward pass apart."""

    def __init__(self, kernels: Mapping[str, tuple[Kernels, ...]], with_dense: bool) -> None:
        self._kernels, self._with_dense = kernels, with_dense
        self._backends: dict[tuple[Tiling, str], Backend] = {}
        self._verdicts: dict[Hashable, Verdict] = {}

    def candidates(self, x: Tensor) -> list[Backend]:
        """Return a back end for each tiling that suits an input."""
        products = precision(x.dtype, x.device)
        keys = [(tiling, products) for tiling in tilings(x.dtype, x.device)]
        for key in keys:
            if key not in self._backends:
                self._backends[key] = IrrepBackend(Launcher(self._kernels, *key), sums_source=True)
        return [self._backends[key] for key in keys]

    def forward(self, conv: Convolution, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        """Apply the layer."""
        best = self.decide(conv, x, weight, bias, (False, False, False)).forward
        return best.forward(conv, x, weight, bias)

    def backward(
        self, conv: Convolution, gradient: Tensor, x: Tensor, weight: Tensor, needs: Needs
    ) -> Gradients:
        """Return the gradients that are needed."""
        best = self.decide(conv, x, weight, None, needs).backward
        return best.backward(conv, gradient, x, weight, needs)

    def decide(
        self, conv: Convolution, x: Tensor, weight: Tensor, bias: Tensor | None, needs: Needs
    ) -> Verdict:
        """Choose for a forward pass, and for a backward pass with these needs."""
        dtype, device = x.dtype, x.device
        bucket = x.numel().bit_length(), x.shape[-1].bit_length()
        numbers = dtype, precision(dtype, device), device
        key = conv, needs, bucket, weight.shape, bias is None, numbers
        is_deterministic = torch.are_deterministic_algorithms_enabled()
        if not is_deterministic and (verdict := self._verdicts.get(key)):
            return verdict
        options = self.candidates(x) + [_DENSE] * self._with_dense
        if is_deterministic or not _can_time(x):
            is_dense = self._with_dense and not _is_promising(conv, weight)
            best = _DENSE if is_dense else options[0]
            return Verdict(best, best, is_dense, _FIXED)
        with torch.no_grad():
            verdict = self._verdicts[key] = _race(options, conv, x, weight, bias, needs)
        return verdict


def _race(
    options: list[Backend],
    conv: Convolution,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    needs: Needs,
) -> Verdict:
    """Time each pass. The dense back end, if it takes part, is the last option."""
    if len(options) == 1:
        return Verdict(options[0], options[0], False, _FIXED)
    passes = [[_seconds(option.forward, conv, x, weight, bias) for option in options]]
    forward = options[passes[0].index(min(passes[0]))]
    if any(needs):
        y = forward.forward(conv, x, weight, bias)
        passes.append([_seconds(option.backward, conv, y, x, weight, needs) for option in options])
    backward = options[passes[-1].index(min(passes[-1]))]
    if options[-1] is not _DENSE:
        return Verdict(forward, backward, False, "it was the fastest tiling")
    best, triton = sum(map(min, passes)), sum(min(seconds[:-1]) for seconds in passes)
    dense = sum(seconds[-1] for seconds in passes)
    reason = f"timed at {triton * 1e3:.3f} ms in Triton and {dense * 1e3:.3f} ms dense"
    reason += ", with gradients" * any(needs)
    is_dense = dense <= best * _LEAST_GAIN + sum(_HOST_SECONDS[: len(passes)])
    reason += ", and one pass is faster dense" * (not is_dense and _DENSE in (forward, backward))
    return Verdict(forward, backward, is_dense, reason)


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


def _seconds(run: Callable[..., object], conv: Convolution, x: Tensor, *rest: object) -> float:
    """Time by the wall clock, since the launches' own cost decides small cases."""
    try:
        run(conv, x, *rest)
    except (OutOfResources, torch.OutOfMemoryError):
        return inf
    device = torch.get_device_module(x.device)
    device.synchronize(x.device)
    rounds: list[float] = []
    while len(rounds) < _MOST_ROUNDS and sum(rounds) < _ENOUGH_SECONDS:
        start = time.perf_counter()
        for _ in range(_CALLS_IN_A_ROUND):
            run(conv, x, *rest)
        device.synchronize(x.device)
        rounds.append(time.perf_counter() - start)
    return min(rounds) / _CALLS_IN_A_ROUND
