"""Prepared graphs: classified once, and then usable by every layer of their package."""

import contextlib
from collections.abc import Callable, Hashable, Iterable
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
import torch
from torch import Tensor

from ..forms import eager
from .arrays import Array, owners, starts_of
from .catalogue import UNSEEN, Catalogue, Classification
from .inputs import EdgeList, edge_list, is_collection, is_pyg, label_numbers
from .settings import Settings
from .topology import Topology, coded_edges, joined, topology

Derived = TypeVar("Derived")


class Structure(NamedTuple):
    """What `prepare` finds for the package of this digest, from the edge_index `given`."""

    package: str
    joins_all_pairs: bool
    given: Array
    sizes: Array
    topology: Topology
    classification: Classification

    def centres(self) -> Array:
        """Return each row's node."""
        return owners(np.diff(self.topology.rows))

    def batch(self) -> Array:
        """Return each node's graph."""
        return owners(self.sizes)

    @property
    def edge_index(self) -> Array:
        """The edges that can have weights."""
        if not self.joins_all_pairs:
            return self.given
        ends = np.stack([self.topology.sources, self.topology.targets])
        return ends[:, ends[0] != ends[1]]


class Graph:
    """One graph or a batch, with the class of each node and edge. `prepare` makes it.

    A `neighbours` feature has a row for each member of each node's neighbourhood, sorted by
    `centre` and then by `member`.
    """

    def __init__(self, structure: Structure, device: torch.device) -> None:
        self._structure, self._device = structure, device
        self._derived: dict[Hashable, Any] = {}

    @property
    def device(self) -> torch.device:
        """Where `centre`, `member`, `batch` and `edge_index` are."""
        return self._device

    @property
    def num_nodes(self) -> int:
        """The number of rows of a `trivial` feature."""
        return len(self._structure.topology.labels)

    @property
    def num_rows(self) -> int:
        """The number of rows of a `neighbours` feature."""
        return len(self._structure.topology.members)

    @property
    def num_edges(self) -> int:
        """The number of columns of `edge_index`."""
        return self.derived("edges", lambda found: int(found.edge_index.shape[1]))

    @property
    def num_graphs(self) -> int:
        """The number of graphs in the batch."""
        return len(self._structure.sizes)

    @property
    def centre(self) -> Tensor:
        """For each row, the node whose neighbourhood it belongs to."""
        return self._tensor("centre", Structure.centres)

    @property
    def member(self) -> Tensor:
        """For each row, the node that it stands for."""
        return self._tensor("member", lambda found: found.topology.members)

    @property
    def batch(self) -> Tensor:
        """For each node, its graph."""
        return self._tensor("batch", Structure.batch)

    @property
    def edge_index(self) -> Tensor:
        """The edges in the order of `edge_weight`: as given, or all pairs under `hops: all`."""
        return self._tensor("edge_index", lambda found: found.edge_index)

    @property
    def coverage(self) -> float:
        """The share of the edges whose class has a kernel of its own."""
        graph, classes = self._structure.topology, self._structure.classification.classes
        is_kept = classes[graph.sources != graph.targets] != UNSEEN
        return float(is_kept.mean()) if len(is_kept) else 1.0

    def to(self, device: torch.device | str | int, non_blocking: bool = False) -> "Graph":
        """Return the graph on a device. Its tables are copied there when they are first used."""
        device = torch.empty(0, device=device).device
        moved = Graph(self._structure, device)
        moved._derived = self._derived
        return moved

    def cpu(self) -> "Graph":
        """Return the graph on the CPU."""
        return self.to("cpu")

    def cuda(self, device: int | None = None, non_blocking: bool = False) -> "Graph":
        """Return the graph on a GPU."""
        return self.to("cuda" if device is None else device)

    def __reduce__(self) -> tuple[Any, ...]:
        return Graph, (self._structure, self._device)

    def __repr__(self) -> str:
        return (
            f"Graph(graphs={self.num_graphs}, nodes={self.num_nodes}, edges={self.num_edges}, "
            f"rows={self.num_rows}, coverage={self.coverage:.1%}, device='{self._device}')"
        )

    def derived(self, key: Hashable, make: Callable[[Structure], Derived]) -> Derived:
        """Return tables that are made from the graph at their first use, and then kept."""
        if key not in self._derived:
            with torch.inference_mode(False), torch._C._DisableFuncTorch():
                self._derived[key] = make(self._structure)
        return cast(Derived, self._derived[key])

    def _tensor(self, name: str, find: Callable[[Structure], Array]) -> Tensor:
        return self.derived(
            (name, self._device),
            lambda found: torch.from_numpy(find(found).astype(np.int64)).to(self._device),
        )


