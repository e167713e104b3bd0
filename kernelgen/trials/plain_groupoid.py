"""The baseline of a groupoid's layer: what one would write in plain torch."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def _turn(kind: Any, elements: Tensor, like: Tensor, undo: bool) -> Callable[[Tensor], Tensor]:
    """Move indices for permutations, and otherwise multiply by each edge's matrix."""
    if not elements.any():
        return lambda x: x
    matrices = torch.from_numpy(kind.feature.matrices())
    matrices = matrices.inverse() if undo else matrices
    shape = len(elements), kind.fields, kind.feature.dimension
    if not all(part.is_permutation for part in kind.feature.summands):
        each = matrices.mT.to(like)[elements]
        return lambda x: (x.view(shape) @ each).flatten(1)
    origins = matrices.argmax(2).to(like.device)[elements][:, None].expand(shape)
    return lambda x: x if shape[2] == 1 else x.view(shape).gather(2, origins).flatten(1)


class PlainLayer(nn.Module):
    """A layer's function on one structure, with a free dense matrix for each class."""

    def __init__(self, layer: Any, structure: Any) -> None:
        super().__init__()
        self._terms, self._sizes = layer.plan.terms, {n: t.size for n, t in layer.out_types.items()}
        self.kernels = nn.ParameterList(k.detach().clone() for k in layer.dense_weight().values())
        biases, like = layer.dense_bias(), layer.weight.detach()
        self.biases = nn.ParameterList(
            biases.get(name, like.new_zeros(size)).detach().clone()
            for name, size in self._sizes.items()
        )
        edges = structure.edges
        self._edges: dict[str, Any] = {
            term.name: (
                *edges[term.name].index,
                _turn(layer.in_types[term.source], edges[term.name].at_source, like, undo=True),
                _turn(layer.out_types[term.target], edges[term.name].at_target, like, undo=False),
            )
            for term in self._terms
            if term.name in edges
        }

    def forward(self, x: dict[str, Tensor], structure: Any) -> dict[str, Tensor]:
        """Gather, turn, multiply, turn and add, for each class."""
        kernels = {term.name: k for term, k in zip(self._terms, self.kernels, strict=True)}
        y = {
            name: F.linear(x[name], kernels[name], bias)
            if name in kernels
            else bias.repeat(structure.num_nodes[name], 1)
            for name, bias in zip(self._sizes, self.biases, strict=True)
        }
        for term in self._terms:
            if term.name in self._edges:
                sources, targets, into_edge, into_target = self._edges[term.name]
                rows = into_edge(x[term.source].index_select(0, sources))
                y[term.target].index_add_(
                    0, targets, into_target(F.linear(rows, kernels[term.name]))
                )
        return y
