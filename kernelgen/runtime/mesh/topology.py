"""What a mesh's faces alone decide: its edges, and how the sides of its surface match up.

Corner c is place c % 3 of face c // 3. It also names the half-edge from there to the next corner.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..framed.form import Links

Array = NDArray[Any]


@dataclass(frozen=True, eq=False)
class Topology:
    """Each edge is listed both ways, by target, and the first to a target is from its first face.

    Attributes:
        corner_signs: [faces, 3]. Whether a face winds as that corner's vertex does (1), or against
            it (-1). It is 0 where that cannot be said.
        edge_signs: The same between the two ends of each edge.
        batch: The number of each vertex's mesh.
    """

    faces: Tensor
    sources: Tensor
    targets: Tensor
    corner_signs: Tensor
    edge_signs: Tensor
    batch: Tensor
    meshes: int = 1
    _links: dict[int, Links] = field(default_factory=dict, init=False)

    def links(self, copies: int) -> Links:
        """Return the edges of some copies of the mesh. They stay sorted for other layers."""
        if (links := self._links.get(copies)) is None:  # another thread may clear them
            count, ends = len(self.batch), (self.sources, self.targets)
            if copies != 1:
                firsts = torch.arange(copies, device=self.batch.device)[:, None] * count
                ends = (ends[0] + firsts).flatten(), (ends[1] + firsts).flatten()
                self._links.clear()  # each size of batch would otherwise stay for good
            links = self._links[copies] = Links(*ends, (copies * count, copies * count))
        return links

    def to(self, device: torch.device) -> "Topology":
        """Return the same on a device."""
        if self.batch.device == device:
            return self
        tensors = (x.to(device) for x in vars(self).values() if isinstance(x, Tensor))
        return Topology(*tensors, meshes=self.meshes)  # type: ignore[misc, arg-type]


def joined(parts: Sequence[Topology]) -> Topology:
    """Number the vertices of several meshes in a row."""

    def shifted(name: str, sizes: list[int]) -> Tensor:
        pairs = zip(parts, accumulate(sizes, initial=0), strict=False)
        return torch.cat([getattr(part, name) + first for part, first in pairs])

    vertices, meshes = [len(part.batch) for part in parts], [part.meshes for part in parts]
    return Topology(
        shifted("faces", vertices),
        shifted("sources", vertices),
        shifted("targets", vertices),
        torch.cat([part.corner_signs for part in parts]),
        torch.cat([part.edge_signs for part in parts]),
        shifted("batch", meshes),
        sum(meshes),
    )


def topology_of(given: Any, count: int, has_mirrors: bool) -> Topology:
    """Check the faces of a mesh of `count` vertices, and find its edges."""
    faces = _checked_faces(given, count)
    starts, ends = faces.ravel(), np.roll(faces, -1, 1).ravel()
    first, second = _shared_edges(faces, starts, ends, count)
    clashes = starts[first] == starts[second]
    if has_mirrors:
        signs = _corner_signs(starts, first, second, clashes, count)
    elif clashes.any():
        raise _unoriented(starts, ends, first, second, clashes)
    else:
        signs = np.ones(len(starts), np.int8)
    # A half-edge is a message to its start. One that has no opposite is also one to its end.
    forwards, backwards = np.ones((2, len(starts)), bool)
    forwards[second[clashes]] = backwards[first] = backwards[second[~clashes]] = False
    targets = np.concatenate([starts[forwards], ends[backwards]])
    sources = np.concatenate([ends[forwards], starts[backwards]])
    across = signs * signs[_next(np.arange(len(signs)))]
    order = np.argsort(targets, kind="stable")
    across = np.concatenate([across[forwards], across[backwards]])[order]
    arrays = faces, sources[order], targets[order], signs.reshape(-1, 3), across
    return Topology(*map(torch.from_numpy, (*arrays, np.zeros(count, np.int64))))  # type: ignore[arg-type]


def _checked_faces(given: Any, count: int) -> Array:
    if isinstance(given, list | tuple):
        for number, face in enumerate(given):
            if hasattr(face, "__len__") and len(face) != 3:
                raise ValueError(f"face {number} has {len(face)} corners. Split it into triangles.")
    faces = np.array(given.tolist() if _is_wrapped(given) else _on_cpu(given))
    if faces.shape[:1] == (0,) or faces.shape == (3, 0):
        return np.zeros((0, 3), np.int64)
    if faces.ndim != 2 or faces.shape[1] != 3:
        cure = "" if faces.ndim != 2 else " Split larger faces into triangles."
        cure += " For PyTorch Geometric's layout, pass face.T." * (faces.shape[:1] == (3,))
        raise ValueError(f"faces must have the shape [faces, 3], got {list(faces.shape)}.{cure}")
    if faces.dtype.kind not in "iu":
        raise TypeError(f"faces must hold whole numbers, got {faces.dtype}")
    if len(strays := np.flatnonzero((faces < 0) | (faces >= count))):
        is_from_one = faces.min() >= 1 and faces.max() == count
        raise IndexError(
            f"face {strays[0] // 3} has the vertex {faces.flat[strays[0]]}, but the {count} "
            "vertices are counted from 0." + " These count from 1: subtract it." * int(is_from_one)
        )
    if len(repeats := np.flatnonzero(faces == np.roll(faces, 1, 1))):
        face = repeats[0] // 3
        raise ValueError(f"face {face} is degenerate: {faces[face].tolist()} repeats a vertex")
    return np.ascontiguousarray(faces, np.int64)


def _is_wrapped(given: Any) -> bool:
    """Under `torch.func`, numpy cannot reach a tensor's memory."""
    return isinstance(given, Tensor) and torch._C._are_functorch_transforms_active()


