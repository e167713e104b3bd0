"""Time the `neighbours` layer beside its peers. Each measurement yields rows of plain data."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.nn import GCNConv, RGCNConv

import kernelgen
from kernelgen.domains import GraphModel
from kernelgen.pipeline import compile_spec
from kernelgen.runtime.graph.arrays import available_bytes
from kernelgen.trials.graphs import OnGraph, prepared, subgraph
from kernelgen.trials.measuring import Step, inference_step, race, relative_error, training_step
from kernelgen.trials.per_class import Classes, PerClass

from .layers import Row, peak_bytes
from .meshes import icosahedral_graph

BATCH = 128
RGCN_TARGET = 10.0

_COPIES_OF_A_KERNEL = 6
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
    parts = [
        np.stack(np.broadcast_arrays(sources[:, None], targets[:, :, None], pattern)).reshape(3, -1)
        for pattern, sources, targets in zip(classes.patterns, *classes.rows, strict=True)
    ]
    edges = torch.from_numpy(np.concatenate(parts, 1)).to(like.device)
    edges = edges[:, edges[2].argsort()]
    layer = RGCNConv(width, width, classes.weights, aggr="sum", root_weight=False, is_sorted=True)
    return Bound(layer.to(like), edges[:2], edges[2])


def against_peers(case: Case, targets: Mapping[int, float], like: Tensor) -> Iterator[Row]:
    """Give the speed-ups over a product per class and RGCNConv, and the cost in GCN layers."""
    free = available_bytes() if like.is_cpu else torch.cuda.mem_get_info()[0]
    for width, target in targets.items():
        ours = OnGraph(case.package.Conv(width, width).to(like), case.graph)
        x, classes = ours.random_input(), case.classes
        step, gcn = training_step(ours, x, False), _gcn(case, width, like)
        seconds, gcn_seconds = _race(x, step, training_step(gcn, x[: case.graph.num_nodes], False))
        row: Row = {"graphs": case.name, "edges": case.graph.num_edges, "channels": width}
        row |= {"step ms": seconds * 1e3, "GCN layers": seconds / gcn_seconds}
        row |= dict.fromkeys(["training", "inference", "memory", "RGCNConv"], "")
        if _COPIES_OF_A_KERNEL * classes.entries * width**2 * like.itemsize < free:
            peer = PerClass(classes, width, width).to(like)
            for name, make in (("training", training_step), ("inference", inference_step)):
                mine, theirs = _race(x, make(ours, x, False), make(peer, x, False))
                row[name] = theirs / mine
            row["memory"] = peak_bytes(step, x) / peak_bytes(training_step(peer, x, False), x)
        if classes.weights <= _MOST_RELATIONS and 3 * classes.weights * x.nbytes < free:
            slow = training_step(relational(classes, width, like), x, False)
            row["RGCNConv"] = _race(x, slow)[0] / seconds
        with torch.no_grad():
            row["error"] = f"{relative_error(ours(x), ours.in_float64()(x.cpu().double())):.0e}"
        wanted = {"training": target, "inference": target, "RGCNConv": RGCN_TARGET}
        is_met = all(row[name] and row[name] >= least for name, least in wanted.items())
        yield row | {
            "target": target if case.has_target else "",
            "met": is_met or not case.has_target,
        }


def _race(x: Tensor, *steps: Step) -> list[float]:
    return list(race(dict(enumerate(steps)), x.device, 2 if x.is_cpu else 0.15).values())


def _gcn(case: Case, width: int, like: Tensor) -> nn.Module:
    return Bound(GCNConv(width, width, cached=True).to(like), case.graph.edge_index.to(like.device))
