"""Autograd for multilinear forms.

A form is linear in each of its operands. Its derivative by one of them, the *hole*, does not
involve that one. The gradients of such a derivative are again derivatives of the form, with the
incoming gradient in the hole. So one function per operand gives gradients of every order.
"""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, ParamSpec, Protocol, TypeVar, cast

import torch
from torch import Tensor

from .backends import is_transformed
from .modules import in_dtype

Operands = Sequence[Any]
"""Tensors, with None in the hole and for an operand that the form goes without."""

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class Form(Protocol):
    """Computes outside autograd. It may offer `derivatives(holes, operands)` too, to share work."""

    def derivative(self, hole: int, operands: Operands) -> Tensor:
        """Return a new tensor, of the shape of the operand that is left out."""


def derivative(form: Form, hole: int, operands: Operands) -> Tensor:
    """Return a form's derivative, itself differentiable."""
    function: Any = _Transformable if is_transformed() else _Derivative
    if function is _Derivative and not torch.is_grad_enabled():
        return form.derivative(hole, operands)
    return cast(Tensor, function.apply(form, hole, *operands))


def packed(x: Tensor | None, dtype: torch.dtype) -> Any:
    """Autograd may hand over a tangent of another dtype, or a zero that has no memory."""
    if x is None:
        return None
    if x._is_zerotensor():
        return torch.zeros(x.shape, dtype=dtype, device=x.device)
    return in_dtype(x, dtype).contiguous()


def _with(operands: Operands, place: int, value: Tensor | None) -> Operands:
    return [*operands[:place], value, *operands[place + 1 :]]


class _Derivative(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, form: Form, hole: int, *operands: Any) -> Tensor:
        ctx.form, ctx.hole = form, hole
        ctx.save_for_backward(*operands)
        return form.derivative(hole, operands)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return None, None, *_pulled_back(ctx, [(ctx.hole, gradient)])


class _Derivatives(torch.autograd.Function):
    """Several at once, for a form that shares their work."""

    @staticmethod
    def forward(ctx: Any, form: Any, holes: Sequence[int], *operands: Any) -> tuple[Tensor, ...]:
        ctx.form, ctx.holes = form, holes
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*operands)
        return tuple(form.derivatives(holes, operands))

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor | None) -> tuple[Tensor | None, ...]:
        given = [(h, g) for h, g in zip(ctx.holes, gradients, strict=True) if g is not None]
        return None, None, *_pulled_back(ctx, given)


def _pulled_back(ctx: Any, gradients: Sequence[tuple[int, Tensor]]) -> list[Tensor | None]:
    """Return the gradient of each operand, given those of the derivatives by some holes."""
    form, saved, totals = ctx.form, ctx.saved_tensors, dict[int, Tensor]()
    needed = _needed(ctx, saved)
    for filled, gradient in gradients:
        if torch._C._functorch.is_legacy_batchedtensor(gradient):
            raise NotImplementedError(
                "this layer does not support vectorize=True or is_grads_batched=True. Use "
                "torch.func.jacrev or torch.func.hessian, or torch.vmap over torch.autograd.grad."
            )
        operands, holes = _with(saved, filled, gradient), [h for h in needed if h != filled]
        if is_transformed() or not (holes and hasattr(form, "derivatives")):
            found = [derivative(form, hole, _with(operands, hole, None)) for hole in holes]
        elif torch.is_grad_enabled():
            found = _Derivatives.apply(form, holes, *operands)  # type: ignore[no-untyped-call]
        else:
            found = form.derivatives(holes, operands)
        for hole, part in zip(holes, found, strict=True):
            totals[hole] = totals[hole] + part if hole in totals else part
    return [*map(totals.get, range(len(saved)))]


def _needed(ctx: Any, operands: Operands) -> list[int]:
    """List the operands whose gradients this pass uses. That for forces skips the weights'."""
    places = [place for place, operand in enumerate(operands) if operand is not None]
    nodes = zip(places, ctx.next_functions, strict=True)
    return [place for place, (node, _) in nodes if node is not None and _will_run(node)]


def _will_run(node: Any) -> bool:
    try:
        return bool(torch._C._will_engine_execute_node(node))
    except RuntimeError:  # it declines to answer for a leaf that was asked for
        return True


class _Transformable(_Derivative):
    """The same for `torch.func` and forward mode, whose way of calling costs more."""

    @staticmethod
    def forward(form: Form, hole: int, *operands: Any) -> Tensor:  # type: ignore[override]
        return form.derivative(hole, operands)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.form, ctx.hole, *operands = inputs
        ctx.save_for_backward(*operands)
        ctx.save_for_forward(*operands)

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Any:
        return sum(
            derivative(ctx.form, ctx.hole, _with(ctx.saved_tensors, place, tangent))
            for place, tangent in enumerate(tangents[2:])
            if tangent is not None
        )

    @staticmethod
    def vmap(info: Any, axes: Any, form: Form, hole: int, *operands: Any) -> tuple[Tensor, int]:
        pairs = list(zip(operands, axes[2:], strict=True))
        samples = (
            [x if axis is None else x.select(axis, index) for x, axis in pairs]
            for index in range(info.batch_size)
        )
        return torch.stack([derivative(form, hole, sample) for sample in samples]), 0


def eager(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Keep `torch.compile` out of a function. Its own decorator takes a second to import."""

    @wraps(function)
    def run(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        called = torch.compiler.disable(function) if torch.compiler.is_compiling() else function
        return cast(Result, called(*arguments, **keywords))

    return run
