"""Read TU folders, graph6, GraphML and edge lists. Errors name the file and the line."""

import contextlib
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import ParseError

import numpy as np

from ...runtime.graph.arrays import Array
from ...runtime.graph.inputs import EdgeList, edge_list
from ...spec.values import quoted
from .edge_lists import read_edge_list
from .text import Row, check_size, lines, rows


class Contents(NamedTuple):
    """Graphs, and for a TU folder the node and edge labels of PyG's first one-hot columns."""

    graphs: list[EdgeList]
    first_labels: tuple[int, int] | None = None


def read_path(path: Path, wants: tuple[bool, bool]) -> Contents:
    """Read a folder as a TU data set, and a file by its suffix."""
    try:
        if path.is_dir():
            return _read_tu(path)
        if path.suffix.lower() in (".g6", ".graph6", ".s6", ".sparse6"):
            return Contents(_read_graph6(path))
        if path.suffix.lower() in (".graphml", ".xml"):
            return Contents(_read_graphml(path, wants))
        return Contents([read_edge_list(path)])
    except OSError as error:
        raise ValueError(f"cannot read {error.filename or path}: {error.strerror}.") from None


def _read_graph6(path: Path) -> list[EdgeList]:
    import networkx as nx

    graphs = []
    for number, line in enumerate(lines(path), 1):
        code = line.strip().removeprefix(">>graph6<<").removeprefix(">>sparse6<<").encode()
        if code and not code.startswith(b"#"):
            is_sparse = code.startswith(b":")
            try:
                if (
                    not all(63 <= byte <= 126 for byte in code[is_sparse:])
                    or b"~~" in code[: 2 + is_sparse]
                ):
                    raise ValueError("it has a character outside ? to ~, or too many nodes")
                graph = (nx.from_sparse6_bytes if is_sparse else nx.from_graph6_bytes)(code)
            except (nx.NetworkXError, ValueError, IndexError) as error:
                raise ValueError(
                    f"{path}:{number}: {quoted(line)} is no graph6: {error}."
                ) from None
            graphs.append(edge_list(graph, (False, False)))
    return graphs


def _read_graphml(path: Path, wants: tuple[bool, bool]) -> list[EdgeList]:
    import networkx as nx

    check_size(path)
    try:
        return [edge_list(graph, wants) for graph in nx.GraphMLReader()(path=path)] or [
            edge_list(nx.read_graphml(path), wants)  # which supplies a missing namespace
        ]
    except (ParseError, nx.NetworkXError, ValueError, LookupError) as error:
        raise ValueError(f"{path}: cannot read the GraphML: {error}") from None


def _read_tu(folder: Path) -> Contents:
    found = [
        path
        for pattern in ("*", "raw/*", "*/*")
        for path in sorted(folder.glob(pattern))
        if path.name.lower().endswith("_a.txt") and not path.name.startswith(".")
    ]
    if len(set(found)) != 1:
        names = ", ".join(sorted({path.name for path in found})) or "none"
        raise ValueError(f"{folder}: expected a TU data set with one NAME_A.txt, found {names}.")
    edges_path = found[0]
    stem = edges_path.name[: -len("A.txt")]
    beside = {path.name.lower(): path for path in edges_path.parent.iterdir()}
    paths = [
        beside.get(f"{stem}{part}.txt".lower(), edges_path.with_name(f"{stem}{part}.txt"))
        for part in ("graph_indicator", "node_labels", "edge_labels")
    ]
    batch, edges = _integers(paths[0], 1)[:, 0], _integers(edges_path, 2).T - 1
    _refuse(paths[0], np.diff(batch, prepend=batch[:1]) < 0, "the graphs' numbers must not fall")
    is_outside = (edges.min(0) < 0) | (edges.max(0) >= len(batch))
    _refuse(edges_path, is_outside, f"nodes are numbered from 1 to {len(batch)}")
    _refuse(edges_path, batch[edges[0]] != batch[edges[1]], "the edge joins two graphs")
    labels: list[Array | None] = []
    for path, count in zip(paths[1:], (len(batch), edges.shape[1]), strict=True):
        labels.append(_integers(path, None)[:, 0] if path.exists() and count else None)
        if labels[-1] is not None and len(labels[-1]) != count:
            raise ValueError(f"{path}: found {len(labels[-1]):,} labels, expected {count:,}.")
    node_first, edge_first = (0 if part is None else int(part.min()) for part in labels)
    sizes = np.unique(batch, return_counts=True)[1]
    graphs = EdgeList(edges, sizes, labels[0], labels[1], range(1, len(batch) + 1))
    return Contents([graphs], (node_first, edge_first))


def _integers(path: Path, width: int | None) -> Array:
    """Return a table of `width` columns, or the first of any number."""
    text = lines(path)
    if any(text):
        with contextlib.suppress(ValueError):  # a clean file, ten times as fast as line by line
            clean = np.loadtxt(text, np.int64, None, ",", ndmin=2)
            if clean.shape[1] == (width or 1):
                return clean
    table = []
    for number, fields in _records(path):
        try:
            values = [int(field.removesuffix(".0")) for field in fields]
        except ValueError:
            values = []
        if not values or len(values) != (width or len(values)) or max(map(abs, values)) >> 62:
            expected = "two whole numbers" if width == 2 else "a whole number"
            found = quoted(", ".join(fields))
            raise ValueError(f"{path}:{number}: found {found}, expected {expected}.")
        table += values[: width or 1]
    return np.array(table, np.int64).reshape(-1, width or 1)


def _records(path: Path) -> list[Row]:
    table = list(rows(path))
    has_header = table and all(field[:1].isalpha() for field in table[0][1])
    return table[1:] if has_header else table


def _refuse(path: Path, is_wrong: Array, rule: str) -> None:
    if is_wrong.any():
        raise ValueError(f"{path}:{_records(path)[is_wrong.argmax()][0]}: {rule}.")
