"""A mesh, checked and given its frames once for all layers."""

from collections.abc import Iterable
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from ..framed.layers import Edges
from ..framed.plan import Space, table_width
from .fields import orthogonal, turns_of
from .geometry import (
    Geometry,
    determinants,
    dot,
    first_of,
    geometry_of,
    normals_of,
    planes_of,
    rescaled,
    unit,
)
from .topology import Topology, joined, topology_of


class Mesh:
    """What `prepare` returns. All that it holds can be differentiated by the vertices."""

    def __init__(
        self,
        space: Space,
        topology: Topology,
        vertices: Tensor,
        turns: Tensor | None,
        geometry: Geometry | None = None,
    ) -> None:
        self.space, self._topology, self._turns = space, topology, turns
        vars(self)["vertices"] = vertices
        if geometry is None:
            geometry = geometry_of(topology, planes_of(topology, vertices), turns, space.degree)
        self._geometry = geometry

    def __repr__(self) -> str:
        return (
            f"Mesh({len(self.vertices)} vertices, {len(self._topology.faces)} faces, "
            f"{self.space.group}, {self.vertices.dtype}, {self.vertices.device})"
        )

    @property
    def vertices(self) -> Tensor:
        """The positions [vertices, 3], in float32 or float64."""
        return cast(Tensor, vars(self)["vertices"])

    @vertices.setter
    def vertices(self, _: Tensor) -> None:
        raise AttributeError("a mesh's frames would not follow. Use mesh.with_vertices(vertices).")

    @property
    def faces(self) -> Tensor:
        """A copy of the faces."""
        return self._topology.faces.clone()

    @property
    def edge_index(self) -> Tensor:
        """Each edge in both directions, with the sources in row 0."""
        return torch.stack([self._topology.sources, self._topology.targets])

    @property
    def batch(self) -> Tensor:
        """The number of each vertex's mesh, among those that `batch` joined."""
        return self._topology.batch

    @property
    def frames(self) -> Tensor:
        """Each vertex's two axes [vertices, 2, 3], or zeros where it has no tangent plane."""
        return self._geometry.frames

    @property
    def normals(self) -> Tensor:
        """The cross product of each vertex's axes. Under O2, its sign is a part of the gauge."""
        return normals_of(self.frames)

    def to_tangent(self, vectors: Tensor) -> Tensor:
        """Project [..., vertices, 3 n] vectors in space to n fields of order 1."""
        return self._mapped(self.frames, vectors, "to_tangent")

    def to_space(self, x: Tensor) -> Tensor:
        """Return [..., vertices, 2 n] fields of order 1 as n vectors in space."""
        return self._mapped(self.frames.mT, x, "to_space")

    def with_vertices(self, vertices: Any) -> "Mesh":
        """Return the same faces at new positions. The gauges move along with the surface."""
        vertices = _positions(vertices)
        if len(vertices) != len(self.vertices):
            raise ValueError(f"the mesh has {len(self.vertices)} vertices, got {len(vertices)}")
        turns = self._turns_like(vertices)
        topology = self._topology.to(vertices.device)
        return Mesh(self.space, topology, vertices, turns if turns is None else turns.detach())

    def transform(self, element: Any) -> "Mesh":
        """Change the gauges by an angle or a matrix g, or by one for each vertex.

        A tangent vector's components x become g x, as `layer.in_type.transform` has them.
        """
        turns = turns_of(element, self.space.has_mirrors, len(self.vertices), self.vertices)
        if self._turns is not None:
            turns = (turns[..., None] * self._turns[:, None]).sum(2)
        return Mesh(self.space, self._topology, self.vertices, turns)

    def to(self, *arguments: Any, **keywords: Any) -> "Mesh":
        """Return the mesh on another device or in another precision, as `Tensor.to` does."""
        vertices = self.vertices.to(*arguments, **keywords)
        if vertices is self.vertices:
            return self
        if not vertices.is_floating_point():
            raise TypeError(f"a mesh's vertices must be floats, got {vertices.dtype}")
        # Half precision would bend the frames.
        wide = self.vertices.to(vertices.device, torch.promote_types(vertices.dtype, torch.float32))
        return Mesh(self.space, self._topology.to(wide.device), wide, self._turns_like(wide))

    def edges(self, copies: int, degree: int, dtype: torch.dtype, averages: bool) -> Edges:
        """Return the edges of some copies of the mesh, each with its share in the target's sum."""
        targets, width = self._topology.targets, table_width(2, degree)
        shares = targets.new_ones((len(targets), 1), dtype=dtype)
        if averages:
            shares /= shares.new_zeros(len(self.vertices), 1).index_add(0, targets, shares)[targets]
        tables = *(table[:, :width].to(dtype) for table in self._geometry[1:]), shares
        tiled = (table if copies == 1 else table.repeat(copies, 1) for table in tables)
        return Edges(self._topology.links(copies), *tiled)

    def _turns_like(self, vertices: Tensor) -> Tensor | None:
        """Turns that were rounded to float32 are not orthogonal in float64."""
        if self._turns is None:
            return None
        return turns_of(self._turns, self.space.has_mirrors, len(vertices), vertices)

    def _mapped(self, matrices: Tensor, x: Tensor, user: str) -> Tensor:
        count, size = len(matrices), matrices.shape[2]
        if not isinstance(x, Tensor) or not x.is_floating_point():
            found = x.dtype if isinstance(x, Tensor) else type(x).__name__
            raise TypeError(f"{user} expects a torch.Tensor of floats, got {found}")
        if x.dim() < 2 or x.shape[-2] != count or x.shape[-1] % size:
            raise ValueError(f"{user} expects a shape [{count}, {size} n], got {list(x.shape)}")
        vectors = torch.unflatten(x, -1, (x.shape[-1] // size, 1, size))
        return (vectors * matrices[:, None]).sum(-1).flatten(-2).to(x.dtype)


def mesh_of(space: Space, vertices: Any, faces: Any, gauges: Any) -> Mesh:
    """Check a mesh, and find its frames."""
    vertices = _positions(vertices)
    topology = topology_of(faces, len(vertices), space.has_mirrors).to(vertices.device)
    planes = planes_of(topology, vertices)
    turns = None if gauges is None else _turns_to(_as_tensor(gauges), planes.frames, space)
    geometry = geometry_of(topology, planes, turns, space.degree)
    return Mesh(space, topology, vertices, turns, geometry)


def batch(meshes: Iterable[Mesh]) -> Mesh:
    """Join prepared meshes into one, whose features are theirs concatenated."""
    parts = list(meshes)
    if not parts or not all(hasattr(part, "with_vertices") for part in parts):
        raise TypeError("batch expects one or more meshes from prepare(vertices, faces)")
    kinds = [(m.space.group, m.space.degree, m.vertices.dtype, m.vertices.device) for m in parts]
    for number, kind in enumerate(kinds):
        if kind != kinds[0]:
            raise ValueError(
                f"batch expects one package, dtype and device, but mesh {number} has the (group, "
                f"order, dtype, device) {kind}, and mesh 0 has {kinds[0]}"
            )
    vertices, turns = torch.cat([part.vertices for part in parts]), None
    if any(part._turns is not None for part in parts):
        one = vertices.new_ones(2).diag()
        turns = torch.cat(
            [one.expand(len(m.vertices), 2, 2) if m._turns is None else m._turns for m in parts]
        )
    geometry = Geometry(*map(torch.cat, zip(*(part._geometry for part in parts), strict=True)))
    topology = joined([part._topology for part in parts])
    return Mesh(parts[0].space, topology, vertices, turns, geometry)


def _as_tensor(given: Any) -> Tensor:
    return given if isinstance(given, Tensor) else torch.from_numpy(np.array(given, order="C"))


def _positions(given: Any) -> Tensor:
    vertices = _as_tensor(given)
    if vertices.shape == (0,):
        vertices = vertices.view(0, 3)
    if vertices.dim() != 2 or vertices.shape[1] != 3:
        cure = " Prepare each mesh, and join them with batch()." * (vertices.dim() == 3)
        raise ValueError(
            f"vertices must have the shape [vertices, 3], got {list(vertices.shape)}.{cure}"
        )
    if vertices.is_complex() or vertices.dtype == torch.bool:
        raise TypeError(f"vertices must hold real numbers, got {vertices.dtype}")
    dtype = vertices.dtype if vertices.is_floating_point() else torch.float64
    return vertices.to(torch.promote_types(dtype, torch.float32), copy=True)


def _turns_to(gauges: Tensor, frames: Tensor, space: Space) -> Tensor:
    """Return the matrices that take the default axes to the given ones."""
    count = len(frames)
    if gauges.shape not in ((count, 3), (count, 2, 3)):
        raise ValueError(
            f"gauges must have the shape [{count}, 3] or [{count}, 2, 3], got {list(gauges.shape)}"
        )
    has_plane = frames.any((1, 2))
    given = (gauges[:, None] if gauges.dim() == 2 else gauges).to(frames)
    axes = rescaled(torch.where(has_plane[:, None, None], given, 1))
    rows = unit(dot(axes[:, :, None], frames[:, None])[..., 0])
    areas = determinants(rows) if gauges.dim() == 3 else dot(rows, rows).flatten()
    if (is_lost := has_plane & ~(areas.abs() > torch.finfo(areas.dtype).eps ** 0.5)).any():
        vertex = first_of(is_lost)
        raise ValueError(
            f"the gauge of vertex {vertex}, {gauges[vertex].tolist()}, does not give axes in its "
            f"tangent plane, whose normal is {normals_of(frames)[vertex].tolist()}"
        )
    if not space.has_mirrors and (areas < 0).any():
        raise ValueError(
            f"the axes of vertex {first_of(areas < 0)} turn against the faces' winding, which SO2 "
            "does not allow. Give only the first axis, or build the layers with group: O2."
        )
    first = torch.where(has_plane[:, None], rows[:, 0], rows.new_tensor([1, 0]))
    return orthogonal(first[:, 0], first[:, 1], areas < 0).mT
