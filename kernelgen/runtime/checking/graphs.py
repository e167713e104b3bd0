"""The check for graphs, whose symmetries give the nodes of each graph new numbers."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..graph.arrays import Array, owners, starts_of
from ..graph.layers import GraphType
from ..graph.prepared import Graph
from ..graph.topology import Topology, pair_keys
from .check import checker
from .domain import INVARIANT, Domain, Group, Motion
from .tracing import Step

_RELABELLINGS = 3
_BY_NUMBER = "so it depends on node numbers."
_CAUSES = (
    (
        r"getitem|setitem|narrow|select|split|chunk|unbind|gather|in place",
        f"it picks rows by their place, {_BY_NUMBER}",
    ),
    (
        r"cum|roll|flip|diff|conv|pool|lstm|gru|rnn",
        f"it reads the rows as a sequence, {_BY_NUMBER}",
    ),
    (
        r"flatten|view|reshape|transpose|permute|^t$|^get$|linear|matmul",
        f"it treats rows as channels, {_BY_NUMBER} Use pool_graphs first.",
    ),
    (r"embedding", f"it looks up a vector for each number, {_BY_NUMBER}"),
)


def _renumbered_lists(starts: Array, entries: Array, numbers: Array) -> tuple[Array, Array, Array]:
    """Renumber a sorted list of nodes for each node. Also return the entries' old places."""
    sizes = np.diff(starts)
    order = pair_keys(numbers[owners(sizes)], numbers[entries]).argsort()
    new_starts = starts_of(sizes[numbers.argsort()]).astype(starts.dtype)
    return new_starts, numbers[entries[order]].astype(entries.dtype), order


def _renumbered(graph: Topology, numbers: Array) -> Topology:
    starts, neighbours, links = _renumbered_lists(graph.starts, graph.neighbours, numbers)
    rows, members, relations = _renumbered_lists(graph.rows, graph.members, numbers)
    ends = numbers[np.stack([graph.sources, graph.targets])].astype(graph.sources.dtype)
    sources, targets = np.ascontiguousarray(ends[:, np.lexsort(ends)])
    return Topology(
        graph.labels[numbers.argsort()],
        *(starts, neighbours, graph.links[links]),
        *(rows, members, graph.relations[relations]),
        *(sources, targets),
    )


class GraphDomain(Domain):
    """Tensors are [rows, ...], and a symmetry is the seed of a relabelling."""

    channel_axis = -1
    causes = _CAUSES
    constant_cause = (
        "it combines the data with a tensor that does not move with the nodes, such as a "
        f"positional embedding, {_BY_NUMBER}"
    )

    def __init__(self, steps: Sequence[Step], inputs: Sequence[Any], kinds: Sequence[Any]) -> None:
        calls = [step for step in steps if step.is_typed and hasattr(step.module, "package")]
        graphs = [other for step in calls for other in step.others if isinstance(other, Graph)]
        if not graphs:
            raise ValueError("check_equivariance expects a model with a layer of this package.")
        given = [value for value in inputs if isinstance(value, Graph)]
        if len({id(graph) for graph in given if graph in graphs}) > 1:
            raise ValueError("check_equivariance expects one graph or batch, got several.")
        self._graph, self._catalogue = graphs[0], calls[0].module.package.catalogue
        if self._graph not in given and not any(map(self._is_edge_index, inputs)):
            raise ValueError(
                "check_equivariance cannot relabel this model's graph. Pass the model a prepared "
                "graph, an edge_index or a PyG Data, as in check_equivariance(model, x, graph)."
            )
        settings = self._catalogue.settings
        # A model that prepares its own graph may read the labels from its features.
        self.varies_inputs = self._graph in given or not (
            settings.node_labels or settings.edge_labels
        )
        self._numbers, self._relabelled = cache(self._draw), cache(self._relabel)
        self._edges = Motion("edges", self._move_edges)

    def group(self, kind: Any) -> Group:
        """Return the relabellings to try."""
        return frozenset(range(_RELABELLINGS))

    def describe(self, group: Group) -> str:
        """Count the relabellings."""
        return f"{len(group)} relabellings of the nodes"

    def motions(self, kind: Any) -> list[Motion]:
        """Return a motion for each summand."""
        return [self._rows(summand) for summand in kind.summands]

    def guesses(self, x: Tensor) -> Iterator[Motion]:
        """Yield a row for each node, member or edge."""
        yield from (self._rows("trivial"), self._rows("neighbours"), self._edges)

    def input_motion(self, x: Tensor, reader: Step | None) -> Motion:
        """Go by the number of rows. An `edge_index` gets the new numbers."""
        graph = self._graph
        if self._is_edge_index(x):
            return Motion("edge_index", lambda index, seed: self._numbers(seed).to(index)[index])
        if reader and any(
            weight.value is x for weight in reader.parents[len(reader.module.source) :]
        ):
            return self._edges
        heights = graph.num_nodes, graph.num_rows, graph.num_edges
        fitting = zip(self.guesses(x), heights, strict=True)
        return next((motion for motion, rows in fitting if x.shape[:1] == (rows,)), INVARIANT)

    def moved(self, value: Any, symmetry: Any) -> Any:
        """Relabel the prepared graph."""
        return self._relabelled(symmetry) if value is self._graph else value

    def _is_edge_index(self, x: Any) -> bool:
        is_whole = isinstance(x, Tensor) and not x.is_floating_point()
        return is_whole and np.array_equal(x.cpu(), self._graph._structure.given)

    def _draw(self, seed: int) -> Tensor:
        """Shuffle each graph's nodes. The first draw is a cycle, so that every node moves."""
        batch = self._graph.batch.cpu().numpy()
        order = np.lexsort([np.random.default_rng(seed).random(len(batch)), batch])
        if seed:
            return torch.from_numpy(order)
        starts = starts_of(self._graph._structure.sizes)
        following = np.arange(1, len(batch) + 1)
        following = np.where(following == starts[batch + 1], starts[batch], following)
        return torch.from_numpy(order[following][order.argsort()])

    def _relabel(self, seed: int) -> Graph:
        found, numbers = self._graph._structure, self._numbers(seed).numpy()
        topology = _renumbered(found.topology, numbers)
        classes = self._catalogue.classify(topology)
        moved = found._replace(
            given=numbers[found.given], topology=topology, classification=classes
        )
        return Graph(moved, self._graph.device)

    def _rows(self, summand: str) -> Motion:
        kind = GraphType((summand,), 1)

        def move(x: Tensor, seed: int) -> Tensor:
            if list(x.shape[:1]) != kind.rows(self._graph):
                raise ValueError(f"{summand} fields cannot have the shape {list(x.shape)} here")
            return kind.transform(x, self._graph, self._numbers(seed))  # type: ignore[no-any-return]

        return Motion(summand, move)

    def _move_edges(self, x: Tensor, seed: int) -> Tensor:
        found = self._graph._structure
        if x.shape[:1] != (self._graph.num_edges,):
            raise ValueError("no row for each edge")
        if not found.joins_all_pairs:
            return x  # edges keep the order in which they were given
        return x[torch.from_numpy(np.lexsort(self._numbers(seed).numpy()[found.edge_index]))]


check_equivariance = checker(GraphDomain)
