from functools import cache

import networkx as nx
import torch

from . import graph_oracle
from .helpers import ROOT, error, load_sharing_runtime

MOLECULES = ROOT / "examples" / "molecules.yaml"
LAYERS = {
    "Lift": {"in": "trivial", "out": "neighbours"},
    "Conv": {"in": "neighbours", "out": "neighbours"},
    "Head": {"in": "neighbours", "out": "trivial"},
    "Both": {"in": "trivial + neighbours", "out": ["neighbours", "trivial"]},
}


def graph_spec(graphs, layers=LAYERS, **options):
    return {"domain": {"type": "graph", "graphs": graphs, **options}, "layers": layers}


def load_graphs(graphs, **options):
    return load_sharing_runtime(graph_spec(graphs, **options))


@cache
def molecules():
    return load_sharing_runtime(MOLECULES)


def molecule_like(seed, nodes=14):
    """A tree with a few rings and one triangle, so that it has seen and unseen classes."""
    graph = nx.random_labeled_tree(nodes, seed=seed)
    nx.add_cycle(graph, [nodes - 1, *range(nodes, nodes + 5)])
    nx.add_cycle(graph, [0, nodes + 5, nodes + 6])
    return graph


def rook():
    return nx.convert_node_labels_to_integers(nx.cartesian_product(*[nx.complete_graph(4)] * 2))


def torus(size, offsets):
    pairs = [
        ((i, j), ((i + a) % size, (j + b) % size))
        for i in range(size)
        for j in range(size)
        for a, b in offsets
    ]
    return nx.relabel_nodes(nx.Graph(pairs), lambda node: node[0] * size + node[1])


def shrikhande():
    return torus(4, [(0, 1), (1, 0), (1, 1)])


def edge_index(graph):
    return torch.tensor(list(graph.to_directed().edges), dtype=torch.long).reshape(-1, 2).T


def prepared(package, graph):
    """Prepare a graph on 0, 1, ... through its edge_index, with whatever labels it has."""
    nodes = [label for _, label in sorted(graph.nodes(data="label"))]
    edges = [label for *_, label in graph.to_directed().edges(data="label")]
    return package.prepare(
        edge_index(graph),
        len(graph),
        node_labels=None if None in nodes else nodes,
        edge_labels=None if None in edges else edges,
    )


def random_layer(cls, in_fields, out_fields, dtype=torch.float64, **options):
    """Return a layer whose weights are all of one size, and whose bias is not zero."""
    layer = cls(in_fields, out_fields, **options).to(dtype)
    torch.nn.init.normal_(layer.weight, std=0.2)
    torch.nn.init.normal_(layer.bias)
    return layer


def features(layer, graph):
    shapes = [(rows, layer.in_fields) for rows in layer.in_type.rows(graph)]
    return [torch.randn(shape, dtype=torch.float64).to(layer.weight) for shape in shapes]


def call(layer, inputs, *arguments):
    y = layer(inputs[0] if len(inputs) == 1 else tuple(inputs), *arguments)
    return list(y) if isinstance(y, tuple) else [y]


def oracle_errors(package, layer, graph, edge_channels=None, orders=1):
    """Return the relative errors of the outputs, and of all their derivatives up to an order."""
    ready = prepared(package, graph)
    inputs, count = features(layer, ready), len(layer.source)
    operands = [*inputs, layer.weight, layer.bias]
    if edge_channels is not None:
        operands.append(torch.rand(ready.num_edges, *edge_channels).to(layer.weight) + 0.5)
    operands = [t.requires_grad_() for t in operands]
    exact = [t.detach().cpu().double().requires_grad_() for t in operands]
    edges = map(tuple, ready.edge_index.T.tolist())
    weights = dict(zip(edges, exact[-1], strict=True)) if edge_channels is not None else None
    found = call(layer, inputs, ready, *operands[count + 2 :])
    oracle = graph_oracle.layer(layer, graph.to_directed())
    wanted = oracle(exact[:count], *exact[count : count + 2], weights)
    errors = list(map(error, found, wanted))
    for order in range(orders, 0, -1):
        directions = [torch.randn_like(y).requires_grad_() for y in found]
        copies = [d.detach().cpu().double().requires_grad_() for d in directions]
        found, wanted = (
            torch.autograd.grad(*arguments, create_graph=order > 1, materialize_grads=True)
            for arguments in ((found, operands, directions), (wanted, exact, copies))
        )
        errors += map(error, found, wanted)
        operands, exact = operands + directions, exact + copies
    return torch.tensor(errors)
