"""Hand a layer's operands to the kernels of its subgroup, and take the result back."""

from typing import NamedTuple

import torch
from torch import Tensor

from .expansion import Expansion, pair_expansion
from .layouts import is_channels_last
from .plan import LayerPlan, Restriction


class Restricted(NamedTuple):
    """A `Restriction` on a layer's device. An order is None where no channel has to move."""

    plan: LayerPlan
    shape: tuple[int, int, int]
    weights: Expansion
    source_order: Tensor | None
    target_order: Tensor | None
    result_order: Tensor | None

    @staticmethod
    def of(restriction: Restriction, weight: Tensor) -> "Restricted":
        """Make the tables for a layer's weight."""
        plan, (targets, sources) = restriction.plan, restriction.fields
        source, target = (
            torch.tensor(order, device=weight.device) if order else None
            for order in (restriction.source_order, restriction.target_order)
        )
        return Restricted(
            plan,
            (len(weight) * targets, weight.shape[1] * sources, plan.dimension),
            pair_expansion(restriction.weights, (targets, sources, plan.dimension), weight, False),
            source,
            target,
            None if target is None else target.argsort(),
        )

    def operands(
        self, x: Tensor, weight: Tensor, bias: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor | None]:
        """Return the input, the weight and the bias of the subgroup's layer."""
        if bias is not None and self.target_order is not None:
            bias = bias.view(-1, len(self.target_order))[:, self.target_order].flatten()
        weight = self.weights.of_pairs(weight).reshape(self.shape)
        return _reordered(x, self.source_order), weight, bias

    def result(self, y: Tensor) -> Tensor:
        """Return the subgroup's result in the layer's own order."""
        return _reordered(y, self.result_order)


def _reordered(x: Tensor, order: Tensor | None) -> Tensor:
    """Reorder each field's components, and keep the memory layout."""
    if order is None:
        return x
    axis = x.dim() - 1 if is_channels_last(x) else 1
    fields = torch.unflatten(x.movedim(1, axis), axis, (-1, len(order)))
    index = order.to(x.device).view(-1, *[1] * (x.dim() - axis - 1)).expand_as(fields)
    return fields.gather(axis + 1, index).flatten(axis, axis + 1).movedim(axis, 1)
