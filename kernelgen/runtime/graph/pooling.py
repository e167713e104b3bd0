"""Pool rows to nodes and to graphs, and turn edge weights into a factor for each message."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from ..forms import eager
from .arrays import Array
from .prepared import Graph, Structure
from .sums import Pooling, by_row
from .topology import pair_keys

REDUCTIONS = ("sum", "mean", "max")


@eager
def pool_nodes(x: Tensor, graph: Graph, reduce: str = "sum") -> Tensor:
    """Map a `neighbours` feature [rows, ...] to a `trivial` one, by "sum", "mean" or "max"."""
    _check("pool_nodes", x, graph, reduce, ("num_rows",))
    return _pooled(x, _pooling(graph, Structure.centres, graph.num_nodes, x.device), reduce)


@eager
def pool_graphs(x: Tensor, graph: Graph, reduce: str = "sum") -> Tensor:
    """Map either feature to [graphs, ...], by "sum", "mean" or "max". An empty graph gets zeros."""
    _check("pool_graphs", x, graph, reduce, ("num_nodes", "num_rows"))
    pools = Structure.batch if len(x) == graph.num_nodes else _graphs_of_rows
    return _pooled(x, _pooling(graph, pools, graph.num_graphs, x.device), reduce)


def _check(user: str, x: Tensor, graph: Graph, reduce: str, heights: tuple[str, ...]) -> None:
    if reduce not in REDUCTIONS:
        raise ValueError(f"reduce must be one of {REDUCTIONS}, got {reduce!r}")
    if not hasattr(graph, "derived"):
        raise TypeError(f"{user} expects what prepare() returns, got {type(graph).__name__}.")
    if not (isinstance(x, Tensor) and x.is_floating_point()):
        found = x.dtype if isinstance(x, Tensor) else type(x).__name__
        raise TypeError(f"{user} expects one tensor of floats, got {found}.")
    if not x.dim() or len(x) not in [getattr(graph, name) for name in heights]:
        expected = " or ".join(f"graph.{name} = {getattr(graph, name)}" for name in heights)
        raise ValueError(f"{user} expects {expected} rows, got the shape {list(x.shape)}.")


def _graphs_of_rows(found: Structure) -> Array:
    return found.batch()[found.centres()]


def _pooling(
    graph: Graph, pools: Callable[[Structure], Array], count: int, device: torch.device
) -> Pooling:
    return graph.derived((pools, device), lambda found: Pooling(pools(found), count, device))


def _pooled(x: Tensor, pooling: Pooling, reduce: str) -> Tensor:
    if reduce != "max":
        return pooling(x, mean=reduce == "mean")
    index = by_row(pooling.pools, x).expand_as(x)
    # Were the start zero, it would take a share of the gradient wherever the maximum is zero.
    start = x.new_full((len(pooling.sizes), *x.shape[1:]), -torch.inf)
    return start.scatter_reduce(0, index, x, "amax").masked_fill(by_row(pooling.sizes == 0, x), 0)


def message_factors(graph: Graph, edge_weight: Tensor | None, mean: bool, like: Tensor) -> Tensor:
    """Return a factor [messages, 1 or channels]. That of a node's message to itself is 1."""
    is_own, degrees = graph.derived(("factors", like.device), lambda f: _degrees(f, like.device))
    if edge_weight is None:
        factors = like.new_ones(len(is_own), 1)
    else:
        pooling = _pooling(graph, _messages_of_edges, len(is_own), like.device)
        columns = edge_weight[:, None] if edge_weight.dim() == 1 else edge_weight
        factors = pooling(columns.to(like.dtype), mean=True).masked_fill(is_own, 1)
    return factors / degrees if mean else factors


def _degrees(found: Structure, device: torch.device) -> tuple[Tensor, Tensor]:
    sources, targets = found.topology.sources, found.topology.targets
    is_own = sources == targets
    degrees = np.where(is_own, 1, np.bincount(targets)[targets] - 1)
    return torch.from_numpy(is_own)[:, None].to(device), torch.from_numpy(degrees)[:, None].to(
        device
    )


def _messages_of_edges(found: Structure) -> Array:
    messages = pair_keys(found.topology.targets, found.topology.sources)
    return messages.searchsorted(pair_keys(*found.edge_index[::-1]))
