"""Read a file with an edge on each line."""

import re
from pathlib import Path

import numpy as np

from ...runtime.graph.inputs import EdgeList
from ...spec.values import quoted
from .text import Row, rows

_MOST_UNNAMED_COLUMNS = 4

_SUFFIX = r"([ _]?(node|vertex))?([ _]?(id|name|index))?"
_COLUMNS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"(source|src|from|start|u|i|(node|vertex|id)[ _]?[1a]){_SUFFIX}",
        rf"(target|tgt|dst|dest|destination|to|end|v|j|(node|vertex|id)[ _]?[2b]){_SUFFIX}",
        r"(edge[ _]?)?label",
    )
]
_NUMBER = re.compile(r"[-+]?[0-9.]+(e[-+]?[0-9]+)?", re.IGNORECASE)


def read_edge_list(path: Path) -> EdgeList:
    """Take the columns that a header names, or else source, target and perhaps a label."""
    table = list(rows(path))
    if not table:
        raise ValueError(f"{path}: the file has no edges.")
    width, (source, target, label) = len(table[0][1]), _take_header(path, table)
    for number, fields in table:
        if len(fields) < 2 or len(fields) != width or not (fields[source] and fields[target]):
            raise ValueError(
                f"{path}:{number}: found {quoted(', '.join(fields))}, expected a source and a "
                f"target in {max(width, 2)} columns. Quote a name that holds a space."
            )
    numbers: dict[str, int] = {}
    ends = [
        [numbers.setdefault(_node(fields[column]), len(numbers)) for _, fields in table]
        for column in (source, target)
    ]
    labels = None if label is None else np.array([fields[label] for _, fields in table])
    return EdgeList(np.array(ends, np.int64), np.array([len(numbers)]), None, labels, list(numbers))


def _node(name: str) -> str:
    """A column with a gap in it comes out of pandas as floats."""
    return name[:-2] if name.endswith(".0") and name[:-2].isdigit() else name


def _take_header(path: Path, table: list[Row]) -> tuple[int, int, int | None]:
    """Remove the first row if it is a header. Return the columns of source, target and label."""
    (number, first), rest = table[0], table[1:]
    source, target, label = (
        next((at for at, name in enumerate(first) if column.fullmatch(name)), None)
        for column in _COLUMNS
    )
    is_named = source is not None and target is not None
    ends = (source, target) if source is not None and target is not None else (0, 1)
    names = {fields[end] for _, fields in rest for end in ends if end < len(fields)}
    own = [first[end] for end in ends if end < len(first)]
    is_apart = names.isdisjoint(own) and not any(map(_NUMBER.fullmatch, own))
    is_certain = [name.lower() for name in own] == ["source", "target"]
    if rest and (is_certain or (is_apart and (is_named or all(map(_NUMBER.fullmatch, names))))):
        del table[0]
        if is_named or len(first) == 2:
            return *ends, label
        raise ValueError(
            f"{path}:{number}: cannot tell which of the columns {quoted(', '.join(first))} are the "
            "ends. Name them 'source' and 'target'."
        )
    if len(own) == 2 and ((is_apart and rest) or (is_named and max(map(len, own)) > 1)):
        raise ValueError(
            f"{path}:{number}: cannot tell whether {quoted(', '.join(first))} is a header or an "
            "edge. Remove it, or if it is an edge, put the header 'source target' above it."
        )
    is_square = len(table) == len(first) > 2 and {*map(_node, names)} <= {"0", "1"}
    if is_square or len(first) > _MOST_UNNAMED_COLUMNS:
        raise ValueError(
            f"{path}:{number}: found {len(first)} columns, which looks like a matrix. Give an edge "
            "on each line, and name the columns 'source' and 'target' if there are others."
        )
    return 0, 1, 2 if len(first) > 2 else None
