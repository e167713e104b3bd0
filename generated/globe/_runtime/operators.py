"""Register a package's kernels with torch, with gradients of every order."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from .backends import generated_kernels
from .contraction import Backend, Convolution, Gradients, IrrepBackend, Needs, channel_sums
from .plan import LayerPlan
from .windows import Atlas, Window

_SETTINGS = (
    "str layer, str backend, int[] stride, int[] padding, int[] dilation, int[] box, "
    "bool channels_last"
)


class Operators:
    """The operators `convolve` and `convolve_backward` of one generated package.

    Their namespace holds a digest of the package's source. Were a name reused for other code,
    torch would silently replace the operator, and Inductor's cache would serve stale gradients.
    """

    def __init__(
        self,
        package: str,
        digest: str,
        plans: Sequence[LayerPlan],
        window: Callable[..., Window | Atlas],
    ) -> None:
        self._package, self._digest, self._window = package, digest, window
        inner = [plan.restriction.plan for plan in plans if plan.restriction]
        self._plans = {plan.name: plan for plan in (*plans, *inner)}
        self._backends: dict[str, Backend] = {}
        name = f"kernelgen_{digest}"
        namespace = getattr(torch.ops, name)
        # The same package may be imported under two names.
        if not hasattr(namespace, "convolve"):
            self._register(name)
        self.convolve = namespace.convolve.default
        self.convolve_backward = namespace.convolve_backward.default

    def backend(self, name: str) -> Backend:
        """Return "numba", "triton", or "auto", which times Triton against the dense kernels."""
        if name not in self._backends:
            self._backends[name] = self._load(name)
        return self._backends[name]

    def gradients(
        self, settings: Sequence[Any], gradient: Tensor, x: Tensor, weight: Tensor, needs: Needs
    ) -> Gradients:
        """Run a backward pass that can be traced and differentiated."""
        gradients = self._pull_back(gradient, x, weight, [needs[0], needs[1]], settings)
        return *gradients, channel_sums(gradient, weight.dtype) if needs[2] else None

    def _load(self, name: str) -> Backend:
        module = generated_kernels(
            self._package, "triton" if name == "auto" else name, self._digest
        )
        if name == "numba":
            from .cpu.launch import contract

            return IrrepBackend(partial(contract, module.KERNELS))
        from .gpu.tuning import Tuner

        return Tuner(module.KERNELS, with_dense=name == "auto")

    def _register(self, name: str) -> None:
        forward, backward = f"{name}::convolve", f"{name}::convolve_backward"
        library = torch.library
        # Back ends keep tables between calls, which Inductor's CUDA graph pool does not allow.
        define = partial(library.define, tags=[torch.Tag.cudagraph_unsafe])
        define(forward, f"(Tensor x, Tensor weight, Tensor? bias, {_SETTINGS}) -> Tensor")
        define(
            backward,
            f"(Tensor gradient, Tensor x, Tensor weight, bool[] needs, {_SETTINGS})"
            " -> (Tensor, Tensor)",
        )
        library.impl(forward, "default", self._forward)
        library.impl(backward, "default", self._backward)
        library.register_fake(forward, self._fake_forward)
        library.register_fake(backward, self._fake_backward)
        library.register_autograd(forward, self._first_order, setup_context=_save_forward)
        library.register_autograd(backward, self._second_order, setup_context=_save_backward)

    def _convolution(self, settings: Sequence[Any]) -> Convolution:
        layer, _, *sizes, channels_last = settings
        plan = self._plans[layer]
        return Convolution(plan, self._window(plan.stencil, *map(tuple, sizes)), channels_last)

    def _forward(self, x: Tensor, weight: Tensor, bias: Tensor | None, *settings: Any) -> Tensor:
        backend, conv = settings[1], self._convolution(settings)
        _check(conv, backend, x, weight, bias)
        return self.backend(backend).forward(conv, x, weight, bias)

    def _backward(
        self, gradient: Tensor, x: Tensor, weight: Tensor, needs: list[bool], *settings: Any
    ) -> tuple[Tensor, ...]:
        backend, conv = settings[1], self._convolution(settings)
        _check(conv, backend, x, weight, None)
        wanted = needs[0], needs[1], False
        return _filled(self.backend(backend).backward(conv, gradient, x, weight, wanted)[:2], x)

    def _fake_forward(self, x: Tensor, weight: Tensor, _: Tensor | None, *settings: Any) -> Tensor:
        return self._convolution(settings).empty_output(x, weight)

    def _fake_backward(
        self, _: Tensor, x: Tensor, weight: Tensor, needs: list[bool], *settings: Any
    ) -> tuple[Tensor, ...]:
        wanted = needs[0], needs[1], False
        return _filled(self._convolution(settings).empty_gradients(x, weight, wanted), x)

    def _pull_back(
        self, gradient: Tensor, x: Tensor, weight: Tensor, needs: list[bool], settings: Any
    ) -> list[Tensor | None]:
        if not any(needs):
            return [None, None]
        gradients = self.convolve_backward(gradient, x, weight, needs, *settings)
        return [value if needed else None for value, needed in zip(gradients, needs, strict=True)]

    def _first_order(self, context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = context.saved_tensors
        needs, settings = context.needs_input_grad, context.settings
        return *self.gradients(settings, gradient, x, weight, needs), *[None] * len(settings)

    def _second_order(self, context: Any, d_x: Tensor, d_weight: Tensor) -> tuple[Any, ...]:
        """Differentiate <gradient, convolve(x, weight)> again. It is linear in all three."""
        gradient, x, weight = context.saved_tensors
        needs, settings = context.needs_input_grad, context.settings
        has_x, has_weight = context.needs
        d_x, d_weight = d_x if has_x else x, d_weight if has_weight else weight
        pairs = [(d_x, weight)] * has_x + [(x, d_weight)] * has_weight
        through = sum(self.convolve(*pair, None, *settings) for pair in pairs) if needs[0] else None
        wanted = [needs[1] and has_weight, needs[2] and has_x]
        crossed = self._pull_back(gradient, d_x, d_weight, wanted, settings)
        return through, *crossed, None, *[None] * len(settings)


def _check(conv: Convolution, backend: str, x: Tensor, weight: Tensor, bias: Tensor | None) -> None:
    """Guard kernels that trust their operands. An exported graph has no module to do it."""
    program, (targets, sources, dimension) = conv.plan.forward, weight.shape
    if backend == "numba":
        suits = x.is_cpu and x.dtype == weight.dtype in (torch.float32, torch.float64)
    else:
        suits = max(x.itemsize, weight.itemsize) <= 4 and max(conv.window.box) == 1
    channels = sources * program.source_dimension
    suits &= x.dim() == conv.dimensions and x.shape[1] == channels and x.device == weight.device
    suits &= dimension == conv.plan.dimension
    if bias is not None:
        suits &= bias.shape == (targets * program.target_dimension,)
        suits &= (bias.dtype, bias.device) == (weight.dtype, weight.device)
    if not suits:
        found = [
            f"{list(t.shape)} {t.dtype} on {t.device}" for t in (x, weight, bias) if t is not None
        ]
        raise ValueError(
            f"{conv.plan.name} expects the dtype and device that it was traced with for {backend}, "
            f"{channels} channels and {conv.plan.dimension} weights for each pair of fields. "
            f"Its operands are {'; '.join(found)}."
        )


def _filled(gradients: Gradients, like: Tensor) -> tuple[Tensor, ...]:
    """An operator cannot return None, so an empty tensor stands in."""
    return tuple(like.new_empty(0) if value is None else value for value in gradients)


def _save_forward(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:2])
    ctx.settings = inputs[3:]


def _save_backward(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    ctx.save_for_backward(*inputs[:3])
    ctx.needs, ctx.settings = inputs[3], inputs[4:]
