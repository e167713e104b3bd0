"""`to_plain`."""

from collections import defaultdict
from typing import Any

import torch
from torch import nn

from ..checking.tracing import is_runtime
from ..checking.values import mapped, seeded, tensors, torch_copy
from .layers import plain_convolution, plain_linear, plain_norm, sampling_of
from .sizes import unreached
from .traces import traced

Call = tuple[tuple[Any, ...], dict[str, Any]]


def to_plain(model: nn.Module, *args: Any, **kwargs: Any) -> nn.Module:
    """Return a copy in eval mode whose generated layers and helpers are all torch's own.

    The arguments are an example of the model's. The copy takes any batch size, and the image sizes
    that its strides sample as they do the example's. At other sizes it raises.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"to_plain expects an nn.Module, got {type(model).__name__}")
    if not (args or kwargs):
        raise TypeError("to_plain needs an example of the model's input: to_plain(model, x)")
    holder = nn.ModuleDict({"model": torch_copy(model)}).eval()
    ours = _generated(holder)
    with torch.no_grad():
        calls: dict[nn.Module, list[Call]] = defaultdict(list)
        hooks = [
            module.register_forward_pre_hook(
                lambda module, *call: calls[module].append(call), prepend=True, with_kwargs=True
            )
            for module in set(ours.values())
        ]
        expected = _run(holder, args, kwargs)
        for hook in hooks:
            hook.remove()
        made: dict[nn.Module, nn.Module] = {}
        for path, module in ours.items():
            if module not in made:
                made[module] = _plain(module, calls[module], path)
            holder.set_submodule(path, made[module])
        _compare(_run(holder.eval(), args, kwargs), expected)
    return holder["model"]


def _generated(holder: nn.Module) -> dict[str, nn.Module]:
    """Find the outermost modules of any generated package, under each of their names."""
    found: dict[str, nn.Module] = {}
    for path, module in holder.named_modules(remove_duplicate=False):
        homes = [cls.__module__ for cls in type(module).__mro__ if is_runtime(cls.__module__)]
        for domain in ("graph", "groupoid"):
            if any(f"runtime.{domain}." in home for home in homes):
                raise TypeError(
                    f"{path} is a {domain} layer, which has no plain form: its products depend on "
                    "each input's edges. Copy the generated package to where the model runs."
                )
        if homes and not any(path.startswith(f"{outer}.") for outer in found):
            found[path] = module
    return found


def _run(holder: nn.ModuleDict, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Run on copies, since a model may work in place."""
    args, kwargs = mapped(lambda v: v.clone() if torch.is_tensor(v) else v, (args, kwargs))
    with seeded(0):
        return holder["model"](*args, **kwargs)


def _plain(module: Any, calls: list[Call], path: str) -> nn.Module:
    forward = type(module).forward
    kind = forward.__qualname__.removesuffix(".forward") if is_runtime(forward.__module__) else ""
    if kind == "GroupLinear":
        return plain_linear(module)
    if kind == "FieldDropout":
        return nn.Identity()
    if kind == "BatchNorm" and _is_ordinary_norm(module, calls):
        return plain_norm(module)
    if not calls:
        return unreached(path)
    (args, kwargs), *others = calls
    if kind == "GridConv":
        plain = plain_convolution(module, sampling_of(module, *args, **kwargs), path)
    else:
        plain = traced(module, path, *args, **kwargs)
    try:
        for args, kwargs in others:
            plain(*args, **kwargs)
    except (AssertionError, RuntimeError, TypeError) as error:
        raise ValueError(
            f"{path} is called several times, at sizes that it samples differently, which one "
            "plain module cannot do. Give each call a copy of it."
        ) from error
    return plain


def _is_ordinary_norm(norm: Any, calls: list[Call]) -> bool:
    """Tell whether torch's norm can stand in: it has no mask, and its channels come second."""
    parts = norm._tables.parts
    is_second = all(x.dim() == parts.axes + 2 for x in tensors(calls))
    return norm.running_var is not None and is_second and not parts.is_masked


def _compare(found: Any, expected: Any) -> None:
    for ours, theirs in zip(tensors(found), tensors(expected), strict=True):
        if theirs.is_floating_point() and theirs.numel():
            # Far above rounding, which a GPU's TF32 and a deep model both raise.
            tolerance = max(torch.finfo(theirs.dtype).eps ** 0.5, 1e-2 * theirs.is_cuda)
            allowed = tolerance * theirs.abs().max()
            if ours.shape != theirs.shape or (ours - theirs).abs().max() > allowed:
                raise ValueError(
                    "the plain copy gives another output than the model. A hook on a generated "
                    "layer is not copied: move what it does into a module of its own."
                )
