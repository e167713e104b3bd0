"""An e3nn convolution in cuEquivariance, whose GPU kernel also gathers and sums."""

from typing import Any

import cuequivariance as cue
import cuequivariance_torch as cuet
import torch
from e3nn import o3
from torch import Tensor, nn


class Fused(nn.Module):
    """The same function as a convolution of "uvu" paths, from and to e3nn's layout."""

    def __init__(self, conv: Any) -> None:
        super().__init__()
        product, self.weight = conv.product, conv.weight
        self.irreps, self.fields = product.irreps_out, product.irreps_out[0].mul
        paths = cue.SegmentedTensorProduct.from_subscripts("u,iu,j,ku+ijk")
        for operand, irreps in enumerate((self.irreps, product.irreps_in2, self.irreps), 1):
            for fields, irrep in irreps:
                paths.add_segment(operand, (irrep.dim,) if operand == 2 else (irrep.dim, fields))
        for path in product.instructions:
            ends = product.irreps_in1[path.i_in1], product.irreps_in2[path.i_in2]
            degrees = (end.ir.l for end in (*ends, self.irreps[path.i_out]))
            table = o3.wigner_3j(*degrees, dtype=torch.float64).numpy() * path.path_weight
            paths.add_path(None, path.i_in1, path.i_in2, path.i_out, c=table)
        polynomial = cue.SegmentedPolynomial.eval_last_operand(paths.flatten_coefficient_modes())
        method = "uniform_1d" if self.weight.is_cuda else "naive"
        self.product = cuet.SegmentedPolynomial(polynomial, method=method).to(self.weight.device)
        self.harmonics = conv.harmonics

    def forward(self, x: Tensor, edge_index: Tensor, vectors: Tensor, radial: Tensor) -> Tensor:
        """Sum the messages at their targets."""
        sizes = [each.dim for each in self.irreps]
        rows = torch.cat([p.view(len(x), self.fields, -1).mT for p in x.split(sizes, 1)], 1)
        (y,) = self.product(
            [radial @ self.weight, rows.flatten(1), self.harmonics(vectors)],
            input_indices={1: edge_index[0]},
            output_shapes={0: x},
            output_indices={0: edge_index[1]},
        )
        return torch.cat(
            [p.view(len(x), -1, self.fields).mT.flatten(1) for p in y.split(sizes, 1)], 1
        )
