"""`verify` and `bench` for icosahedral layers."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import torch
from torch import Tensor, nn

from ..errors import KernelgenError
from ..progress import with_progress
from ..runtime.icosahedral.convolution import IcosahedralConv
from ..runtime.icosahedral.geometry import CHARTS, COUNTS, MAX_LEVEL
from .benchmark import check_sizes, chosen_device, time_in_both_layouts
from .measuring import hardware, in_float64, relative_error
from .padded_charts import PaddedCharts
from .results import Benchmark, Timing, Verification
from .verification import Target, derivative_errors, verify_on_targets, worst_of

_FIELDS = (8, 32, 64)
_CASES = (3, 2, 1), (2, 3, 2)
"""Fields in and out, and the stride, which is also the level."""


def verify_icosahedral_layers(classes: Sequence[Any]) -> Verification:
    """Check each layer on each back end and device that can run here."""

    def errors(cls: Any, target: Target) -> dict[str, float]:
        return worst_of([_errors(cls, target, *case) for case in _CASES])

    precision = torch.backends.cudnn.conv.fp32_precision  # type: ignore[attr-defined]
    return verify_on_targets(classes, errors, precision)


def _errors(cls: Any, target: Target, ins: int, outs: int, stride: int) -> dict[str, float]:
    layer = cls(ins, outs, stride=stride, backend=target.backend)
    if layer.bias is not None:
        nn.init.normal_(layer.bias)
    layer.to(target.device, target.dtype)
    x = torch.randn(1, layer.in_type.size, COUNTS[stride]).to(layer.weight)
    elements = layer.in_type.elements[1::17]
    with torch.no_grad():
        y, moved = layer(x), layer(torch.cat([layer.in_type.transform(x, g) for g in elements]))
        expected = torch.cat([layer.out_type.transform(y, g) for g in elements])
    symmetry = relative_error(moved, expected)
    return {"symmetry": symmetry} | derivative_errors(layer, in_float64(layer), x)


def bench_icosahedral_layers(
    classes: Sequence[Any],
    fields: Sequence[int] | None,
    batch: int | None,
    level: int,
    device_name: str | None,
    dtype: str,
) -> Benchmark:
    """Time each layer at each width, with as many fields out as in."""
    device = chosen_device(device_name, dtype)
    batch = (2 if device.type == "cpu" else 32) if batch is None else batch
    if not 1 <= level <= MAX_LEVEL:
        raise KernelgenError(f"the level must be from 1 to {MAX_LEVEL}, got {level}.")
    cases = list(product(classes, fields or _FIELDS))
    for cls, width in cases:
        check_sizes(cls, width, batch, COUNTS[level])
    with torch.random.fork_rng(range(torch.cuda.device_count())):
        timings = [
            time_layer(cls(width, width).to(device, getattr(torch, dtype)), batch, level)
            for cls, width in with_progress(cases, "Timing")
        ]
    inputs = (
        f"batches of {batch} signals at level {level}\n"
        "Each layer runs in its slower memory layout, and conv2d on padded charts in its faster."
    )
    return Benchmark(hardware(device), dtype, batch, COUNTS[level], timings, inputs, "conv2d")


class AsImage(nn.Module):
    """A layer on [batch, channels, 1, vertices], for which torch names the memory layouts."""

    def __init__(self, layer: IcosahedralConv) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, x: Tensor) -> Tensor:
        """Apply the layer."""
        return self.layer.forward(x.squeeze(2))


def time_layer(layer: IcosahedralConv, batch: int, level: int, seconds: float = 1.0) -> Timing:
    """Time a layer in its slower memory layout, and its baseline in its faster one."""
    x = torch.randn(batch, layer.in_type.size, COUNTS[level]).to(layer.weight)
    charts = torch.randn(batch * CHARTS, x.shape[1], 2**level, 2 * 2**level).to(x)
    peers = [PaddedCharts(layer, level, layout) for layout in (False, True)]
    with torch.no_grad():
        error = relative_error(layer(x[:1]), in_float64(layer)(x[:1].cpu().double()))
    return Timing(
        type(layer).__name__,
        layer.in_type.size,
        layer.out_type.size,
        layer.explain(x).partition(":")[0],
        *time_in_both_layouts(AsImage(layer), x[:, :, None], peers, charts, seconds),
        error,
    )
