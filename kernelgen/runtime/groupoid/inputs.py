"""`prepare`, which checks a user's nodes and edges."""

from collections.abc import Callable
from typing import Any

import numpy as np
from torch import Tensor

from ..modules import whole_number
from .elements import as_array, as_indices, by_class, read_elements
from .plan import Classes
from .structure import Device, Structure

MAX_NODES = 2**31 - 1


def preparer(classes: Classes, package: str) -> Callable[..., Structure]:
    """Return the `prepare` of a package."""
    kinds, names = {node.name: node for node in classes.nodes}, [c.name for c in classes.edges]

    def prepare(
        nodes: Any,
        edges: Any = None,
        at_source: Any = None,
        at_target: Any = None,
        *,
        device: Device = None,
    ) -> Structure:
        """Check nodes and edges, and tabulate them for every layer of this package.

        Each argument is a dict by class, or one value if there is just one class.

        Args:
            nodes: How many there are. A class that is left out has none.
            edges: An edge_index [2, edges]: sources in row 0, and targets in row 1.
            at_source, at_target: The isomorphism from the class's representative to each edge, as
                an element at that end: indices, matrices or words. The default is the identity.
            device: By default that of the edges.
        """
        counts = dict.fromkeys(kinds, 0)
        for name, count in by_class(nodes, list(kinds), "nodes").items():
            counts[name] = whole_number(f"nodes[{name!r}]", count, 0)
            if count > MAX_NODES:
                raise ValueError(f"nodes[{name!r}] is {count:,}, over the limit of {MAX_NODES:,}")
        given, found = by_class(edges, names, "edges"), {}
        turns = {
            keyword: by_class(value, names, keyword)
            for keyword, value in (("at_source", at_source), ("at_target", at_target))
        }
        for c in classes.edges:
            what, ends = f"edges[{c.name!r}]", (c.source, c.target)
            index = as_array(given.get(c.name, ((), ())), what)
            if index.ndim != 2 or len(index) != 2:
                raise ValueError(f"{what} must have the shape [2, edges], got {list(index.shape)}")
            rows = [
                as_indices(index[row], counts[end], f"row {row} of {what}", f"nodes of class {end}")
                for row, end in enumerate(ends)
            ]
            for (keyword, values), end in zip(turns.items(), ends, strict=True):
                label = f"{keyword}[{c.name!r}]"
                if c.name in values and c.name not in given:
                    raise ValueError(f"{label} is given, but {what} is not")
                rows.append(read_elements(values.get(c.name), kinds[end], index.shape[1], label))
            found[c.name] = np.stack(rows)
        devices = (index.device for index in given.values() if isinstance(index, Tensor))
        sizes = np.array([list(counts.values())], np.int64)
        return Structure(classes, sizes, found, next(devices, None) if device is None else device)

    prepare.__module__, prepare.__qualname__ = package, "prepare"  # by which pickle finds it
    return prepare
