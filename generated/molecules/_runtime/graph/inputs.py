"""Graphs as Python programs hold them, checked and brought to one form."""

import operator
import re
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .arrays import Array, owners, starts_of
from .settings import Labels

NODE_BITS = 26


class EdgeList(NamedTuple):
    """Graphs side by side, of `sizes` nodes each. Labels are numbers, text or one-hot."""

    edge_index: Array
    sizes: Array
    node_labels: Array | None = None
    edge_labels: Array | None = None
    names: Sequence[object] | None = None

    @property
    def nodes(self) -> int:
        """The number of nodes in all the graphs."""
        return int(self.sizes.sum())

    @property
    def batch(self) -> Array:
        """Each node's graph."""
        return owners(self.sizes)

    def name(self, node: int) -> str:
        """Name a node as its user knows it."""
        return str(node) if self.names is None else repr(self.names[node])


def is_pyg(graph: object) -> bool:
    """Tell whether this is a PyTorch Geometric `Data` or `Batch`."""
    return _is_instance(graph, "torch_geometric.data", "Data")


def is_collection(graphs: object) -> bool:
    """Tell whether this is a PyG data set, or a list of graphs that is no edge_index."""
    if isinstance(graphs, list | tuple):
        return bool(graphs) and all(is_pyg(graph) or is_networkx(graph) for graph in graphs)
    return _is_instance(graphs, "torch_geometric.data", "Dataset")


def is_networkx(graph: object) -> bool:
    """Tell whether this is a networkx graph."""
    return _is_instance(graph, "networkx", "Graph")


def _is_instance(value: object, module: str, name: str) -> bool:
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


def edge_list(graph: Any, wants: tuple[bool, bool], **given: Any) -> EdgeList:
    """Read an edge_index, a PyG graph or a networkx graph, with the labels that `wants` asks for.

    `given` holds those arguments of `_checked` that the caller has. They override the graph's own.
    """
    if is_pyg(graph):
        parts = _pyg_parts(graph)
    elif is_networkx(graph):
        parts = _networkx_parts(graph, wants)
    else:
        parts = {"edge_index": graph}
    parts |= {key: value for key, value in given.items() if value is not None}
    for key, wanted in zip(("node_labels", "edge_labels"), wants, strict=True):
        if not wanted:
            parts.pop(key, None)
    return _checked(**parts)


def _pyg_parts(data: Any) -> dict[str, Any]:
    found = data.to_dict()
    if "edge_index" not in found and ("adj_t" in found or "face" in found):
        raise ValueError("the Data has no edge_index. Convert its adj_t or its faces to one.")
    return {
        "edge_index": found.get("edge_index", []),
        "num_nodes": data.num_nodes,
        "batch": found.get("batch"),
        "graphs": len(found["ptr"]) - 1 if "ptr" in found else 0,
        "node_labels": found.get("node_labels", found.get("x")),
        "edge_labels": found.get("edge_labels", found.get("edge_attr")),
    }


def _networkx_parts(graph: Any, wants: tuple[bool, bool]) -> dict[str, Any]:
    numbers = {name: number for number, name in enumerate(graph)}
    # GraphML's defaults for an attribute arrive as these.
    defaults = [graph.graph.get(f"{kind}_default", {}).get("label") for kind in ("node", "edge")]
    edges = list(graph.edges(data="label", default=defaults[1]))
    if not graph.is_directed():
        edges += [(target, source, label) for source, target, label in edges]
    parts: dict[str, Any] = {
        "edge_index": [[numbers[edge[end]] for edge in edges] for end in (0, 1)],
        "num_nodes": len(numbers),
        "names": list(numbers),
    }
    labelled = list(graph.nodes(data="label", default=defaults[0])), edges
    for kind, items, wanted in zip(("node", "edge"), labelled, wants, strict=True):
        bare = [item[:-1] for item in items if item[-1] is None] if wanted else items
        if not bare:
            parts[f"{kind}_labels"] = [str(item[-1]) for item in items]
        elif len(bare) < len(items):
            name = " -> ".join(map(repr, bare[0]))
            raise ValueError(f"the {kind} {name} has no 'label' attribute, though others do.")
    return parts


def _checked(
    edge_index: Any,
    num_nodes: Any = None,
    batch: Any = None,
    graphs: int = 0,
    node_labels: Any = None,
    edge_labels: Any = None,
    names: Sequence[object] | None = None,
) -> EdgeList:
    edges = _array(edge_index)
    if edges.size == 0 and edges.ndim:
        edges = np.empty((2, 0), np.int64)
    if edges.ndim != 2 or len(edges) != 2 or edges.dtype.kind not in "iu":
        found = f"{list(edges.shape)} {edges.dtype}" if edges.ndim else type(edge_index).__name__
        raise ValueError(
            "expected an edge_index of whole numbers [2, edges], a PyG Data or Batch, or a "
            f"networkx graph, got {found}." + " Transpose it." * (edges.shape[1:] == (2,))
        )
    low, high = (int(edges.min()), int(edges.max())) if edges.size else (0, -1)
    if num_nodes is None:
        num_nodes = high + 1 if batch is None else len(batch)
    nodes = operator.index(num_nodes)
    if not 0 <= nodes <= 1 << NODE_BITS:
        raise ValueError(f"expected 0 to {1 << NODE_BITS:,} nodes, got {nodes:,}.")
    if low < 0 or high >= nodes:
        row, column = np.argwhere((edges < 0) | (edges >= nodes))[0]
        raise IndexError(
            f"edge_index[{row}, {column}] is {edges[row, column]}, out of range for {nodes} nodes."
        )
    edges = edges.astype(np.int64)
    return EdgeList(
        edges,
        np.array([nodes]) if batch is None else _sizes(_array(batch), nodes, graphs, edges),
        _labels(node_labels, nodes, "node"),
        _labels(edge_labels, edges.shape[1], "edge"),
        names,
    )


