"""Convolutions, linear layers and batch norms as torch's own modules."""

from collections import OrderedDict
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, fx, nn

from ..sampling import centred, on_both_sides
from ..transposed import spare_pixels
from ..windows import Sizes
from .sizes import last_sizes, new_graph, require

_PADS = {
    "zeros": "ZeroPad",
    "reflect": "ReflectionPad",
    "replicate": "ReplicationPad",
    "circular": "CircularPad",
}


class Sampling(NamedTuple):
    """All that a plain convolution has to know about the sizes that it is called with.

    `leftovers` are the input's sizes modulo the stride, or a transposed layer's spare pixels.
    """

    leftovers: Sizes
    takes_output_size: bool = False
    is_one_number: bool = False


def sampling_of(layer: Any, x: Tensor, output_size: int | Sequence[int] | None = None) -> Sampling:
    """Describe one call of a convolution."""
    size = x.shape[-len(layer.stride) :]
    if not layer.transposed:
        return Sampling(tuple(n % p for n, p in zip(size, _periods(layer), strict=True)))
    wanted = layer(x, output_size).shape[-len(size) :]  # which a hook may have chosen
    if layer.padding_mode == "circular":
        spare = tuple(stride - 1 for stride in layer.stride)
    else:
        spare = spare_pixels(size, layer._window, wanted, layer._through_centre, "")
    return Sampling(spare, output_size is not None, not isinstance(output_size, Sequence))


def plain_convolution(layer: Any, sampling: Sampling, path: str) -> nn.Module:
    """Return a convolution, with the pads, masks and checks of sizes that it needs."""
    steps = (_transposed if layer.transposed else _forward)(layer, sampling.leftovers)
    present = OrderedDict((name, step) for name, step in steps.items() if step is not None)
    body = nn.Sequential(present) if len(present) > 1 else present["conv"]
    is_strided = max(_periods(layer)) > 1 and not layer.transposed
    if not (is_strided or layer._through_centre or sampling.takes_output_size):
        return body

    graph, x, output_size = new_graph(sampling.takes_output_size)
    axes = range(-len(layer.stride), 0)
    wanted = last_sizes(output_size, sampling.is_one_number, len(axes))
    for axis, period, leftover in zip(axes, _periods(layer), sampling.leftovers, strict=True):
        if is_strided and period > 1:
            rule = f"sizes that leave {leftover} when divided by {period}"
            require(x.shape[axis] % period == leftover, path, rule)
    if layer._through_centre:
        require((x.shape[-1] == x.shape[-2]) & (x.shape[-1] % 2 == 1), path, "odd squares")
    y = x.tracer.create_proxy("call_module", "steps", (layer.in_type.masked(x),), {})
    for axis, size in zip(axes, wanted, strict=False):
        require(size == y.shape[axis], path, "an output_size that adds as much as the example's")
    graph.output(layer.out_type.masked(y).node)
    return fx.GraphModule({"steps": body}, graph)


def _periods(layer: Any) -> list[int]:
    return [stride * (1 + layer._through_centre) for stride in layer.stride]


def _forward(layer: Any, leftovers: Sizes) -> dict[str, nn.Module | None]:
    """Pad, trim what the samples leave over, average between two pixels, and convolve."""
    window, mode = layer._window, layer.padding_mode
    ample = 2 * max(layer.dilation) * max(window.stencil) + 2 * max(layer.padding)
    size = [left + ample * period for left, period in zip(leftovers, _periods(layer), strict=True)]
    x = torch.empty(1, 1, *size, device="meta")
    x, window = centred(x, window, mode, "", layer._through_centre)
    outer = [0 if mode == "zeros" else pixels for pixels in layer.padding]
    zeros = [
        padding + (kept - length) // 2 - added
        for padding, kept, length, added in zip(
            window.padding, x.shape[2:], size, outer, strict=True
        )
    ]
    inner = [max(pixels, 0) * (max(window.box) == 1) for pixels in zeros]
    return {
        "pad": _pad(mode, outer),
        "centre": _pad("zeros", [a - b for a, b in zip(zeros, inner, strict=True)]),
        "average": _average(window.box),
        "conv": _convolution("Conv", layer, inner),
    }


def _transposed(layer: Any, spare: Sizes) -> dict[str, nn.Module | None]:
    """Add samples until they cover the whole output, convolve with a crop, and average."""
    is_circular = layer.padding_mode == "circular"
    samples, crops = [], []
    for pixels, padding, stride in zip(spare, layer.padding, layer.stride, strict=True):
        lacking = (pixels + 1) // 2 - padding
        samples.append(-(-max(lacking, padding * is_circular, 0) // stride))
        crops.append(samples[-1] * stride - lacking)
    return {
        "pad": _pad(layer.padding_mode, samples),
        "conv": _convolution("ConvTranspose", layer, crops),
        "average": _average([1 + pixels % 2 for pixels in spare]),
    }


def _module(kind: str, axes: int, *arguments: Any, **settings: Any) -> nn.Module:
    module: nn.Module = getattr(nn, f"{kind}{axes}d")(*arguments, **settings)
    return module


def _pad(mode: str, pixels: Sequence[int]) -> nn.Module | None:
    return _module(_PADS[mode], len(pixels), tuple(on_both_sides(pixels))) if any(pixels) else None


def _average(box: Sequence[int]) -> nn.Module | None:
    return _module("AvgPool", len(box), tuple(box), stride=1) if max(box) > 1 else None


def _convolution(kind: str, layer: Any, padding: Sequence[int]) -> nn.Module:
    shape = layer.in_type.size, layer.out_type.size, layer.plan.stencil
    settings = {name: getattr(layer, name) for name in ("stride", "dilation", "groups")}
    conv = _module(kind, len(padding), *shape, padding=tuple(padding), device="meta", **settings)
    return _with_parameters(conv, layer.dense_weight(), layer.dense_bias())


def plain_linear(layer: Any) -> nn.Module:
    """Return the `nn.Linear` of a layer with no space."""
    linear = nn.Linear(layer.in_type.size, layer.out_type.size, device="meta")
    return _with_parameters(linear, layer.dense_weight(), layer.dense_bias())


def plain_norm(norm: Any) -> nn.Module:
    """Return torch's batch norm, with each summand's statistics repeated for its channels."""
    invariants, summands = norm._tables.invariants, norm._tables.summands
    variance = summands(norm.running_var).flatten().to(norm.running_var)

    def per_channel(values: Tensor | None, expand: Any, default: float) -> Tensor:
        if values is None:
            return torch.full_like(variance, default)
        expanded: Tensor = expand(values).flatten().to(variance)
        return expanded

    plain = _module("BatchNorm", max(len(norm.in_type.axes), 1), len(variance), norm.eps)
    plain.to(variance).running_var = variance
    plain.running_mean = per_channel(norm.running_mean, invariants, 0)
    weight, bias = per_channel(norm.weight, summands, 1), per_channel(norm.bias, invariants, 0)
    return _with_parameters(plain, weight, bias)


def _with_parameters(module: nn.Module, weight: Tensor, bias: Tensor | None) -> nn.Module:
    for name, value in (("weight", weight), ("bias", bias)):
        copied = value if value is None else nn.Parameter(value.detach().clone().contiguous())
        module.register_parameter(name, copied)
    return module
