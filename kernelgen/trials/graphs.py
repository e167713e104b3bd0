"""`verify` and `bench` for graph layers, on the first of the spec's own graphs."""

from collections.abc import Sequence
from itertools import product
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..domains import GraphModel
from ..errors import KernelgenError
from ..progress import with_progress
from ..runtime.graph.arrays import Array, available_bytes
from ..runtime.graph.inputs import EdgeList
from ..runtime.graph.layers import GraphConv
from ..runtime.graph.prepared import Graph
from .benchmark import chosen_device
from .measuring import hardware, in_float64, inference_step, race, relative_error, training_step
from .per_class import Classes, PerClass
from .results import Benchmark, Timing, Verification
from .verification import Target, derivative_errors, verify_on_targets

_FIELDS = (16, 64)
_BATCH = 128
_NODES_TO_VERIFY = 40


class OnGraph(nn.Module):
    """A layer on one graph, as a map from one tensor to one: the summands' rows are stacked."""

    def __init__(self, layer: GraphConv, graph: Graph) -> None:
        super().__init__()
        self.layer, self.graph = layer, graph
        self._rows = layer.in_type.rows(graph)

    def random_input(self) -> Tensor:
        """Return white noise of the input's shape."""
        return torch.randn(sum(self._rows), self.layer.in_fields).to(self.layer.weight)

    def forward(self, x: Tensor) -> Tensor:
        """Apply the layer."""
        return _stacked(self.layer(x if len(self._rows) == 1 else x.split(self._rows), self.graph))

    def in_float64(self) -> "OnGraph":
        """Return the same function on the CPU's torch back end."""
        return OnGraph(in_float64(self.layer), self.graph)


def _stacked(parts: Tensor | Sequence[Tensor]) -> Tensor:
    return parts if isinstance(parts, Tensor) else torch.cat(list(parts))


def subgraph(graphs: EdgeList, nodes: Array) -> EdgeList:
    """Keep some nodes, with `nodes[i]` as node i, and the edges among them."""
    numbers = np.full(graphs.nodes, -1)
    numbers[nodes] = np.arange(len(nodes))
    edges = numbers[graphs.edge_index]
    kept = (edges >= 0).all(0)
    return EdgeList(
        edges[:, kept],
        np.unique(graphs.batch[nodes], return_counts=True)[1],
        None if graphs.node_labels is None else graphs.node_labels[nodes],
        None if graphs.edge_labels is None else graphs.edge_labels[kept],
    )


def prepared(package: ModuleType, graphs: EdgeList) -> Graph:
    """Prepare graphs through the package's own function."""
    labels = {"node_labels": graphs.node_labels, "edge_labels": graphs.edge_labels}
    try:
        graph: Graph = package.prepare(graphs.edge_index, batch=graphs.batch, **labels)
    except (ValueError, MemoryError) as error:
        raise KernelgenError(f"the package cannot run the spec's own graphs: {error}") from None
    return graph


def verify_graph_layers(
    model: GraphModel, package: ModuleType, classes: Sequence[Any]
) -> Verification:
    """Check each layer on each back end and device that can run here."""
    whole, draw = model.graphs, np.random.default_rng(0)
    ends = whole.sizes.cumsum()
    nodes = ends[min(int(ends.searchsorted(_NODES_TO_VERIFY)), len(ends) - 1)]
    # Cutting a graph short makes new classes, which only the shared kernel can serve.
    sample = subgraph(
        whole, np.arange(min(nodes, _NODES_TO_VERIFY) if model.settings.shared else nodes)
    )
    order = np.lexsort([draw.random(sample.nodes), sample.batch])
    graph, moved = prepared(package, sample), prepared(package, subgraph(sample, order))
    relabelling = torch.from_numpy(order.argsort())

    def errors(cls: Any, target: Target) -> dict[str, float]:
        layer = cls(3, 5, backend=target.backend)
        for parameter in layer.parameters():
            nn.init.normal_(parameter, std=0.1)
        module = OnGraph(layer.to(target.device, target.dtype), graph)
        x = module.random_input()
        with torch.no_grad():
            parts = x.split(layer.in_type.rows(graph))
            found = layer(layer.in_type.transform(parts, graph, relabelling), moved)
            expected = layer.out_type.transform(layer(parts, graph), graph, relabelling)
        symmetry = relative_error(_stacked(found), _stacked(expected))
        return {"symmetry": symmetry} | derivative_errors(module, module.in_float64(), x)

    return verify_on_targets(classes, errors, torch.backends.cuda.matmul.fp32_precision)


