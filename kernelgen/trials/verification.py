"""Check generated layers on this machine, against the dense filter in float64 on the CPU."""

import os
from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ..progress import with_progress
from ..runtime.backends import obstacle_to
from ..runtime.layouts import in_layout
from .measuring import in_float64, padded_layer, random_input, relative_error
from .results import Check, Verification

_TOLERANCES = {torch.float64: 1e-12, torch.float32: 1e-5, torch.float16: 2e-3, torch.bfloat16: 2e-2}
_TF32_TOLERANCE = 2e-3


class Target(NamedTuple):
    """Where and how a layer runs."""

    device: str
    backend: str
    dtype: torch.dtype


class _Case(NamedTuple):
    in_fields: int
    out_fields: int
    sides: tuple[int, ...]
    stride: int
    channels_last: bool


_CASES = (_Case(3, 5, (7, 7, 7), 1, False), _Case(5, 2, (4, 6, 9), 2, True))
_MOST_ELEMENTS = 24


def verify_layers(classes: Sequence[Any]) -> Verification:
    """Check the layers of a grid, or of a group with no space."""

    def errors(cls: Any, target: Target) -> dict[str, float]:
        return worst_of([_errors(cls, target, case) for case in _CASES])

    precision = torch.backends.cudnn.conv.fp32_precision  # type: ignore[attr-defined]
    return verify_on_targets(classes, errors, precision)


def verify_on_targets(
    classes: Sequence[Any],
    errors: Callable[[Any, Target], dict[str, float]],
    fp32_precision: str,
) -> Verification:
    """Check each layer on each back end and device that can run here."""
    checks, skipped = [], []
    with torch.random.fork_rng(range(torch.cuda.device_count())), torch.enable_grad():
        torch.manual_seed(0)
        for cls, target in with_progress(list(product(classes, _targets())), "Verifying"):
            like = torch.empty(0, dtype=target.dtype, device=target.device)
            if why := obstacle_to(target.backend, like):
                skipped.append(why)
                continue
            is_tf32 = fp32_precision == "tf32" and target[1:] == ("triton", torch.float32)
            tolerance = _TF32_TOLERANCE if is_tf32 else _TOLERANCES[target.dtype]
            dtype = str(target.dtype).removeprefix("torch.")
            found = errors(cls, target)
            checks.append(
                Check(cls.__name__, target.device, target.backend, dtype, tolerance, found)
            )
    if not any(target.backend == "triton" for target in _targets()):
        skipped.append("Triton, since there is no GPU. TRITON_INTERPRET=1 runs it on the CPU.")
    return Verification(checks, list(dict.fromkeys(skipped)))


def _targets() -> Iterator[Target]:
    for backend, dtype in product(("torch", "numba"), (torch.float64, torch.float32)):
        yield Target("cpu", backend, dtype)
    if os.environ.get("TRITON_INTERPRET") == "1":  # the interpreter has no bfloat16 arithmetic
        yield from (Target("cpu", "triton", dtype) for dtype in (torch.float32, torch.float16))
    for index in range(torch.cuda.device_count()):
        yield Target(f"cuda:{index}", "torch", torch.float64)
        for dtype in (torch.float32, torch.bfloat16, torch.float16):
            yield Target(f"cuda:{index}", "triton", dtype)
    if torch.backends.mps.is_available():
        yield Target("mps", "torch", torch.float32)


def _worst(errors: list[float]) -> float:
    return float(torch.tensor(errors).max())  # unlike Python's max, torch's keeps a NaN


def worst_of(results: Sequence[dict[str, float]]) -> dict[str, float]:
    """Return the greatest error of each kind."""
    return {key: _worst([result[key] for result in results]) for key in results[0]}


def _errors(cls: Any, target: Target, case: _Case) -> dict[str, float]:
    layer = padded_layer(cls, *case[:2], case.stride, backend=target.backend)
    if layer.bias is not None:
        torch.nn.init.normal_(layer.bias)
    layer.to(target.device, target.dtype)
    x = in_layout(random_input(layer, 2, case.sides), case.channels_last)
    count = len(layer.in_type.elements)
    # Each further random element fails to leave a subgroup with a chance of at most a half.
    elements = torch.randperm(count)[:_MOST_ELEMENTS].tolist()
    with torch.no_grad():
        y = layer(x)
        moved = [layer(layer.in_type.transform(x, g)).flatten() for g in elements]
        expected = [layer.out_type.transform(y, g).flatten() for g in elements]
    symmetry = relative_error(torch.cat(moved), torch.cat(expected))
    return {"symmetry": symmetry} | derivative_errors(layer, in_float64(layer), x)


def derivative_errors(layer: nn.Module, exact: nn.Module, x: Tensor) -> dict[str, float]:
    """Compare two layers' outputs, gradients and second derivatives, in random directions."""
    weight = next(layer.parameters())
    directions = torch.randn_like(layer(x)), torch.randn_like(x), torch.randn_like(weight) / 16
    found, wanted = _derivatives(layer, x, directions), _derivatives(exact, x, directions)
    return {name: _worst([*map(relative_error, found[name], wanted[name])]) for name in found}


def _derivatives(
    layer: nn.Module, x: Tensor, directions: Sequence[Tensor]
) -> dict[str, Sequence[Tensor]]:
    weight, *bias = layer.parameters()
    x, d_y, d_x, d_weight = (t.detach().to(weight).requires_grad_() for t in (x, *directions))
    y = layer(x)
    first = torch.autograd.grad(y, [x, weight, *bias], d_y, create_graph=True)
    second = torch.autograd.grad(first[:2], [d_y, x, weight], [d_x, d_weight])
    return {"output": [y], "gradients": first, "second order": second}
