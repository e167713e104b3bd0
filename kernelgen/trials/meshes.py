"""`verify` and `bench` for meshes. A spec has no mesh, so these use spheres."""

from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import torch
from torch import Tensor, nn

from ..errors import KernelgenError
from ..progress import with_progress
from ..runtime.mesh.fields import orthogonal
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
from .plain_mesh import PlainLayer, icosphere
from .results import Benchmark, Timing, Verification
from .verification import Target, derivative_errors, verify_on_targets, worst_of

_FIELDS = (16, 64)
_MOST_LEVELS = 10


class _OnMesh(nn.Module):
    def __init__(self, layer: Any, mesh: Any) -> None:
        super().__init__()
        self.layer, self.mesh = layer, mesh

    def forward(self, x: Tensor) -> Any:
        return self.layer(x, self.mesh)


class _OnFaces(_OnMesh):
    """Takes the positions as three more channels, so that derivatives reach them too."""

    def forward(self, x: Tensor) -> Any:
        return self.layer(x[:, 3:], self.mesh.with_vertices(x[:, :3]))


def verify_mesh_layers(package: ModuleType, classes: Sequence[Any]) -> Verification:
    """Check each layer on each back end and device that can run here."""

    def errors(cls: Any, target: Target) -> dict[str, float]:
        layer, (vertices, faces) = cls(3, 2, backend=target.backend), icosphere(0)
        if layer.bias is not None:
            nn.init.normal_(layer.bias)
        like = layer.to(target.device, target.dtype).weight
        vertices = (vertices + torch.randn_like(vertices) / 16).to(like)
        mesh = package.prepare(vertices, faces[1:])
        x, angles = torch.randn(12, layer.in_type.size).to(like), 7 * torch.rand(12).double()
        mirrored = (torch.rand(12) < 0.5) & layer.in_type.has_mirrors
        turns = orthogonal(angles.cos(), angles.sin(), mirrored)
        with torch.no_grad():
            moved = layer(layer.in_type.transform(x, turns), mesh.transform(turns))
            symmetry = relative_error(moved, layer.out_type.transform(layer(x, mesh), turns))
        exact, wide = in_float64(layer), mesh.to("cpu", torch.float64)
        ways = (_OnMesh, x), (_OnFaces, torch.cat([vertices, x], 1))
        found = [derivative_errors(way(layer, mesh), way(exact, wide), rows) for way, rows in ways]
        return {"symmetry": symmetry} | worst_of(found)

    return verify_on_targets(classes, errors, torch.backends.cuda.matmul.fp32_precision)


def bench_mesh_layers(
    package: ModuleType,
    classes: Sequence[Any],
    fields: Sequence[int] | None,
    batch: int | None,
    level: int,
    device_name: str | None,
    dtype: str,
) -> Benchmark:
    """Time each layer at each width, on a batch of spheres of one level."""
    device = chosen_device(device_name, dtype)
    batch = (1 if device.type == "cpu" else 32) if batch is None else batch
    cases = [(cls, width) for cls in classes for width in fields or _FIELDS]
    if not 0 <= level <= _MOST_LEVELS:
        raise KernelgenError(f"the level must be from 0 to {_MOST_LEVELS}, got {level}.")
    for cls, width in cases:
        if min(width, batch) < 1:
            raise KernelgenError(f"fields and batch must be positive, got {width} and {batch}.")
        widest = max(side.dimension for side in cls.plan.kernel.sides)
        if widest * max(width, widest) * max(batch * 60 * 4**level, widest * width) > MOST_VALUES:
            raise KernelgenError(
                f"{cls.__name__} at {width} fields needs over 2^31 values, which is the limit."
            )
    like, timings = torch.empty(0, device=device, dtype=getattr(torch, dtype)), []
    mesh = package.batch([package.prepare(*icosphere(level)).to(like)] * batch)
    with torch.random.fork_rng(range(torch.cuda.device_count())):
        torch.manual_seed(0)
        for cls, width in with_progress(cases, "Timing"):
            timings.append(time_layer(cls(width, width).to(like), mesh))
    inputs = (
        f"{batch} x {len(mesh.vertices) // batch} vertices of a sphere\n"
        "Plain torch gathers, rotates, multiplies, rotates back and sums, in its faster form."
    )
    return Benchmark(hardware(device), dtype, batch, level, timings, inputs, "plain torch")


def time_layer(layer: Any, mesh: Any, seconds: float = 1.0) -> Timing:
    """Time a layer against the faster of two plain ways to compute it."""
    x = torch.randn(len(mesh.vertices), layer.in_type.size).to(layer.weight)
    rows = x.unflatten(1, (layer.in_fields, -1)).mT.contiguous()
    modules: dict[str, tuple[nn.Module, Tensor]] = {"ours": (_OnMesh(layer, mesh), x)}
    modules |= {way: (PlainLayer(layer, mesh, way), rows) for way in ("matrices", "pairs")}
    with torch.no_grad():
        exact = in_float64(layer)(x.cpu().double(), mesh.to("cpu", torch.float64))
        error = relative_error(layer(x, mesh), exact)

    def compare(make: Callable[[nn.Module, Tensor, bool], Step]) -> tuple[float, float]:
        times = race({key: make(*case, False) for key, case in modules.items()}, x.device, seconds)
        return times.pop("ours"), min(times.values())

    return Timing(
        type(layer).__name__,
        layer.in_type.size,
        layer.out_type.size,
        layer.explain(x).split(":")[0],
        *compare(training_step),
        *compare(inference_step),
        error,
    )
