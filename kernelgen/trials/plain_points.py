"""The baseline of a layer of points: what one would write in plain torch."""

from itertools import product
from types import ModuleType
from typing import Any

import torch
from torch import Tensor, nn


class PlainLayer(nn.Module):
    """The function of a layer with even widths, from dense basis kernels for each edge."""

    def __init__(self, package: ModuleType, layer: Any) -> None:
        super().__init__()
        self.weight, self.after, self._prepare = layer.weight, layer.after, package.prepare
        self._types, kernel = (layer.in_type, layer.out_type), layer.plan.kernel
        self._sides = source, target = kernel.sides
        basis = layer.weight.new_tensor(kernel.basis())
        self._paths = [
            (i, j, weights, basis[weights][:, target.spans[j], source.spans[i]])
            for j, i in product(range(len(target.irreps)), range(len(source.irreps)))
            if (weights := [w for w, pair in enumerate(layer.plan.pairs) if pair == (i, j)])
        ]

    def forward(self, x: Tensor, edge_index: Tensor, vectors: Tensor, radial: Tensor) -> Tensor:
        """Gather, multiply and add, for each pair of summands."""
        table = self._prepare(edge_index, vectors).frames.to(x.dtype)
        into, out_of = (
            [
                table[:, side.column(irrep) :][:, : irrep.size**2].unflatten(1, (irrep.size, -1))
                for irrep in side.irreps
            ]
            for side in self._sides
        )
        rows = [part.mT.index_select(0, edge_index[0]) for part in self._types[0].split(x)]
        messages = [x.new_zeros(len(radial), t.shape[1], self.weight.shape[2]) for t in out_of]
        for i, j, weights, basis in self._paths:
            kernels = out_of[j].mT[:, None] @ basis @ into[i][:, None]
            terms = (kernels.flatten(1, 2) @ rows[i]).unflatten(1, (len(weights), -1))
            factors = torch.einsum("er,wrc->ewc", radial, self.weight[weights])
            messages[j] = messages[j] + (terms * factors[:, :, None]).sum(1)
        sums = [m.new_zeros(len(x), *m.shape[1:]).index_add(0, edge_index[1], m) for m in messages]
        mixed = [part @ matrix for part, matrix in zip(sums, self.after, strict=True)]
        return torch.cat([part.mT.flatten(1) for part in mixed], 1)
