"""Nodes of a graph that read and check sizes. They pickle with torch alone."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import fx, nn


def new_graph(takes_output_size: bool = False) -> tuple[fx.Graph, Any, Any]:
    """Start a graph. Return it with its arguments, on which Python's operators add nodes."""
    tracer = fx.proxy.GraphAppendingTracer(graph := fx.Graph())
    x = tracer.proxy(graph.placeholder("x"))
    return graph, x, tracer.proxy(graph.placeholder("output_size")) if takes_output_size else None


def last_sizes(output_size: Any, is_one_number: bool, axes: int) -> Sequence[Any]:
    """Read an `output_size`, which may be a whole shape, or a node that stands for one."""
    if output_size is None:
        return []
    return [output_size if is_one_number else output_size[axis] for axis in range(-axes, 0)]


def require(condition: Any, path: str, rule: str) -> None:
    """Add a check to the graph that `condition` belongs to."""
    torch._assert(condition, f"{path} was made plain for {rule}. Call to_plain with this input.")


def unreached(path: str) -> nn.Module:
    """Return what stands in for a module whose sizes are unknown: a graph that raises."""
    graph, x, _ = new_graph()
    require(x.dim() < 0, path, "no input, since the example did not reach it")
    graph.output(x.node)
    return fx.GraphModule({}, graph)
