"""Tell a model's positions, edge vectors and cell from its other inputs, by where they flow."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from .tracing import Step


class Cloud(NamedTuple):
    """What the model's first layer of points was given. `roles` are by the id of an input."""

    nodes: int
    edge_index: Tensor
    roles: dict[int, str]

    def graphs(self) -> NDArray[np.int64]:
        """Number the runs of nodes that no edge leaves. A batch's graphs are made of those."""
        low, high = np.sort(self.edge_index.cpu().numpy(), 0)
        opened, closed = (np.bincount(end + 1, minlength=self.nodes + 1) for end in (low, high))
        return np.cumsum((opened - closed).cumsum()[:-1] == 0, dtype=np.int64)


def cloud_of(steps: Sequence[Step], inputs: Sequence[Any]) -> Cloud:
    """Read a run."""
    layers = [s for s in steps if s.is_typed and hasattr(s.module, "radial_features")]
    if not layers:
        raise ValueError("check_equivariance found no layer of points in this model.")
    first = layers[0]
    x, *traced = first.parents
    edge_index = next(
        value
        for value in (*(step.value for step in traced), *first.others)
        if isinstance(value, Tensor) and not value.is_floating_point()
    )
    nodes, axes = len(x.value), first.module.in_type.space.axes
    prepared = {id(each.vectors) for each in inputs if hasattr(each, "frames")}
    vectors = [
        step
        for layer in layers
        if prepared.isdisjoint(map(id, layer.others))
        for step in [p for p in layer.parents[1:] if _has_axes(p.value, axes)][:1]
    ]
    reached = set(vectors)
    sources: list[Step] = []
    for step in reversed(steps):
        if step in reached and not step.is_typed:
            reached.update(p for p in step.parents if p.value.is_floating_point())
            if step.name == "input" and _has_axes(step.value, axes):
                sources.insert(0, step)
    positions = [s for s in sources if s not in vectors and s.value.shape == (nodes, axes)][:1]
    others = [step for step in sources if step not in positions]
    edges = [s for s in others if s in vectors or s.value.shape == (edge_index.shape[1], axes)]
    cells = [step for step in others if step not in edges]
    roles = {
        "positions": positions,
        "cell": cells,
        "scalars" if cells else "vectors": edges,  # beside a cell they count periodic images
    }
    return Cloud(nodes, edge_index, {id(s.value): role for role in roles for s in roles[role]})


def _has_axes(x: Tensor, axes: int) -> bool:
    return x.is_floating_point() and x.dim() > 1 and x.shape[-1] == axes
