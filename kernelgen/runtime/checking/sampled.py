"""The symmetries of steerable layers that the grid lacks.

Turning an image by 45 degrees needs interpolation, whose error would hide a fault. So the pixels
stay, the channels turn, and so does every filter. A correct model then follows exactly.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from math import cos, sin
from typing import Any

import torch
from torch import Tensor, nn

from .tracing import is_typed


def is_steerable(kind: Any) -> bool:
    """Tell whether a type has more symmetries than its `.elements`."""
    return hasattr(kind.feature, "members")


def candidates(kind: Any) -> list[Tensor]:
    """List a finite group. Of a continuous one, give a turn that generates a dense subgroup."""
    if kind.feature.members:
        return list(torch.tensor(kind.feature.members, dtype=torch.float64, device="cpu"))
    turn = torch.eye(len(kind.axes), dtype=torch.float64, device="cpu")
    turn[:2, :2] = turn.new_tensor([[cos(1), -sin(1)], [sin(1), cos(1)]])
    return [turn]


def has(kind: Any, matrix: Tensor) -> bool:
    """Tell whether a type's whole group has an element."""
    try:
        kind.representation(matrix)
    except ValueError:
        return False
    return True


def turned(kind: Any, x: Tensor, matrix: Tensor) -> Tensor:
    """Mix the channels of each field, and leave the pixels where they are."""
    kind.check(x, "transform", batched=False)
    axis = x.dim() - len(kind.axes) - 1
    fields = x.reshape(*x.shape[:axis], kind.fields, kind.feature.dimension, -1)
    mixed: Tensor = kind.representation(matrix).to(x) @ fields
    return mixed.reshape(x.shape)


@contextmanager
def turned_filters(model: nn.Module, matrix: Tensor) -> Iterator[None]:
    """Replace each steerable filter K(x) by K(g x), which is rho_out(g) K(x) rho_in(g)^-1."""
    modules: list[Any] = [m for m in model.modules() if is_typed(m) and hasattr(m, "plan")]
    layers = [layer for layer in modules if has(layer.in_type, matrix)]
    for layer in layers:
        layer.forward = partial(_conjugated, layer, layer.forward, matrix)
    try:
        yield
    finally:
        for layer in layers:
            layer.forward = layer.forward.args[1]


def _conjugated(
    layer: Any, forward: Callable[..., Tensor], matrix: Tensor, x: Tensor, *args: Any, **kwargs: Any
) -> Tensor:
    y = forward(turned(layer.in_type, x, matrix.T), *args, **kwargs)
    return turned(layer.out_type, y, matrix)
