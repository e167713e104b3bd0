"""Nodes and edges of a groupoid's classes, ready for its layers."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from .elements import Indices, as_array, as_indices, by_class, products, read_elements
from .plan import Classes
from .routes import Route, plan_route

Device = torch.device | str | None


class Edges(NamedTuple):
    """One class's edges, with the index of each one's element at the source and at the target."""

    index: Tensor  # type: ignore[assignment]
    at_source: Tensor
    at_target: Tensor


class Structure:
    """What `prepare` and `batch` return. It never changes.

    Attributes:
        num_nodes: The count of each class of nodes.
        num_parts: How many structures were batched into this one.
        batch: For each class of nodes, the part that each belongs to.
    """

    def __init__(
        self, classes: Classes, sizes: Indices, edges: Mapping[str, Indices], device: Device
    ) -> None:
        """Take the counts [part, class of nodes], and checked edges as `plan_route` reads them."""
        self.classes, self._sizes, self._edges = classes, sizes, edges
        self._nodes = {node.name: node for node in classes.nodes}
        self.num_nodes: dict[str, int] = dict(zip(self._nodes, sizes.sum(0).tolist(), strict=True))
        self.num_parts = len(sizes)
        self.device = torch.empty(0, device=device).device
        self.routes: dict[str, Route] = {}
        with torch.inference_mode(False):
            self.batch = {
                name: torch.tensor(np.arange(len(sizes)).repeat(counts), device=self.device)
                for name, counts in zip(self._nodes, sizes.T, strict=True)
            }
            for c in classes.edges:
                if edges[c.name].size:
                    ends = self._nodes[c.source], self._nodes[c.target]
                    counts = self.num_nodes[c.source], self.num_nodes[c.target]
                    self.routes[c.name] = plan_route(c, ends, counts, edges[c.name], self.device)

    @property
    def edges(self) -> dict[str, Edges]:
        """A copy of each class's edges, in the order in which they were given."""
        tensors = {name: torch.tensor(e, device=self.device) for name, e in self._edges.items()}
        return {name: Edges(rows[:2], rows[2], rows[3]) for name, rows in tensors.items()}

    def to(self, device: Device, non_blocking: bool = False) -> "Structure":
        """Return the structure on a device."""
        if torch.empty(0, device=device).device == self.device:
            return self
        return Structure(self.classes, self._sizes, self._edges, device)

    def transform(self, frames: Any) -> "Structure":
        """Follow a change of frames, which is given as for `layer.in_type.transform`."""
        given, edges = by_class(frames, list(self._nodes), "frames"), {}
        turns = {
            name: read_elements(given.get(name), node, self.num_nodes[name], f"frames[{name!r}]")
            for name, node in self._nodes.items()
        }
        for c in self.classes.edges:
            edges[c.name] = rows = self._edges[c.name].copy()
            for end, name in enumerate((c.source, c.target)):
                rows[2 + end] = products(self._nodes[name])[turns[name][rows[end]], rows[2 + end]]
        return Structure(self.classes, self._sizes, edges, self.device)

    def relabel(self, numbers: Any) -> "Structure":
        """Give node i of each class the number `numbers[class][i]`, within its part of a batch."""
        new = {name: np.arange(count) for name, count in self.num_nodes.items()}
        for name, value in by_class(numbers, list(new), "numbers").items():
            what, parts = f"numbers[{name!r}]", self.batch[name].cpu().numpy()
            order = as_indices(as_array(value, what), len(parts), what, "nodes")
            if order.shape != parts.shape or len(np.unique(order)) < len(order):
                raise ValueError(f"{what} must list each of the {len(parts)} nodes once")
            if (parts[order] != parts).any():
                raise ValueError(f"{what} moves a node to another part of the batch")
            new[name] = order
        edges = {}
        for c in self.classes.edges:
            sources, targets, *elements = self._edges[c.name]
            edges[c.name] = np.stack([new[c.source][sources], new[c.target][targets], *elements])
        return Structure(self.classes, self._sizes, edges, self.device)

    def __reduce__(self) -> tuple[Any, ...]:
        # A tensor carries the device, so that torch.load's map_location applies to it.
        return _restored, (
            self.classes,
            self._sizes,
            self._edges,
            torch.empty(0, device=self.device),
        )

    def __repr__(self) -> str:
        edges = {name: rows.shape[1] for name, rows in self._edges.items()}
        return f"Structure(nodes={self.num_nodes}, edges={edges}, device='{self.device}')"


def _restored(
    classes: Classes, sizes: Indices, edges: Mapping[str, Indices], like: Tensor
) -> Structure:
    return Structure(classes, sizes, edges, like.device)


def require_structure(value: Any, classes: Classes | None, user: str) -> None:
    """Refuse what `prepare` did not make, or made for another groupoid."""
    if not hasattr(value, "routes"):
        raise TypeError(f"{user} expects a structure from prepare(...), got {type(value).__name__}")
    if classes is not None and value.classes is not classes and value.classes != classes:
        raise ValueError(f"{user} got a structure that was prepared for another groupoid")


def batch(structures: Iterable[Structure]) -> Structure:
    """Join structures, on the first one's device. Each class's tensors join by `torch.cat`."""
    parts = list(structures)
    if not parts:
        raise ValueError("batch expects at least one structure")
    for part in parts:
        require_structure(part, getattr(parts[0], "classes", None), "batch")
    first, edges = parts[0], {}
    for c in first.classes.edges:
        counts = np.array([(p.num_nodes[c.source], p.num_nodes[c.target], 0, 0) for p in parts])
        shifts = zip(parts, counts.cumsum(0) - counts, strict=True)
        edges[c.name] = np.hstack([part._edges[c.name] + shift[:, None] for part, shift in shifts])
    return Structure(first.classes, np.vstack([p._sizes for p in parts]), edges, first.device)