def _array(values: Any) -> Array:
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        values = values.double() if values.is_floating_point() else values
    return np.asarray(values)


def _sizes(batch: Array, nodes: int, graphs: int, edges: Array) -> Array:
    is_whole = batch.shape == (nodes,) and (batch.dtype.kind in "iu" or not nodes)
    if not is_whole or (np.diff(batch, prepend=0) < 0).any() or (batch >> NODE_BITS).any():
        raise ValueError(f"batch must give each of the {nodes} nodes its graph, in rising order.")
    sources, targets = batch[edges]
    if (across := np.flatnonzero(sources != targets)).size:
        at = across[0]
        raise ValueError(
            f"the edge {edges[0, at]} -> {edges[1, at]} joins graph {sources[at]} to graph "
            f"{targets[at]}."
        )
    return np.bincount(batch.astype(np.int64), minlength=graphs)


def _labels(values: Any, count: int, kind: str) -> Array | None:
    if values is None:
        return None if count else np.empty(0, np.int64)
    is_mixed = isinstance(values, list | tuple) and len({*map(type, values)} - {list}) > 1
    labels = _array([*map(str, values)] if is_mixed else values)
    if labels.ndim not in (1, 2) or len(labels) != count:
        raise ValueError(f"expected {count} {kind} labels, got the shape {list(labels.shape)}.")
    if not count:
        return np.empty(0, np.int64)
    if labels.ndim == 2 and labels.shape[1] == 1 and labels.dtype.kind != "f":
        labels = labels[:, 0]
    if labels.dtype.kind not in "biuf":
        return np.array(
            [str(tuple(row)) for row in labels.tolist()] if labels.ndim == 2 else labels, str
        )
    if labels.ndim == 1:
        return labels
    wrong = ((labels == 1).sum(1) != 1) | ((labels != 0).sum(1) != 1)
    if wrong.any():
        raise ValueError(
            f"{kind} labels must be numbers, text or one-hot rows, and that of {kind} "
            f"{wrong.argmax()} is none of these. Give them as {kind}_labels."
        )
    return labels.astype(bool)


def plain_labels(labels: Array, first: int = 0) -> Array:
    """Replace one-hot rows by the numbers that they stand for."""
    return labels if labels.ndim == 1 else labels.argmax(1) + first


def label_name(label: object) -> str:
    """Spell a label in one way, whether it came as 1, 1.0, True, or any of these as text."""
    text = str(label)
    if re.fullmatch(r"-?[0-9]+\.[0-9]*(e[-+]?[0-9]+)?", text):
        return str(int(float(text))) if float(text).is_integer() else f"{float(text):.7g}"
    return {"true": "1", "false": "0"}.get(text.lower(), text)


def label_numbers(labels: Array | None, known: Labels | None, count: int, kind: str) -> Array:
    """Number labels by their place among the known ones. Any other is -1."""
    if known is None or not count:
        return np.zeros(count, np.int32)
    if labels is None:
        raise ValueError(
            f"this package's classes depend on {kind} labels, and the graph has none. "
            f"Give {kind}_labels."
        )
    distinct, which = np.unique(plain_labels(labels, known.first), return_inverse=True)
    numbers = {name: number for number, name in enumerate(known.names)}
    return np.array([numbers.get(label_name(name), -1) for name in distinct.tolist()], np.int32)[
        which
    ]


def side_by_side(lists: Sequence[EdgeList]) -> EdgeList:
    """Join graphs. Labels are kept, as text, if every graph has them."""
    firsts = starts_of(np.array([edges.nodes for edges in lists]))
    labels = [
        None
        if any(part is None for part in parts)
        else np.concatenate([plain_labels(part).astype(str) for part in parts if part is not None])
        for parts in ([e.node_labels for e in lists], [e.edge_labels for e in lists])
    ]
    edge_index = np.concatenate([edges.edge_index for edges in lists], 1)
    edge_index += firsts[owners(np.array([edges.edge_index.shape[1] for edges in lists]))]
    return EdgeList(
        edge_index,
        np.concatenate([edges.sizes for edges in lists]),
        labels[0],
        labels[1],
        names=lists[0].names if len(lists) == 1 else None,
    )
