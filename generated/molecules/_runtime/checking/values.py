"""Nested inputs and outputs, and float64 copies of them and of the model."""

import copy
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from operator import is_
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

_DISTURBANCE = 0.2


def mapped(function: Callable[[Any], Any], value: Any) -> Any:
    """Rebuild tuples, lists, dicts, dataclasses and PyG's Data, with a function of each leaf."""
    if isinstance(value, tuple | list):
        parts = [mapped(function, part) for part in value]
        if isinstance(value, tuple) and all(map(is_, parts, value)):
            return value  # a subclass, such as e3nn's Irreps, may not be built from its parts
        return getattr(value, "_make", type(value))(parts)
    if isinstance(value, dict) or (hasattr(value, "stores") and hasattr(value, "edge_index")):
        rebuilt = copy.copy(value)
        for key, part in list(value.items()):
            rebuilt[key] = mapped(function, part)
        return rebuilt
    if hasattr(type(value), "__dataclass_fields__") and hasattr(value, "__dict__"):
        rebuilt = copy.copy(value)
        vars(rebuilt).update(mapped(function, vars(value)))
        return rebuilt
    return function(value)


def leaves(value: Any) -> list[Any]:
    """List what `mapped` visits."""
    found: list[Any] = []

    def visit(leaf: Any) -> Any:
        found.append(leaf)
        return leaf

    mapped(visit, value)
    return found


def tensors(value: Any) -> list[Tensor]:
    """List the tensors in a nested value."""
    return [leaf for leaf in leaves(value) if isinstance(leaf, Tensor)]


def widened(value: Any) -> Any:
    """Return a tensor of floats, or a dtype of floats, as float64."""
    if isinstance(value, torch.dtype) and value.is_floating_point:
        return torch.float64
    if isinstance(value, Tensor) and value.is_floating_point() and value.dtype != torch.float64:
        return (value.cpu() if value.is_mps else value).double()
    return value


def varied(value: Any) -> Any:
    """Mix noise into floats, within their range. A symmetric input would hide every fault."""
    if not (isinstance(value, Tensor) and value.is_floating_point() and value.numel()):
        return value
    low, high = value.aminmax()
    return (value + low + torch.rand_like(value) * (high - low if high > low else 1)) / 2


def torch_copy(model: nn.Module) -> nn.Module:
    """Copy a model to the torch back end, which needs no compiling."""
    model = getattr(model, "_orig_mod", model)
    uncopyable: dict[int, Any] = {}
    for module in model.modules():
        for value in leaves(vars(module)):
            if isinstance(value, ModuleType):
                uncopyable[id(value)] = value
            elif isinstance(value, Tensor) and not value.is_leaf:
                uncopyable[id(value)] = value.detach().clone()
    twin = copy.deepcopy(model, uncopyable)
    for module in twin.modules():
        if hasattr(module, "in_type") and hasattr(module, "backend"):
            vars(module)["backend"] = "torch"
    return twin


def working_copy(model: nn.Module) -> nn.Module:
    """Copy a model to float64 and to the torch back end."""
    twin = torch_copy(model)
    return (twin.cpu() if any(p.is_mps for p in twin.parameters()) else twin).double()


@torch.no_grad()
def disturb(model: nn.Module) -> None:
    """Move whatever training would move, since initial values are often symmetric."""
    statistics = [b for name, b in model.named_buffers() if "running_" in name]
    for value in [*(p for p in model.parameters() if p.requires_grad), *statistics]:
        if value.is_floating_point() and not nn.parameter.is_lazy(value):
            noise = _DISTURBANCE * torch.randn_like(value)
            value.copy_(torch.where(value == 0, noise.abs() / 2, value * noise.exp()))
            value.detach_()


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Draw the same random numbers each time, and give the generators back as they were."""
    states = random.getstate(), np.random.get_state()
    devices = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
    with torch.random.fork_rng(devices, device_type="cuda"):
        torch.default_generator.manual_seed(seed)
        for device in devices:
            torch.cuda.default_generators[device].manual_seed(seed)
        random.seed(seed)
        np.random.seed(seed)
        try:
            yield
        finally:
            random.setstate(states[0])
            np.random.set_state(states[1])