def bench_graph_layers(
    model: GraphModel,
    package: ModuleType,
    classes: Sequence[Any],
    fields: Sequence[int] | None,
    batch: int | None,
    device_name: str | None,
    dtype: str,
) -> Benchmark:
    """Time each layer at each width, with as many fields out as in."""
    device, widths = chosen_device(device_name, dtype), fields or _FIELDS
    batch = min(_BATCH if batch is None else batch, len(model.graphs.sizes))
    if min(batch, *widths) < 1:
        raise KernelgenError(f"fields and batch must be positive, got {list(widths)} and {batch}.")
    sample = subgraph(model.graphs, np.arange(model.graphs.sizes[:batch].sum()))
    graph, like = (
        prepared(package, sample),
        torch.empty(0, dtype=getattr(torch, dtype), device=device),
    )
    timings = []
    with torch.random.fork_rng(range(torch.cuda.device_count())):
        for cls, width in with_progress(list(product(classes, widths)), "Timing"):
            try:
                module = OnGraph(cls(width, width).to(like), graph)
                timings.append(_timing(module, _Baseline(model, sample, module.layer).to(like)))
            except MemoryError as error:
                raise KernelgenError(f"{cls.__name__} at {width} fields: {error}") from None
    inputs = (
        f"the first {batch} graphs, with {graph.num_nodes:,} nodes\n"
        "The baseline is one dense product for each class, in plain torch."
    )
    return Benchmark(hardware(device), dtype, batch, graph.num_nodes, timings, inputs, "per class")


class _Baseline(nn.Module):
    """A `PerClass` for each pair of summands, on stacked rows."""

    def __init__(self, model: GraphModel, graphs: EdgeList, layer: GraphConv) -> None:
        super().__init__()
        classes = [Classes(model, graphs, pair) for pair in layer.feature_pairs]
        matrices = sum(4 * each.entries + 2 * each.weights for each in classes)
        if matrices * layer.weight[0].nbytes > available_bytes():
            raise MemoryError("the baseline's dense kernels do not fit. Use a smaller --batch.")
        self.parts = nn.ModuleList(PerClass(c, layer.in_fields, layer.out_fields) for c in classes)
        self._rows = [each.heights[0] for each in classes[: len(layer.source)]]

    def forward(self, x: Tensor) -> Tensor:
        if len(self.parts) == 1:
            return self.parts[0].forward(x)  # type: ignore[no-any-return]
        inputs, parts = x.split(self._rows), iter(self.parts)
        sums = range(len(self.parts) // len(inputs))
        return torch.cat([torch.stack([next(parts)(rows) for rows in inputs]).sum(0) for _ in sums])


def _timing(module: OnGraph, baseline: nn.Module) -> Timing:
    layer, x = module.layer, module.random_input()
    with torch.no_grad():
        error = relative_error(module(x), module.in_float64()(x.cpu().double()))
    times = [
        race({each: make(each, x, False) for each in (module, baseline)}, x.device)
        for make in (training_step, inference_step)
    ]
    training, inference = ((found[module], found[baseline]) for found in times)
    backend = layer.explain(x.split(layer.in_type.rows(module.graph)), module.graph).partition(":")[
        0
    ]
    return Timing(
        type(layer).__name__,
        layer.in_fields,
        layer.out_fields,
        backend,
        *training,
        *inference,
        error,
    )
