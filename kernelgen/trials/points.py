"""`verify` and `bench` for points. The spec has no data, so clouds are random."""

from collections.abc import Callable, Sequence
from math import prod
from types import ModuleType
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..errors import KernelgenError
from ..progress import with_progress
from .benchmark import MOST_VALUES, chosen_device
from .measuring import (
    Step,
    hardware,
    in_float64,
    inference_step,
    race,
    relative_error,
    training_step,
)
from .plain_points import PlainLayer
from .results import Benchmark, Timing, Verification
from .verification import Target, derivative_errors, verify_on_targets, worst_of

_FIELDS = (16, 64)
_NODES = 256
_DEGREE = 16
_RADIAL_FEATURES = 16


class _Cloud(nn.Module):
    """A layer on fixed edges. Its input is x, the vectors and the radial features, end to end."""

    def __init__(self, layer: Any, edge_index: Tensor, shapes: Sequence[Sequence[int]]) -> None:
        super().__init__()
        self.layer, self.shapes = layer, shapes
        self.edge_index = edge_index.to(layer.weight.device)

    def operands(self, joined: Tensor) -> list[Tensor]:
        parts = joined.split([prod(shape) for shape in self.shapes])
        return [part.view(shape) for part, shape in zip(parts, self.shapes, strict=True)]

    def forward(self, joined: Tensor) -> Any:
        x, vectors, radial = self.operands(joined)
        return self.layer(x, self.edge_index, vectors, radial)

    def of(self, layer: nn.Module) -> "_Cloud":
        return _Cloud(layer, self.edge_index, self.shapes)


def _random_cloud(layer: Any, batch: int, nodes: int, degree: int) -> tuple[_Cloud, Tensor]:
    targets = torch.arange(batch * nodes).repeat_interleave(degree)
    sources = targets - targets % nodes + torch.randint(nodes, targets.shape)
    edges = len(targets)
    operands = [
        torch.randn(batch * nodes, layer.in_type.size),
        F.normalize(torch.randn(edges, layer.plan.space.axes)) * (1 + torch.rand(edges, 1)),
        torch.randn(edges, layer.radial_features),
    ]
    cloud = _Cloud(layer, torch.stack([sources, targets]), [x.shape for x in operands])
    return cloud, torch.cat([x.flatten() for x in operands]).to(layer.weight)


def verify_point_layers(classes: Sequence[Any]) -> Verification:
    """Check each layer on each back end and device that can run here, in both kinds of mixing."""

    def errors(cls: Any, target: Target) -> dict[str, float]:
        layers = (cls(3, 2, 4, mixing=m, backend=target.backend) for m in ("nodes", "full"))
        return worst_of([_errors(layer.to(target.device, target.dtype)) for layer in layers])

    return verify_on_targets(classes, errors, torch.backends.cuda.matmul.fp32_precision)


def _errors(layer: Any) -> dict[str, float]:
    cloud, joined = _random_cloud(layer, 1, 5, 3)
    x, vectors, radial = cloud.operands(joined)
    vectors[0] = 0
    with torch.no_grad():
        y, elements = cloud(joined), layer.in_type.elements
        moved = [
            layer(layer.in_type.transform(x, g), cloud.edge_index, vectors @ g.T.to(x), radial)
            for g in elements
        ]
        expected = [layer.out_type.transform(y, g) for g in elements]
    symmetry = relative_error(torch.cat(moved), torch.cat(expected))
    return {"symmetry": symmetry} | derivative_errors(cloud, cloud.of(in_float64(layer)), joined)


def bench_point_layers(
    package: ModuleType,
    classes: Sequence[Any],
    fields: Sequence[int] | None,
    batch: int | None,
    size: int | None,
    device_name: str | None,
    dtype: str,
) -> Benchmark:
    """Time each layer at each width, on a batch of clouds of `size` points."""
    device = chosen_device(device_name, dtype)
    batch = (1 if device.type == "cpu" else 32) if batch is None else batch
    size = _NODES if size is None else size
    cases = [(cls, width) for cls in classes for width in fields or _FIELDS]
    for cls, width in cases:
        if min(width, batch, size) < 1:
            raise KernelgenError(
                f"fields, batch and size must be positive, got {width}, {batch} and {size}."
            )
        if max(batch * size * _DEGREE, width) * width * len(cls.plan.kernel.terms) > MOST_VALUES:
            raise KernelgenError(
                f"{cls.__name__} at {width} fields needs over 2^31 values, which is the limit."
            )
    timings = []
    with torch.random.fork_rng(range(torch.cuda.device_count())):
        torch.manual_seed(0)
        for cls, width in with_progress(cases, "Timing"):
            layer = cls(width, width, _RADIAL_FEATURES).to(device, getattr(torch, dtype))
            timings.append(_timing(package, *_random_cloud(layer, batch, size, _DEGREE)))
    inputs = (
        f"{batch * size} points with {_DEGREE} edges each, and {_RADIAL_FEATURES} radial features\n"
        "Plain torch gathers each edge's source, and multiplies by dense basis kernels of the edge."
    )
    return Benchmark(hardware(device), dtype, batch, size, timings, inputs, "plain torch")


def _timing(package: ModuleType, cloud: _Cloud, joined: Tensor) -> Timing:
    layer, plain = cloud.layer, cloud.of(PlainLayer(package, cloud.layer))

    def compare(make: Callable[[nn.Module, Tensor, bool], Step]) -> tuple[float, float]:
        steps = {"ours": make(cloud, joined, False), "plain": make(plain, joined, False)}
        times = race(steps, joined.device)
        return times["ours"], times["plain"]

    with torch.no_grad():
        exact = cloud.of(PlainLayer(package, in_float64(layer)))(joined.cpu().double())
        error = relative_error(cloud(joined), exact)
    return Timing(
        type(layer).__name__,
        layer.in_type.size,
        layer.out_type.size,
        layer.explain(joined).partition(":")[0],
        *compare(training_step),
        *compare(inference_step),
        error,
    )
