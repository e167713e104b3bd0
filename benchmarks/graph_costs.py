"""What graphs cost before a layer runs: building, preparing and batching, and how that scales."""

import json
import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterator
from pathlib import Path

import networkx as nx
import numpy as np
import torch

import kernelgen
from kernelgen.runtime.graph.arrays import Array
from kernelgen.trials.graphs import OnGraph, prepared, subgraph
from kernelgen.trials.measuring import race, training_step

from .graph_layers import Case, graph_spec
from .layers import Row, peak_bytes
from .meshes import icosahedral_graph

BUILD_SECONDS = 10
EDGES_A_SECOND = 500_000

_WIDTH = 16
_CPU = torch.device("cpu")


def build_times(case: Case) -> Iterator[Row]:
    """Time `kernelgen build` in a new process: with nothing compiled, and then again."""
    with tempfile.TemporaryDirectory() as folder:
        spec = Path(folder, "spec.yaml")
        spec.write_text(json.dumps(case.spec, default=lambda path: str(path.absolute())))
        seconds = []
        for output in ("first", "later"):
            command = [
                sys.executable,
                "-m",
                "kernelgen",
                "build",
                str(spec),
                "-o",
                f"{folder}/{output}",
            ]
            start = time.perf_counter()
            subprocess.check_output(command, env=os.environ | {"NUMBA_CACHE_DIR": folder})
            seconds.append(time.perf_counter() - start)
    met = max(seconds) < BUILD_SECONDS or not case.has_target
    yield {"graphs": case.name, "first ever, s": seconds[0], "later, s": seconds[1], "met": met}


def preparation(case: Case) -> Iterator[Row]:
    """Time `prepare` on a batch and graph by graph, and what a new batch adds to a step."""
    package, sample = case.package, case.sample
    singles = [
        subgraph(sample, np.flatnonzero(sample.batch == n)) for n in range(len(sample.sizes))
    ]
    parts = [prepared(package, single) for single in singles]
    layer = package.Conv(_WIDTH, _WIDTH)
    x = OnGraph(layer, case.graph).random_input().requires_grad_()

    def step(graph: object) -> None:
        torch.autograd.grad(layer(x, graph).sum(), [x, layer.weight])

    times = race(
        {
            "batch": lambda: package.prepare(sample.edge_index, sample.nodes),
            "singles": lambda: [package.prepare(s.edge_index, s.nodes) for s in singles],
            "known": lambda: step(case.graph),
            "new": lambda: step(package.batch([*parts, package.prepare([], 0)])),
        },
        _CPU,
    )
    edges = case.graph.num_edges
    yield {
        "graphs": case.name,
        "edges a second": round(edges / times["batch"]),
        "graph by graph": round(edges / times["singles"]),
        "joining and tables, ms": (times["new"] - times["known"]) * 1e3,
        "met": edges / times["batch"] >= EDGES_A_SECOND or not case.has_target,
    }


def _random_graph(nodes: int, degree: int) -> Array:
    edges = np.random.default_rng(0).integers(nodes, size=(2, nodes * degree // 2))
    return np.concatenate([edges, edges[::-1]], 1)


def _scale_free(nodes: int) -> Array:
    return np.array(nx.barabasi_albert_graph(nodes, 2, seed=0).to_directed().edges).T


def scaling() -> Iterator[Row]:
    """Divide the costs of `prepare` and a first step by the sum of the squared degrees."""
    package = kernelgen.load(graph_spec(icosahedral_graph(2)))
    layer = package.Conv(_WIDTH, _WIDTH)
    graphs: dict[str, Callable[[], Array]] = {
        "mesh, level 2": lambda: icosahedral_graph(2),
        "mesh, level 5": lambda: icosahedral_graph(5),
        "mesh, level 7": lambda: icosahedral_graph(7),
        "random, degree 10": lambda: _random_graph(10**4, 10),
        "random, degree 10, larger": lambda: _random_graph(10**5, 10),
        "random, degree 40": lambda: _random_graph(25_000, 40),
        "scale-free": lambda: _scale_free(250_000),
    }
    for number, (name, make) in enumerate(graphs.items()):
        edges = make()
        squares = float(((np.bincount(edges[0]) + 1.0) ** 2).sum())
        tracemalloc.start()
        start = time.perf_counter()
        module = OnGraph(layer, package.prepare(edges))
        ready = time.perf_counter()
        step = training_step(module, x := module.random_input(), False)
        step()
        tabled = time.perf_counter()
        tables = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        step()
        later = time.perf_counter() - tabled
        if number:  # the first only compiles
            yield {
                "graph": name,
                "edges": edges.shape[1],
                "squares, millions": squares / 1e6,
                "prepare, ns": (ready - start) / squares * 1e9,
                "first step, ns": (tabled - ready) / squares * 1e9,
                "later step, ns": later / squares * 1e9,
                "peak bytes": (tables + peak_bytes(step, x)) / squares,
                "met": True,
            }
