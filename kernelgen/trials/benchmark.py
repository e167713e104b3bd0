"""Time generated layers against `conv2d` of the same dense shape."""

from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

import torch
from torch import Tensor, nn

from ..errors import KernelgenError
from ..progress import with_progress
from ..runtime.convolution import GridConv
from ..spec.values import advice, quoted
from .measuring import (
    Step,
    hardware,
    in_float64,
    inference_step,
    race,
    relative_error,
    training_step,
)
from .results import Benchmark, Timing

DTYPES = ("float32", "float64", "bfloat16", "float16")
_FIELDS = (8, 16, 32, 64)
_MOST_VALUES = 2**31


def bench_layers(
    classes: Sequence[Any],
    fields: Sequence[int] | None,
    batch: int | None,
    size: int,
    device_name: str | None,
    dtype: str,
) -> Benchmark:
    """Time each layer at each width, with as many fields out as in."""
    device = chosen_device(device_name, dtype)
    batch = (8 if device.type == "cpu" else 64) if batch is None else batch
    cases = list(product(classes, fields or _FIELDS))
    for cls, width in cases:
        check_sizes(cls, width, batch, size * abs(size))

    timings = []
    with torch.random.fork_rng(range(torch.cuda.device_count())):
        for cls, width in with_progress(cases, "Timing"):
            padding = [extent // 2 for extent in cls.plan.stencil]
            layer = cls(width, width, padding=padding).to(device, getattr(torch, dtype))
            x = torch.randn(batch, layer.in_type.size, size, size).to(layer.weight)
            timings.append(time_layer(layer, x))
    inputs = (
        f"batches of {batch} images {size}x{size}\n"
        "Each layer runs in its slower memory layout, and conv2d in its faster one."
    )
    return Benchmark(hardware(device), dtype, batch, size, timings, inputs, "conv2d")


def chosen_device(name: str | None, dtype: str) -> torch.device:
    """Return the device of this name, or a GPU if there is one. Refuse an unknown one or dtype."""
    devices = ["cpu", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    devices += ["cuda"] * (len(devices) > 1)
    name = name or devices[-1]
    for what, given, options in (("device", name, devices), ("dtype", dtype, DTYPES)):
        if given not in options:
            raise KernelgenError(f"cannot use the {what} {quoted(given)}. {advice(given, options)}")
    return torch.device(name)


def check_sizes(cls: Any, width: int, batch: int, nodes: int) -> None:
    """Refuse a case that is empty or huge."""
    if min(width, batch, nodes) < 1:
        raise KernelgenError(
            f"fields, batch and size must be positive, got {width}, {batch} and {nodes} nodes."
        )
    plan = cls.plan
    image = batch * nodes * width * max(plan.source.dimension, plan.target.dimension)
    if max(image, width**2 * plan.forward.dense_products) > _MOST_VALUES:
        raise KernelgenError(
            f"{plan.name} at {width} fields needs a tensor over the limit of 2^31 values."
        )


def dense_twin(layer: GridConv, channels_last: bool) -> nn.Conv2d:
    """Return an ordinary convolution of the same shape, with its filter in a memory layout."""
    settings: dict[str, Any] = {"kernel_size": layer.plan.stencil, "bias": layer.bias is not None}
    settings |= {name: getattr(layer, name) for name in ("stride", "padding", "dilation")}
    twin = nn.Conv2d(layer.in_type.size, layer.out_type.size, **settings)
    form = torch.channels_last if channels_last else torch.contiguous_format
    twin.to(layer.weight, memory_format=form)  # type: ignore[call-overload]
    return twin


def time_in_both_layouts(
    ours: nn.Module, x: Tensor, peers: Sequence[nn.Module], peers_x: Tensor, seconds: float
) -> tuple[float, float, float, float]:
    """Return our slower layout's seconds and the faster peer's, for training and for inference."""

    def compare(make: Callable[[nn.Module, Tensor, bool], Step]) -> tuple[float, float]:
        layouts = (False, True)
        steps = {("ours", layout): make(ours, x, layout) for layout in layouts}
        steps |= {("dense", layout): make(peers[layout], peers_x, layout) for layout in layouts}
        times = race(steps, x.device, seconds)
        return max(times["ours", at] for at in layouts), min(times["dense", at] for at in layouts)

    return *compare(training_step), *compare(inference_step)


def time_layer(layer: GridConv, x: Tensor, seconds: float = 1.0) -> Timing:
    """Time a layer in its slower memory layout, and its dense twin in its faster one."""
    twins = [dense_twin(layer, layout) for layout in (False, True)]
    with torch.no_grad():
        error = relative_error(layer(x)[:1], in_float64(layer)(x[:1].cpu().double()))
    return Timing(
        type(layer).__name__,
        layer.in_type.size,
        layer.out_type.size,
        layer.explain(x).partition(":")[0],
        *time_in_both_layouts(layer, x, twins, x, seconds),
        error,
    )
