"""Any other module as a graph of torch's operators, which checks the sizes that it is right for."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.fx.experimental import _config

from ..network.parts import is_spherical
from .sizes import last_sizes, new_graph, require


class _Sized(nn.Module):
    """Takes an `output_size` as separate numbers, which the tracer can keep symbolic."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.layer = module

    def forward(self, x: Tensor, sizes: list[int]) -> Any:
        return self.layer(x, torch.Size(sizes)) if sizes else self.layer(x)


def traced(
    module: Any, path: str, x: Tensor, output_size: int | Sequence[int] | None = None
) -> nn.Module:
    """Trace with symbolic sizes, so that the graph checks whatever the module branched on."""
    kind, is_one_number = module.in_type, not isinstance(output_size, Sequence)
    axes = len(kind.axes)
    sizes = list(last_sizes(output_size, is_one_number, axes))
    x = torch.cat([x, x]) if x.dim() > axes + 1 and len(x) == 1 else x  # or it would broadcast
    free, fixed = torch.export.Dim.AUTO, torch.export.Dim.STATIC
    shape = [free] * (x.dim() - axes - 1) + [fixed] + [fixed if is_spherical(kind) else free] * axes
    # Without this, a pool would refuse to give a single pixel.
    with _config.patch(backed_size_oblivious=True):  # type: ignore[attr-defined]
        root = torch.export.export(
            _Sized(module),
            (x.contiguous(), sizes),
            dynamic_shapes=(shape, [free] * len(sizes)),
            prefer_deferred_runtime_asserts_over_guards=True,
        ).module(check_guards=False)

    graph, start, wanted = new_graph(bool(sizes))
    inputs = [start, *last_sizes(wanted, is_one_number, axes)]
    traced_inputs = root.graph.find_nodes(op="placeholder")
    example, *numbers = (node.meta["val"] for node in traced_inputs)
    _allow_one_sample(root.graph, example.shape[0])
    given = start.shape
    found = [*(given[axis] for axis in range(x.dim())), *inputs[1:]]
    _require_equalities(found, [*example.shape, *numbers], path)
    inputs[0] = start.contiguous()
    nodes = {old: new.node for old, new in zip(traced_inputs, inputs, strict=True)}
    (result,) = graph.graph_copy(root.graph, nodes)  # type: ignore[misc]
    graph.output(result)
    return fx.GraphModule(root, graph)


def _allow_one_sample(graph: fx.Graph, batch: Any) -> None:
    """Drop the check that the batch is not 1, which torch makes only to choose strides."""
    for node in graph.find_nodes(op="call_function", target=torch.ops.aten._assert_scalar.default):
        if f"expression Ne({batch}, 1) " in node.args[1]:
            graph.erase_node(node)


def _require_equalities(found: list[Any], symbols: list[Any], path: str) -> None:
    """Check the sizes that tracing fixed or found to be equal, which leaves no node."""
    first: dict[str, Any] = {}
    for place, (size, symbol) in enumerate(zip(found, symbols, strict=True)):
        if str(symbol).isdigit():
            require(size == int(symbol), path, f"a size of {symbol} on axis {place}")
        elif first.setdefault(str(symbol), size) is not size:
            require(size == first[str(symbol)], path, "equal sides")
