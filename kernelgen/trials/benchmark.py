"""Time generated layers against torch's own of the same dense shape."""

from collections.abc import Callable, Sequence
from typing import Any, cast

import torch
from torch import Tensor, nn

from ..errors import KernelgenError
from ..progress import with_progress
from ..runtime.layouts import in_layout
from ..spec.values import advice, quoted
from .measuring import (
    Step,
    hardware,
    in_float64,
    inference_step,
    padded_layer,
    race,
    random_input,
    relative_error,
    training_step,
)
from .results import Benchmark, Timing

DTYPES = ("float32", "float64", "bfloat16", "float16")
_FIELDS = (8, 16, 32, 64)
_CHANNELS = {0: (512, 1024, 2048), 3: (96, 192, 384)}
"""Widths by the number of axes, where groups differ too much in size for one list of fields."""

_SIZES = (1, 1024, 32, 12)
_ROWS = 128
"""With no space, this many rows stand for an image."""

_TWINS = nn.Conv1d, nn.Conv2d, nn.Conv3d
MOST_VALUES = 2**31


def bench_layers(
    classes: Sequence[Any],
    fields: Sequence[int] | None,
    batch: int | None,
    size: int | None,
    device_name: str | None,
    dtype: str,
) -> Benchmark:
    """Time each layer at each width, with as many fields out as in."""
    device = chosen_device(device_name, dtype)
    axes = len(classes[0].plan.stencil)
    size = _SIZES[axes] if size is None else size
    batch = (8 if device.type == "cpu" else 64) * (1 if axes else _ROWS) if batch is None else batch
    cases = [(cls, width) for cls in classes for width in fields or _widths(cls)]
    for cls, width in cases:
        check_sizes(cls, width, batch, size * abs(size) ** (axes - 1) if axes else 1)

    timings = []
    with torch.random.fork_rng(range(torch.cuda.device_count())):
        for cls, width in with_progress(cases, "Timing"):
            layer = padded_layer(cls, width, width).to(device, getattr(torch, dtype))
            x = random_input(layer, batch, [size] * axes)
            timings.append(time_layer(layer, x))
    baseline = f"conv{axes}d" if axes else "linear"
    inputs = f"batches of {batch} " + (
        f"images {'x'.join(map(str, x.shape[2:]))}" if axes else "rows"
    )
    if axes > 1:
        inputs += (
            f"\nEach layer runs in its slower memory layout, and {baseline} in its faster one."
        )
    return Benchmark(hardware(device), dtype, batch, size, timings, inputs, baseline)


def _widths(cls: Any) -> Sequence[int]:
    channels = _CHANNELS.get(len(cls.plan.stencil))
    return sorted({max(c // max(cls.plan.widths), 1) for c in channels}) if channels else _FIELDS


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
    if max(image, width**2 * plan.dense_products) > MOST_VALUES:
        raise KernelgenError(
            f"{plan.name} at {width} fields needs a tensor over the limit of 2^31 values."
        )


def dense_twin(layer: Any, channels_last: bool) -> nn.Module:
    """Return an ordinary layer of the same shape, with its filter in a memory layout."""
    stencil, sizes = layer.plan.stencil, (layer.in_type.size, layer.out_type.size)
    settings: dict[str, Any] = {"bias": layer.bias is not None}
    if not stencil:
        return nn.Linear(*sizes, **settings).to(layer.weight)
    settings |= {name: getattr(layer, name) for name in ("stride", "padding", "dilation", "groups")}
    twin: Any = _TWINS[len(stencil) - 1](*sizes, stencil, **settings).to(layer.weight)
    twin.weight.data = in_layout(twin.weight.data, channels_last)
    return cast(nn.Module, twin)


def time_in_both_layouts(
    ours: nn.Module, x: Tensor, peers: Sequence[nn.Module], peers_x: Tensor, seconds: float
) -> tuple[float, float, float, float]:
    """Return our slower layout's seconds and the faster peer's, for training and for inference."""

    def compare(make: Callable[[nn.Module, Tensor, bool], Step]) -> tuple[float, float]:
        layouts = (False, True)[: 1 + (x.dim() > 2)]
        steps = {("ours", layout): make(ours, x, layout) for layout in layouts}
        steps |= {("dense", layout): make(peers[layout], peers_x, layout) for layout in layouts}
        times = race(steps, x.device, seconds)
        return max(times["ours", at] for at in layouts), min(times["dense", at] for at in layouts)

    return *compare(training_step), *compare(inference_step)


def time_layer(layer: Any, x: Tensor, seconds: float = 1.0) -> Timing:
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
