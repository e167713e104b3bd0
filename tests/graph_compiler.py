"""Compile the graph kernels for a GPU that need not be present. See `offline_compiler`.

python -m tests.graph_compiler TARGET '[[graph, layer, fields, dtype, edge weights], ...]'
"""

import json
import sys

import networkx as nx
import torch
from triton.runtime import driver

from .graph_helpers import load_graphs, molecule_like, molecules, prepared, torus
from .offline_compiler import RecordingDriver, describe

GRAPHS = {
    "molecules": molecule_like(0),
    "mesh": torus(8, [(0, 1), (1, 0), (1, 1)]),
    "ring": nx.cycle_graph(6),
}


def compile_layer(recorder, graphs, name, fields, dtype, has_factors):
    torch.set_float32_matmul_precision("high" if dtype == "tf32" else "highest")
    graph = GRAPHS[graphs]
    package = molecules() if graphs == "molecules" else load_graphs(graph)
    ready = prepared(package, nx.disjoint_union(graph, nx.complete_graph(4)))
    layer = getattr(package, name)(*fields)
    backend = layer.package.backend("triton", ready, layer.feature_pairs[0], torch.device("cpu"))
    like = torch.empty(0, dtype=getattr(torch, dtype.replace("tf32", "float32")))
    x = like.new_empty(layer.in_type.rows(ready)[0], fields[0])
    factor = like.new_empty(ready.num_edges + ready.num_nodes, fields[1]) if has_factors else None
    matrices = backend.fold(layer.weight.detach(), x.dtype)
    y = backend.apply(matrices, x, factor, fields[1], adjoint=False)
    backend.apply(matrices, y, factor, fields[0], adjoint=True)
    backend.weight_gradient(x, y, factor)
    if has_factors:
        backend.factor_gradient(matrices, x, y)
    for launch in {launch[1].hash: launch for launch in recorder.launches}.values():
        yield describe(*launch)
    recorder.launches.clear()


if __name__ == "__main__":
    recorder = RecordingDriver(sys.argv[1])
    driver.set_active(recorder)
    for case in json.loads(sys.argv[2]):
        for kernel in compile_layer(recorder, *case):
            print(json.dumps(kernel | {"case": case}), flush=True)
