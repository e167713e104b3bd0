"""The edges of a point cloud, checked and given their frames once for all layers."""

import torch
from torch import Tensor
from torch.func import debug_unwrap

from ..forms import eager
from .form import Links
from .frames import frames_along
from .plan import Space


class Geometry:
    """What `prepare` returns. `frames` can be differentiated by `vectors`.

    An edge of no length has no direction. It `is_point`, and its frame turns nothing.
    """

    def __init__(
        self,
        space: Space,
        edge_index: Tensor,
        vectors: Tensor,
        frames: Tensor,
        is_point: Tensor,
        least_nodes: int,
        has_points: bool,
    ) -> None:
        self.space, self.vectors, self.frames, self._ends = space, vectors, frames, edge_index
        self.is_point, self.least_nodes, self.has_points = is_point, least_nodes, has_points
        self._links: dict[int, Links] = {}

    @property
    def edge_index(self) -> Tensor:
        """A copy, since the kernels trust the original."""
        return self._ends.clone()

    @property
    def made_from(self) -> tuple[Tensor, Tensor]:
        """The arguments of `prepare`."""
        return self.edge_index, self.vectors

    def links(self, nodes: int) -> Links:
        """Return the edges among a number of nodes. They stay sorted for other layers."""
        if nodes not in self._links:
            self._links[nodes] = Links(*self._ends, (nodes, nodes))  # type: ignore[call-arg]
        return self._links[nodes]


@eager
def geometry_of(space: Space, edge_index: Tensor, vectors: Tensor) -> Geometry:
    """Check edges, and find their frames."""
    for name, given in (("edge_index", edge_index), ("vectors", vectors)):
        if not isinstance(given, Tensor):
            raise TypeError(f"{name} must be a torch.Tensor, got {type(given).__name__}")
    if edge_index.dim() != 2 or len(edge_index) != 2:
        found = list(edge_index.shape)
        raise ValueError(f"edge_index must be [2, edges], with the sources in row 0, got {found}")
    count = edge_index.shape[1]
    if count and (
        edge_index.is_floating_point() or edge_index.is_complex() or edge_index.dtype == torch.bool
    ):
        raise TypeError(f"edge_index must hold whole numbers, got {edge_index.dtype}")
    if vectors.shape != (count, space.axes) or not vectors.is_floating_point():
        raise ValueError(
            f"vectors must be floats [{count}, {space.axes}], each position[source] - "
            f"position[target], got {list(vectors.shape)} of {vectors.dtype}"
        )
    if vectors.device != edge_index.device:
        raise ValueError(
            f"vectors are on {vectors.device}, but edge_index is on {edge_index.device}"
        )
    edge_index = edge_index.to(torch.int64, copy=True)
    with torch.autocast(vectors.device.type, enabled=False):
        wide = vectors.to(torch.promote_types(vectors.dtype, torch.float32))
        # Below this length, second derivatives would overflow.
        is_point = wide.square().sum(1) < torch.finfo(wide.dtype).tiny ** 0.5
        axis = torch.eye(space.axes, dtype=wide.dtype, device=wide.device)[space.axes - 2]
        directions = torch.where(is_point[:, None], axis, wide)
        # The squares of a huge vector would overflow too.
        directions = directions / directions.detach().abs().amax(1, keepdim=True)
        frames = frames_along(space, directions * directions.square().sum(1, keepdim=True).rsqrt())
    # Under vmap a sample's own flags cannot be read, but those of all samples can.
    facts = [*edge_index.aminmax(), debug_unwrap(is_point).any().long()] if count else []
    least, most, has_points = torch.stack(facts).tolist() if facts else (0, -1, 0)
    if least < 0:
        edge = int(edge_index.amin(0).argmin())
        raise IndexError(f"edge {edge} has the negative index {least}")
    return Geometry(space, edge_index, vectors, frames, is_point, most + 1, bool(has_points))
