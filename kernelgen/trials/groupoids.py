"""`verify` and `bench` for a written groupoid. Its spec has no data, so structures are random."""

from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import torch
from torch import Tensor, nn

from ..errors import KernelgenError
from ..progress import with_progress
from .benchmark import MOST_VALUES, chosen_device
from .measuring import Step, hardware, in_float64, race, relative_error
from .plain_groupoid import PlainLayer
from .results import Benchmark, Timing, Verification
from .verification import Target, derivative_errors, verify_on_targets

_CHANNELS = (64, 256)
_NODES = 2048
_DEGREE = 4

Tensors = dict[str, Tensor]


def random_structure(package: ModuleType, cls: Any, nodes: int, device: Any) -> Any:
    """Return as many nodes of each class, and a few edges of each class for each, in any frames."""
    classes, edges = cls.plan.classes, nodes * _DEGREE
    orders = {node.name: len(node.elements) for node in classes.nodes}
    return package.prepare(
        dict.fromkeys(orders, nodes),
        {c.name: torch.randint(nodes, (2, edges)) for c in classes.edges},
        {c.name: torch.randint(orders[c.source], (edges,)) for c in classes.edges},
        {c.name: torch.randint(orders[c.target], (edges,)) for c in classes.edges},
        device=device,
    )


def _noise(layer: Any, *shape: int) -> Tensors:
    types = layer.in_types
    return {name: torch.randn(*shape, kind.size).to(layer.weight) for name, kind in types.items()}


def _joined(x: Tensors) -> Tensor:
    return torch.cat(list(x.values()), -1)


class _Joined(nn.Module):
    """A layer on one tensor, in which the classes' channels lie side by side."""

    def __init__(self, layer: Any, structure: Any) -> None:
        super().__init__()
        self.layer, self.structure = layer, structure.to(layer.weight.device)

    def forward(self, x: Tensor) -> Tensor:
        types = self.layer.in_types
        parts = x.split([kind.size for kind in types.values()], -1)
        return _joined(self.layer(dict(zip(types, parts, strict=True)), self.structure))


def verify_groupoid_layers(package: ModuleType, classes: Sequence[Any]) -> Verification:
    """Check each layer on each back end and device that can run here."""

    def errors(cls: Any, target: Target) -> dict[str, float]:
        layer, nodes = cls(3, 2, backend=target.backend), 5
        if layer.bias is not None:
            nn.init.normal_(layer.bias)
        layer.to(target.device, target.dtype)
        structure, x = random_structure(package, cls, nodes, target.device), _noise(layer, nodes)
        frames = {n.name: torch.randint(len(n.elements), (nodes,)) for n in cls.plan.classes.nodes}
        with torch.no_grad():
            moved = layer(layer.in_types.transform(x, frames), structure.transform(frames))
            expected = layer.out_types.transform(layer(x, structure), frames)
        ours, exact = _Joined(layer, structure), _Joined(in_float64(layer), structure)
        symmetry = relative_error(_joined(moved), _joined(expected))
        return {"symmetry": symmetry} | derivative_errors(ours, exact, _joined(x))

    precision = torch.backends.cudnn.conv.fp32_precision  # type: ignore[attr-defined]
    return verify_on_targets(classes, errors, precision)


def bench_groupoid_layers(
    package: ModuleType,
    classes: Sequence[Any],
    fields: Sequence[int] | None,
    batch: int | None,
    size: int | None,
    device_name: str | None,
    dtype: str,
) -> Benchmark:
    """Time each layer at each width, on a batch of structures with `size` nodes of each class."""
    device = chosen_device(device_name, dtype)
    batch = (1 if device.type == "cpu" else 32) if batch is None else batch
    size = _NODES if size is None else size
    cases = []
    for cls in classes:
        widest = max(end.dimension for end in (*cls.plan.source, *cls.plan.target) if end)
        for width in fields or sorted({max(count // widest, 1) for count in _CHANNELS}):
            if min(width, batch, size) < 1:
                raise KernelgenError(
                    f"fields, batch and size must be positive, got {width}, {batch} and {size}."
                )
            rows = max(batch * size * _DEGREE, width * widest) * len(cls.plan.terms)
            if rows * width * widest > MOST_VALUES:
                raise KernelgenError(
                    f"{cls.__name__} at {width} fields needs over 2^31 values, which is the limit."
                )
            cases.append((cls, width))
    timings = []
    with torch.random.fork_rng(range(torch.cuda.device_count())):
        torch.manual_seed(0)
        parts = [random_structure(package, classes[0], size, "cpu") for _ in range(batch)]
        structure = package.batch(parts).to(device)
        for cls, width in with_progress(cases, "Timing"):
            layer = cls(width, width).to(device, getattr(torch, dtype))
            timings.append(time_layer(layer, _noise(layer, batch * size), structure))
    inputs = (
        f"{batch * size} nodes of each class, and {_DEGREE} random edges of each class for each\n"
        "Plain torch gathers and turns each edge's row, and has one dense product for each class."
    )
    return Benchmark(hardware(device), dtype, batch, size, timings, inputs, "plain torch")


def time_layer(layer: Any, x: Tensors, structure: Any, seconds: float = 1.0) -> Timing:
    """Time a layer against the plain way to compute it."""
    x = {name: rows.requires_grad_() for name, rows in x.items()}
    plain = PlainLayer(layer, structure)
    with torch.no_grad():
        y = layer(x, structure)
        exact = in_float64(layer)({n: v.cpu().double() for n, v in x.items()}, structure.to("cpu"))
    gradients = [torch.randn_like(rows) for rows in y.values()]

    def training(module: nn.Module) -> Step:
        inputs = [*x.values(), *module.parameters()]
        return lambda: torch.autograd.grad(
            [*module(x, structure).values()], inputs, gradients, allow_unused=True
        )

    def inference(module: nn.Module) -> Step:
        return torch.no_grad()(lambda: module(x, structure))

    def compare(make: Callable[[nn.Module], Step]) -> tuple[float, float]:
        times = race({"ours": make(layer), "plain": make(plain)}, layer.weight.device, seconds)
        return times["ours"], times["plain"]

    backends = {line.split(": ")[1] for line in layer.explain(x, structure).splitlines()}
    return Timing(
        type(layer).__name__,
        max(kind.size for kind in layer.in_types.values()),
        max(kind.size for kind in layer.out_types.values()),
        ", ".join(sorted(backends)),
        *compare(training),
        *compare(inference),
        relative_error(_joined(y), _joined(exact)),
    )
