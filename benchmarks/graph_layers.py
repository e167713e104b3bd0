"""Time the `neighbours` layer beside its peers. Each measurement yields rows of plain data."""

import warnings
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn

import kernelgen
from kernelgen.domains import GraphModel
from kernelgen.pipeline import compile_spec
from kernelgen.runtime.graph.arrays import available_bytes
from kernelgen.trials.graphs import OnGraph, prepared, subgraph
from kernelgen.trials.measuring import inference_step, race, relative_error, training_step
from kernelgen.trials.per_class import Classes, PerClass

from .layers import Row, peak_bytes
from .meshes import icosahedral_graph

BATCH = 128
RGCN_TARGET = 10.0

_MOST_RELATIONS = 1000
"""RGCNConv keeps a tensor [rows, fields] for each."""


def graph_spec(graphs: Any) -> dict[str, Any]:
    """Return a spec with the default settings."""
    layers = {"Conv": {"in": "neighbours", "out": "neighbours"}}
    return {"domain": {"type": "graph", "graphs": graphs}, "layers": layers}


class Case:
    """A package built from a data set, and a random batch of that."""

    def __init__(self, name: str, graphs: Any, has_target: bool, batch: int = BATCH) -> None:
        self.name, self.has_target, self.spec = name, has_target, graph_spec(graphs)
        self.package = kernelgen.load(self.spec)
        self.model = cast(GraphModel, compile_spec(self.spec).model)
        whole = self.model.graphs
        chosen = np.random.default_rng(0).permutation(len(whole.sizes))[:batch]
        self.sample = subgraph(whole, np.flatnonzero(np.isin(whole.batch, chosen)))
        self.graph = prepared(self.package, self.sample)

    @staticmethod
    def of_path(path: Path, batch: int = BATCH) -> "Case":
        """Read a data set. The speed targets are set for molecules."""
        return Case(path.name, path, path.name == "NCI1", batch)

    @staticmethod
    def of_mesh(level: int) -> "Case":
        """Make an icosahedral mesh."""
        return Case(f"mesh, level {level}", icosahedral_graph(level), True)

    @cached_property
    def classes(self) -> Classes:
        """Every class of the batch, for the peers."""
        return Classes(self.model, self.sample, (True, True))


class Bound(nn.Module):
    """A PyG layer with its graph."""

    def __init__(self, layer: nn.Module, *graph: Tensor) -> None:
        super().__init__()
        self.layer, self.graph = layer, graph

    def forward(self, x: Tensor) -> Tensor:
        """Apply the layer."""
        return cast(Tensor, self.layer(x, *self.graph))


def relational(classes: Classes, width: int, like: Tensor) -> nn.Module:
    """Return RGCNConv on the graph with a node for each row, and a relation for each weight."""
    from torch_geometric.nn import RGCNConv

    parts = [
        np.stack(np.broadcast_arrays(sources[:, None], targets[:, :, None], pattern)).reshape(3, -1)
        for pattern, sources, targets in zip(classes.patterns, *classes.rows, strict=True)
    ]
    edges = torch.from_numpy(np.concatenate(parts, 1)).to(like.device)
    edges = edges[:, edges[2].argsort()]
    layer = RGCNConv(width, width, classes.weights, aggr="sum", root_weight=False, is_sorted=True)
    return Bound(layer.to(like), edges[:2], edges[2])


def against_peers(
    case: Case, targets: Mapping[int, float], like: Tensor, with_pyg: bool = True
) -> Iterator[Row]:
    """Give the speed-ups over a product per class and RGCNConv, and the cost in GCN layers."""
    seconds = 2 if like.is_cpu else 0.2
    free = available_bytes() if like.is_cpu else torch.cuda.mem_get_info()[0]
    for width, target in targets.items():
        ours = OnGraph(case.package.Conv(width, width).to(like), case.graph)
        x, classes = ours.random_input(), case.classes
        peers: dict[str, nn.Module] = {"ours": ours}
        if 6 * classes.entries * width**2 * like.itemsize < free:
            peers["per class"] = PerClass(classes, width, width).to(like)
        if (
            with_pyg
            and classes.weights <= _MOST_RELATIONS
            and 3 * classes.weights * x.nbytes < free
        ):
            peers["RGCN"] = relational(classes, width, like)
        steps = {name: training_step(peer, x, False) for name, peer in peers.items()}
        slow = {name: steps.pop(name) for name in ["RGCN"] if name in steps}
        if with_pyg:
            steps["GCN"] = training_step(_gcn(case, width, like), x[: case.graph.num_nodes], False)
        training = race(steps, x.device, seconds) | (race(slow, x.device, 0) if slow else {})
        inference = race(
            {n: inference_step(peers[n], x, False) for n in list(steps)[:2] if n in peers},
            x.device,
            seconds,
        )
        ratios = {name: training[name] / training["ours"] for name in peers}
        forward = inference.get("per class", np.nan) / inference["ours"]
        met = (
            min(ratios.get("per class", 0), forward) >= target
            and ratios.get("RGCN", np.inf) >= RGCN_TARGET
        )
        yield {
            "graphs": case.name,
            "edges": case.graph.num_edges,
            "channels": width,
            "step ms": training["ours"] * 1e3,
            "training": ratios.get("per class", ""),
            "inference": forward if "per class" in peers else "",
            "target": target if case.has_target else "",
            "RGCNConv": ratios.get("RGCN", ""),
            "GCN layers": training["ours"] / training["GCN"] if with_pyg else "",
            "memory": peak_bytes(steps["ours"], x) / peak_bytes(steps["per class"], x)
            if "per class" in peers
            else "",
            "error": f"{_error(ours, x):.0e}" if case.graph.num_edges < 10**5 else "",
            "met": bool(met) or not case.has_target,
        }


def _gcn(case: Case, width: int, like: Tensor) -> nn.Module:
    with warnings.catch_warnings(action="ignore"):
        from torch_geometric.nn import GCNConv
    return Bound(GCNConv(width, width, cached=True).to(like), case.graph.edge_index.to(like.device))


def _error(module: OnGraph, x: Tensor) -> float:
    with torch.no_grad():
        return relative_error(module(x), module.in_float64()(x.cpu().double()))
