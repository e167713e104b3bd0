"""Decide which back end runs a call. Nothing here imports numba or Triton."""

from math import inf

import torch
from torch import Tensor

from .backends import Choice, by_name, is_transformed, obstacle_to
from .cpu.costs import Profitable
from .modules import autocast_dtype
from .plan import LayerPlan

_TRITON_LEAST_FIELDS = 8
_TRITON_LEAST_SAVING = 2
_TRITON_MOST_LOOPS = 6

_DENSE_ON_CPU = Choice("torch", "at this width, size and dtype the dense kernel is as fast")
_IRREPS_ON_CPU = Choice("numba", "at this width and size the irrep basis is faster")
_DENSE_ON_GPU = Choice("torch", "the layer is too narrow, too mixed or saves too little for Triton")
_TIMED = Choice("auto", "the candidates are timed once for each bucket of shapes")


def suits_triton(plan: LayerPlan, fields: tuple[int, int]) -> bool:
    """Tell whether Triton is worth timing.

    It is not if its tiles would be mostly padding, if little arithmetic is saved, or if the
    features have so many kinds of summand that compiling would take minutes.
    """
    if plan.restriction is not None:
        fields, plan = plan.restriction.widened(fields), plan.restriction.plan
    return min(fields) >= _TRITON_LEAST_FIELDS and all(
        program.dense_products >= _TRITON_LEAST_SAVING * program.products
        and len(program.patch) * len(program.target) <= _TRITON_MOST_LOOPS
        for program in (plan.forward, plan.adjoint)
    )


def choose(
    asked: str, x: Tensor, weight: Tensor, profitable: Profitable, try_triton: bool
) -> Choice:
    """Choose a back end. One asked for by name runs or raises."""
    if asked != "auto":
        return by_name(asked, _obstacle(asked, x))
    if x.is_cpu:
        least, most = profitable.usual
        if least > most:
            return _DENSE_ON_CPU
        least, most = profitable.by_dtype.get(autocast_dtype(x) or x.dtype, profitable.usual)
        # A compiled graph may have to serve every size, so it is chosen for large ones.
        if not (most == inf if torch.compiler.is_compiling() else least <= x.numel() <= most):
            return _DENSE_ON_CPU
    elif not try_triton:
        return _DENSE_ON_GPU
    if obstacle := _obstacle("numba" if x.is_cpu else "triton", x):
        return Choice("torch", obstacle)
    return _IRREPS_ON_CPU if x.is_cpu else _TIMED


def _obstacle(backend: str, x: Tensor) -> str | None:
    if is_transformed():
        return "torch.func and forward-mode derivatives need plain torch operations"
    return obstacle_to(backend, x)