def structure_for(graph: object, package: str, user: str) -> Structure:
    """Return what a graph was prepared to, or refuse it if that was not for this package."""
    structure = getattr(graph, "_structure", None)
    if structure is None:
        raise TypeError(
            f"{user} expects a prepared graph, got {type(graph).__name__}. Pass it through "
            "this package's prepare() first."
        )
    if structure.package != package:
        raise ValueError(
            f"{user} got a graph that was prepared for another package, or for another build of "
            "this one. Prepare it again with this package's prepare()."
        )
    return cast(Structure, structure)


@eager
def prepare(
    catalogue: Catalogue, package: str, graph: Any, num_nodes: int | None, given: dict[str, Any]
) -> Graph:
    """Classify a graph, or join those that already are."""
    settings = catalogue.settings
    wants = settings.node_labels is not None, settings.edge_labels is not None
    if num_nodes is None and all(value is None for value in given.values()):
        if is_collection(graph):
            return batch(package, [prepare(catalogue, package, g, None, given) for g in graph])
        if is_pyg(graph) and (attached := _attached(package, graph)):
            with contextlib.suppress(ValueError):  # x may have become features of another kind
                if not _has_labels(attached._structure, edge_list(graph, wants), settings):
                    attached = None
            if attached:
                return attached
    edges = edge_list(graph, wants, num_nodes=num_nodes, **given)
    found = topology(edges, settings)
    classification = catalogue.classify(found)
    if not settings.shared:
        _refuse_unseen(edges, found, classification)
    joins_all_pairs = settings.hops is None
    structure = Structure(
        package, joins_all_pairs, edges.edge_index, edges.sizes, found, classification
    )
    return Graph(structure, _device_of(graph))


def _device_of(graph: Any) -> torch.device:
    edges = graph.edge_index if is_pyg(graph) else graph
    return edges.device if isinstance(edges, Tensor) else torch.device("cpu")


def _attached(package: str, data: Any) -> Graph | None:
    """Join the graphs that a transform attached, unless a later one has changed the edges."""
    parts = getattr(data, "graph", None)
    parts = parts if isinstance(parts, list) else [parts]
    if not parts or not all(
        isinstance(p, Graph) and p._structure.package == package for p in parts
    ):
        return None
    graph, edges = batch(package, parts), edge_list(data, (False, False))
    if graph.num_nodes != edges.nodes or not np.array_equal(
        graph._structure.given, edges.edge_index
    ):
        return None
    return graph.to(_device_of(data))


def _has_labels(found: Structure, edges: EdgeList, settings: Settings) -> bool:
    """Tell whether a graph's labels are still those that it was classified with."""
    graph = found.topology
    nodes = label_numbers(edges.node_labels, settings.node_labels, edges.nodes, "node")
    if settings.edge_labels and not np.array_equal(coded_edges(edges, settings)[2], graph.links):
        return False
    return np.array_equal(nodes, graph.labels)


def _refuse_unseen(edges: EdgeList, graph: Topology, classification: Classification) -> None:
    unseen = np.flatnonzero(classification.classes == UNSEEN)
    if len(unseen):
        of_edges = unseen[graph.sources[unseen] != graph.targets[unseen]]
        first = of_edges[0] if len(of_edges) else unseen[0]
        source, target = edges.name(graph.sources[first]), edges.name(graph.targets[first])
        what = f"edge {source} -> {target}" if len(of_edges) else f"node {source}"
        raise ValueError(
            f"the class of the {what} has no kernel in this package, and the spec says "
            f"'unseen: error' ({len(of_edges):,} edges and {len(unseen) - len(of_edges):,} nodes "
            "have none). Add such graphs to the spec, raise max_weights, or use 'unseen: shared'."
        )


@eager
def batch(package: str, graphs: Iterable[Graph]) -> Graph:
    """Put prepared graphs side by side, on the first one's device."""
    graphs = list(graphs)
    parts = [structure_for(graph, package, "batch") for graph in graphs]
    if len(parts) < 2:
        if not parts:
            raise ValueError("batch expects at least one graph, got none.")
        return graphs[0]
    _, joins_all_pairs, edges, sizes, topologies, classifications = zip(*parts, strict=True)
    firsts = starts_of(np.array([len(part.labels) for part in topologies]))[:-1]
    structure = Structure(
        package,
        joins_all_pairs[0],
        np.concatenate(edges, 1) + firsts.repeat([part.shape[1] for part in edges]),
        np.concatenate(sizes),
        joined(topologies),
        Classification(*map(np.concatenate, zip(*classifications, strict=True))),
    )
    return Graph(structure, graphs[0].device)
