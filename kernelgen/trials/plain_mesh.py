"""The mesh convolution as one would write it in torch, and meshes to run it on."""

from itertools import combinations, product
from typing import Any

import torch
from torch import Tensor, nn


def icosphere(level: int) -> tuple[Tensor, Tensor]:
    """Return the float64 vertices and the faces of an icosahedron that is split `level` times."""
    golden = (1 + 5**0.5) / 2
    corners = [[0, a, b * golden] for a, b in product((-1, 1), repeat=2)]
    vertices = torch.tensor([c[i:] + c[:i] for c in corners for i in range(3)], dtype=torch.float64)
    faces = torch.tensor(list(combinations(range(12), 3)))
    faces = faces[(vertices[faces] - vertices[faces.roll(1, 1)]).norm(dim=2).amax(1) < 2.1]
    faces = torch.where(vertices[faces].det()[:, None] > 0, faces, faces.flip(1))
    for _ in range(level):
        count, sides = len(vertices), torch.stack([faces, faces.roll(-1, 1)], 2).sort(2).values
        keys, middles = (sides[..., 0] * count + sides[..., 1]).unique(return_inverse=True)
        vertices = torch.cat([vertices, (vertices[keys // count] + vertices[keys % count]) / 2])
        middles += count
        outer = torch.stack([faces, middles, middles.roll(1, 1)], 2)
        faces = torch.cat([outer, middles[:, None]], 1).flatten(0, 1)
    return vertices / vertices.norm(dim=1, keepdim=True), faces


class PlainLayer(nn.Module):
    """Gathers, rotates, multiplies, rotates back and sums, with a layer's kernels and no bias.

    Its features are [vertices, components, fields], which spares it the layer's changes of layout.
    `rotation` is "matrices" for one batched product at each end, or "pairs" for cosines and sines.
    """

    def __init__(self, layer: Any, mesh: Any, rotation: str) -> None:
        super().__init__()
        plan, weight, self.rotation = layer.plan, layer.weight.detach(), rotation
        source, target = plan.kernel.sides
        edges = mesh.edges(1, plan.space.degree, weight.dtype, False)
        self.sources, self.targets = edges.links.ends
        self.turns: list[Tensor] = [
            _matrices(source, edges.source_frames),
            _matrices(target, edges.target_frames).mT.contiguous(),
        ]
        self.pairs = [_pairs(*each) for each in zip(plan.kernel.sides, self.turns, strict=True)]
        self.shape = -1, target.dimension, layer.out_fields
        dense = layer.dense_weight().detach()
        dense = dense.view(2, layer.out_fields, target.dimension, layer.in_fields, source.dimension)
        self.kernels = nn.Parameter(dense.permute(0, 4, 3, 2, 1).flatten(3).flatten(1, 2).clone())

    def forward(self, x: Tensor) -> Tensor:
        """Convolve."""
        (own, around), shape = self.kernels, self.shape
        messages = self._rotated(0, x.index_select(0, self.sources)).flatten(1) @ around
        y: Tensor = (x.flatten(1) @ own).view(shape)
        return y.index_add(0, self.targets, self._rotated(1, messages.view(shape)))

    def _rotated(self, end: int, x: Tensor) -> Tensor:
        if self.rotation == "matrices":
            return self.turns[end] @ x
        diagonal, across, partners = self.pairs[end]
        return torch.addcmul(diagonal * x, across, x.index_select(1, partners))


def _matrices(side: Any, table: Tensor) -> Tensor:
    whole = table.new_zeros(len(table), side.dimension, side.dimension)
    for irrep, span in zip(side.irreps, side.spans, strict=True):
        block = table.narrow(1, side.column(irrep), irrep.size**2)
        whole[:, span, span] = block.reshape(-1, irrep.size, irrep.size)
    return whole


def _pairs(side: Any, matrices: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    own = torch.arange(side.dimension, device=matrices.device)
    partners = torch.cat([own[span].flip(0) for span in side.spans])
    across = matrices[:, own, partners] * (own != partners)
    return matrices[:, own, own][..., None].contiguous(), across[..., None].contiguous(), partners
