"""Read `domain.graphs`: paths, inline edges and Python objects, alone or in a list."""

import os
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ...runtime.graph.inputs import EdgeList, edge_list, is_networkx, is_pyg, side_by_side
from ...runtime.graph.topology import pair_keys
from ...spec import Value
from .files import Contents, read_path

_EXPECTED = "a path, or edges such as [[0, 1], [1, 2]]"
_MOST_INLINE_EDGES = 10**7


class Graphs(NamedTuple):
    """All the graphs, and the labels that PyG would give the first one-hot columns."""

    edges: EdgeList
    first_labels: tuple[int, int]


def read_graphs(value: Value, wants: tuple[bool, bool], directed: bool) -> Graphs:
    """Read the graphs. Files and inline edges need not list the reverse of an undirected edge."""
    graphs: list[EdgeList] = []
    firsts: list[tuple[int, int]] = []
    inline: dict[int, EdgeList] = {}  # YAML's aliases may repeat a long list many times
    budget = _MOST_INLINE_EDGES
    for item in [value] if _is_edges(value) else value.items():
        found = item.python_object()
        if isinstance(found, Iterable) and not isinstance(found, str | os.PathLike):
            graphs += _from_python(found, wants)
            continue
        if item.is_list() or item.is_mapping():
            if id(item.node) not in inline:
                inline[id(item.node)] = _inline(item)
            contents = Contents([inline[id(item.node)]])
            budget -= contents.graphs[0].edge_index.shape[1]
            if budget < 0:
                value.fail(f"found over {_MOST_INLINE_EDGES:,} inline edges. Put them in a file.")
        else:
            contents = read_path(item.file_path(_EXPECTED), wants)
        graphs += contents.graphs if directed else map(_both_ways, contents.graphs)
        firsts += filter(None, [contents.first_labels])
    if not sum(graph.nodes for graph in graphs):
        value.fail("found no nodes, expected at least one graph.")
    _refuse_partial_labels(graphs, wants)
    node_first, edge_first = map(min, zip(*firsts or [(0, 0)], strict=True))
    return Graphs(side_by_side(graphs), (node_first, edge_first))


def _refuse_partial_labels(graphs: list[EdgeList], wants: tuple[bool, bool]) -> None:
    labels = [graph.node_labels for graph in graphs], [graph.edge_labels for graph in graphs]
    for kind, parts, wanted in zip(("node", "edge"), labels, wants, strict=True):
        bare = [number for number, part in enumerate(parts) if part is None]
        if wanted and bare and any(part is not None and len(part) for part in parts):
            raise ValueError(f"graph {bare[0]} has no {kind} labels, though others do.")


def _from_python(found: Any, wants: tuple[bool, bool]) -> Iterator[EdgeList]:
    is_one = is_pyg(found) or is_networkx(found) or hasattr(found, "shape")
    for number, graph in enumerate([found] if is_one else found):
        try:
            yield edge_list(graph, wants)
        except (ValueError, IndexError) as error:
            raise ValueError(str(error) if is_one else f"graph {number}: {error}") from None


def _is_edges(value: Value) -> bool:
    """Tell one graph's list of edges from a list of graphs."""
    first = value.items()[0]
    return value.is_list() and first.is_list() and not first.items()[0].is_list()


def _inline(value: Value) -> EdgeList:
    keys = {"edges": value}
    if value.is_mapping():
        keys = value.keys({"edges": "[[0, 1], [1, 2]]"}, ["node_labels", "edge_labels"])
    labelled: dict[str, str] = {}
    if (given := keys.get("node_labels")) and given.is_list():
        labelled = {str(node): label.text("a label") for node, label in enumerate(given.items())}
    elif given:
        pairs = given.pairs("a list of labels, or a mapping from nodes to labels")
        labelled = {node.text(): label.text("a label") for node, label in pairs}
    numbers = {name: number for number, name in enumerate(labelled)}
    edges = []
    for edge in keys["edges"].items():
        if len(ends := edge.items()) != 2:
            edge.fail(f"found {len(ends)} values, expected an edge [source, target].")
        edges.append([numbers.setdefault(end.text("a node"), len(numbers)) for end in ends])
        if given and len(numbers) > len(labelled):
            edge.fail(f"the node {list(numbers)[-1]!r} has no label in node_labels.")
    edge_labels = None
    if "edge_labels" in keys:
        edge_labels = np.array([label.text("a label") for label in keys["edge_labels"].items()])
        if len(edge_labels) != len(edges):
            keys["edge_labels"].fail(f"found {len(edge_labels)} labels for {len(edges)} edges.")
    node_labels = np.array([*labelled.values()]) if given else None
    return EdgeList(
        np.array(edges).T, np.array([len(numbers)]), node_labels, edge_labels, [*numbers]
    )


def _both_ways(graph: EdgeList) -> EdgeList:
    edges, labels = graph.edge_index, graph.edge_labels
    lone = ~np.isin(pair_keys(*edges[::-1]), pair_keys(*edges))
    return graph._replace(
        edge_index=np.concatenate([edges, edges[::-1, lone]], 1),
        edge_labels=None if labels is None else np.concatenate([labels, labels[lone]]),
    )
