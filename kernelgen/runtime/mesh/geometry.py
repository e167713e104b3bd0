"""Tangent planes, directions and transport, as in de Haan et al. (arXiv 2003.05425), section 4.

There are no angles here, so every derivative is finite. Where the geometry leaves a plane, a
direction or a transport undecided, any choice would break the symmetry: it is zero instead.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from ..framed.frames import plane_frames
from .topology import Topology

_LEAST_SLANT = 0.037
"""A default gauge skips neighbours that lie this much nearer to the normal than the best one, by
squared sine. No regular shape has this ratio, so rounding does not decide."""


class Geometry(NamedTuple):
    """Each vertex's axes [vertices, 2, 3], and each edge's tables from those to its own frame."""

    frames: Tensor
    source_tables: Tensor
    target_tables: Tensor


class Planes(NamedTuple):
    """The default axes [vertices, 2, 3], and where each edge's source lies from its target."""

    frames: Tensor
    directions: Tensor


def dot(a: Tensor, b: Tensor) -> Tensor:
    """Multiply vectors along the last axis, and keep it."""
    return (a * b).sum(-1, keepdim=True)


def unit(vectors: Tensor) -> Tensor:
    """Normalise vectors of a length around 1, but give zero for those that rounding could turn."""
    squares = dot(vectors, vectors)
    is_sound = squares > torch.finfo(vectors.dtype).eps
    return vectors * (torch.where(is_sound, squares, 1).rsqrt() * is_sound)


def normals_of(frames: Tensor) -> Tensor:
    """Return the third axis."""
    return torch.cross(frames[:, 0], frames[:, 1], dim=1)


def planes_of(topology: Topology, vertices: Tensor) -> Planes:
    """Check the positions, and find the tangent planes."""
    if not (is_finite := vertices.isfinite().all(1)).all():
        vertex = first_of(~is_finite)
        raise ValueError(f"vertex {vertex} is not finite: {vertices[vertex].tolist()}")
    targets, count, edges = topology.targets, len(vertices), len(topology.targets)
    normals = _vertex_normals(topology, vertices)
    chords = rescaled(vertices.index_select(0, topology.sources) - vertices[targets])
    above = normals.index_select(0, targets)
    flat = (chords - dot(chords, above) * above) * above.any(1, keepdim=True)
    directions = unit(flat)

    slants = (dot(flat.detach(), flat.detach()) / dot(chords.detach(), chords.detach()))[:, 0]
    best = slants.new_zeros(count).scatter_reduce(0, targets, slants, "amax")
    suits = (slants > _LEAST_SLANT * best[targets]) & directions.any(1)
    numbers = torch.where(suits, torch.arange(edges, device=targets.device), edges)
    chosen = numbers.new_full([count], edges).scatter_reduce(0, targets, numbers, "amin")
    first = torch.cat([directions, directions.new_zeros(1, 3)]).index_select(0, chosen)
    return Planes(torch.stack([first, torch.cross(normals, first, dim=1)], 1), directions)


def first_of(flags: Tensor) -> int:
    """Return the first place that is set."""
    return int(flags.nonzero()[0, 0])


def rescaled(vectors: Tensor) -> Tensor:
    """Keep squares in range at any size of mesh. Nothing that follows depends on the scale."""
    return vectors / vectors.detach().abs().amax(-1, keepdim=True)


def _vertex_normals(topology: Topology, vertices: Tensor) -> Tensor:
    """Average the faces' normals by area."""
    faces = topology.faces
    corners = vertices.index_select(0, faces.flatten()).view(-1, 3, 3)
    sides = corners[:, 1:] - corners[:, :1]
    sizes = sides.detach().abs().amax((1, 2))
    sides = sides / sizes[:, None, None]
    normals = torch.cross(sides[:, 0], sides[:, 1], dim=1)
    areas = dot(normals.detach(), normals.detach()).sqrt()
    rounding = 2 * torch.finfo(vertices.dtype).eps * corners.detach().abs().amax((1, 2))
    if not (has_area := areas[:, 0] * sizes > rounding).all():
        face = first_of(~has_area)
        raise ValueError(
            f"face {face} is degenerate: its vertices {faces[face].tolist()} lie on one line, "
            f"within the precision of {vertices.dtype}"
        )
    at, sizes = faces.flatten(), sizes.repeat_interleave(3)
    largest = sizes.new_zeros(len(vertices)).scatter_reduce(0, at, sizes, "amax")
    shares = (sizes / largest[at]).square().view(-1, 3)
    totals = torch.zeros_like(largest).index_add(0, at, (shares * areas).flatten())
    shares = shares * topology.corner_signs / totals[faces]
    weighted = (shares[:, :, None] * normals[:, None]).flatten(0, 1)
    return unit(torch.zeros_like(vertices).index_add(0, at, weighted))


def geometry_of(topology: Topology, planes: Planes, turns: Tensor | None, degree: int) -> Geometry:
    """Tabulate the edges, in the gauges that `turns` [vertices, 2, 2] make of the default ones.

    An edge's frame has its first axis towards the source, and the target's handedness.
    """
    sources, targets, directions = topology.sources, topology.targets, planes.directions
    frames, signs = planes.frames, topology.edge_signs.to(directions.dtype)
    if turns is not None:
        frames, hands = (turns[..., None] * frames[:, None]).sum(2), determinants(turns).sign()
        signs = signs * (hands[sources] * hands[targets]).detach()
    normals = normals_of(frames)
    has_plane = normals.any(1)
    signs = signs * (has_plane[sources] & has_plane[targets])
    # On a tangent plane, the shortest turn between two normals is the mirror along their sum.
    between = unit(normals[targets] + signs[:, None] * normals.index_select(0, sources))
    is_carried = between.any(1, keepdim=True) & (signs != 0)[:, None]
    carried = (directions - 2 * dot(directions, between) * between) * is_carried

    def table(ends: Tensor, along: Tensor, hand: Tensor) -> Tensor:
        cos, sin = dot(frames.index_select(0, ends), along[:, None])[..., 0].unbind(1)
        found = plane_frames(degree, cos, -hand * sin, hand < 0)
        return torch.cat([found[:, :1], hand[:, None], found[:, 2:]], 1)

    own = has_plane[targets].to(signs.dtype)
    return Geometry(frames, table(sources, carried, signs), table(targets, directions, own))


def determinants(matrices: Tensor) -> Tensor:
    """As `det` for [..., 2, 2], without a factorisation."""
    return matrices[..., 0, 0] * matrices[..., 1, 1] - matrices[..., 0, 1] * matrices[..., 1, 0]