def _on_cpu(given: Any) -> Any:
    return given.numpy(force=True) if isinstance(given, Tensor) else given


def _shared_edges(faces: Array, starts: Array, ends: Array, count: int) -> tuple[Array, Array]:
    """Return the earlier and the later half-edge of each edge that is not on the boundary."""
    keys = np.minimum(starts, ends) * count + np.maximum(starts, ends)
    order = np.argsort(keys, kind="stable")
    is_pair = np.diff(keys[order]) == 0
    first, second = order[:-1][is_pair], order[1:][is_pair]
    opposite = np.roll(faces, 1, 1).ravel()
    if len(twins := np.flatnonzero(opposite[first] == opposite[second])):
        one, other = first[twins[0]] // 3, second[twins[0]] // 3
        raise ValueError(f"face {other} repeats face {one}: both join {faces[one].tolist()}")
    if len(crowded := order[:-2][is_pair[1:] & is_pair[:-1]]):
        key = keys[crowded[0]]
        sharing = np.flatnonzero(keys == key) // 3
        raise ValueError(
            f"the edge between vertices {key // count} and {key % count} is non-manifold: it is in "
            f"{len(sharing)} faces ({', '.join(map(str, sharing[:8]))}), and a surface allows two"
        )
    return first, second


def _next(corners: Array) -> Array:
    return np.where(corners % 3 == 2, corners - 2, corners + 1)


def _sheets(count: int, first: Array, second: Array, flips: Array) -> Array:
    """Glue things that have two sides, and return [thing, side]: the least side that it joins."""
    labels = np.arange(2 * count)
    left = np.concatenate([2 * first, 2 * first + 1])
    right = np.concatenate([2 * second + flips, 2 * second + ~flips])
    while len(left):
        np.minimum.at(labels, np.maximum(left, right), np.minimum(left, right))
        while ((further := labels[labels]) != labels).any():
            labels = further
        left, right = labels[left], labels[right]
        apart = left != right
        left, right = left[apart], right[apart]
    return labels.reshape(-1, 2)


def _corner_signs(starts: Array, first: Array, second: Array, clashes: Array, count: int) -> Array:
    """Wind each vertex's fan as its first face. Two fans at one vertex have no common winding."""
    after = _next(second)
    partners = np.concatenate([np.where(clashes, second, after), np.where(clashes, after, second)])
    corners = np.concatenate([first, _next(first)])
    roots, flips = np.divmod(_sheets(len(starts), corners, partners, np.tile(clashes, 2))[:, 0], 2)
    fans = np.bincount(starts[roots == np.arange(len(starts))], minlength=count)
    return np.where(fans[starts] == 1, 1 - 2 * flips, 0).astype(np.int8)


def _unoriented(
    starts: Array, ends: Array, first: Array, second: Array, clashes: Array
) -> ValueError:
    sheets = _sheets(len(starts) // 3, first // 3, second // 3, clashes)
    is_twisted = clashes & (sheets[:, 0] == sheets[:, 1])[first // 3]
    pair = (is_twisted if is_twisted.any() else clashes).argmax()
    place = (
        f"faces {first[pair] // 3} and {second[pair] // 3} both run from vertex "
        f"{starts[first[pair]]} to vertex {ends[first[pair]]}"
    )
    if is_twisted.any():
        return ValueError(
            f"the mesh is non-orientable: {place}, and no winding of the faces cures that. SO2 "
            "needs an orientation, so build the layers with group: O2."
        )
    return ValueError(
        f"the faces' winding is inconsistent: {place}. SO2 takes its orientation from it. Wind "
        "them alike, as trimesh's fix_normals() does, or build the layers with group: O2."
    )
