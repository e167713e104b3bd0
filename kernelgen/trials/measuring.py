"""How speed and error are measured, for `bench`, `verify` and the benchmarks alike."""

import copy
import platform
import random
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from ..runtime.layouts import in_layout

Key = TypeVar("Key")
Module = TypeVar("Module", bound=nn.Module)
Step = Callable[[], object]

_LEAST_ROUNDS = 7
_TURN_SECONDS = 0.01


def padded_layer(cls: Any, in_fields: int, out_fields: int, stride: int = 1, **options: Any) -> Any:
    """Return a grid's layer with the padding nearest to "same", or a layer with no space."""
    if cls.plan.stencil:
        options |= {"stride": stride, "padding": [extent // 2 for extent in cls.plan.stencil]}
    return cls(in_fields, out_fields, **options)


def random_input(layer: Any, batch: int, sides: Sequence[int]) -> Tensor:
    """Return noise with as many of the last `sides` as the layer has axes."""
    sides = sides[len(sides) - len(layer.in_type.axes) :]
    if hasattr(layer.in_type, "periodic"):  # a hexagonal grid is an odd square
        sides = [sides[-1] | 1] * 2
    return torch.randn(batch, layer.in_type.size, *sides).to(layer.weight)


def training_step(module: nn.Module, x: Tensor, channels_last: bool) -> Step:
    """Return a function that runs the forward pass and all gradients."""
    x = in_layout(x, channels_last).detach().requires_grad_()
    gradient = torch.randn_like(module(x))
    inputs = [x, *module.parameters()]
    return lambda: torch.autograd.grad(module(x), inputs, gradient)


def inference_step(module: nn.Module, x: Tensor, channels_last: bool) -> Step:
    """Return a function that runs the forward pass alone."""
    x = in_layout(x, channels_last)
    return torch.no_grad()(lambda: module(x))


def race(steps: Mapping[Key, Step], device: torch.device, seconds: float = 1.0) -> dict[Key, float]:
    """Run the steps in turn, after warming them up, and return the median seconds of each."""
    synchronize = torch.get_device_module(device).synchronize

    def timed(step: Step, calls: int) -> float:
        synchronize(device)
        start = time.perf_counter()
        for _ in range(calls):
            step()
        synchronize(device)
        return (time.perf_counter() - start) / calls

    calls = {}
    for key, step in steps.items():
        timed(step, 2)
        calls[key] = max(1, round(_TURN_SECONDS / timed(step, 1)))
    times: dict[Key, list[float]] = {key: [] for key in steps}
    order, deadline = random.Random(0), time.perf_counter() + seconds
    while min(map(len, times.values())) < _LEAST_ROUNDS or time.perf_counter() < deadline:
        # A step inherits its predecessor's caches and heap, so no order may be favoured.
        for key in order.sample(list(steps), len(steps)):
            times[key].append(timed(steps[key], calls[key]))
    return {key: statistics.median(values) for key, values in times.items()}


def in_float64(layer: Module) -> Module:
    """Return a copy of a generated layer on the CPU's torch back end, as the reference."""
    exact = copy.deepcopy(layer).cpu().double()
    exact.backend = "torch"  # type: ignore[assignment]
    return exact


def relative_error(found: Tensor, exact: Tensor) -> float:
    """Return the norm of the difference over the norm of the exact value, if that is not zero."""
    found, exact = found.detach().cpu().double(), exact.detach().cpu().double()
    return float((found - exact).norm() / (exact.norm() or 1))


def hardware(device: torch.device) -> str:
    """Name the device and the software, to stand beside a figure."""
    if device.type == "cuda":
        return f"{torch.cuda.get_device_name(device)}, torch {torch.__version__}"
    capability, threads = torch.backends.cpu.get_cpu_capability(), torch.get_num_threads()
    return f"{platform.machine()} {capability}, {threads} threads, torch {torch.__version__}"
