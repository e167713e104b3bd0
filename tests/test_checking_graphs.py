"""`check_equivariance` on graphs."""

import networkx as nx
import pytest
import torch
from torch import nn
from torch_geometric.data import Batch
from torch_geometric.utils import from_networkx, softmax

from examples.tu_classification import NaturalNetwork
from kernelgen.runtime.checking.graphs import check_equivariance
from kernelgen.runtime.graph.pooling import pool_graphs, pool_nodes

from .graph_helpers import load_sharing_runtime, molecules

GRAPHS = [nx.lollipop_graph(3, 2), nx.cycle_graph(6)]


class Network(nn.Module):
    def __init__(self, middle):
        super().__init__()
        layers = molecules()
        self.lift, self.conv, self.head = layers.Lift(2, 3), layers.Conv(3, 3), layers.Head(3, 3)
        self.norm, self.score, self.table = nn.BatchNorm1d(3), nn.Linear(3, 1), nn.Embedding(99, 3)
        self.middle = middle

    def forward(self, x, graph):
        x = self.middle(self, self.norm(self.lift(x, graph)).relu(), graph)
        return self.score(pool_graphs(self.head(x, graph).relu(), graph, "mean"))


def check(middle):
    return check_equivariance(Network(middle), torch.ones(11, 2), molecules().prepare(GRAPHS))


def attention(net, x, graph):
    sources, targets = graph.edge_index
    nodes = pool_nodes(x, graph, "max")
    return net.conv(x, graph, softmax(net.score(nodes[sources]), targets)) + nodes[graph.member]


@pytest.mark.parametrize("middle", [lambda net, x, graph: x + net.conv(x, graph), attention])
def test_a_correct_model_passes(middle):
    result = check(middle)
    assert (result.passed, result.outputs[0].moves_as) == (True, "invariant")
    assert result.error < 1e-12


@pytest.mark.parametrize(
    ("middle", "name", "cause"),
    [
        (lambda net, x, graph: x + net.table(graph.member), "add", "node numbers"),
        (lambda net, x, graph: x * torch.arange(len(x))[:, None], "mul", "node numbers"),
        (lambda net, x, graph: x - x[0], "__getitem__", "by their place"),
        (lambda net, x, graph: x.cumsum(0), "cumsum", "as a sequence"),
        (lambda net, x, graph: nn.functional.dropout(x, 0.5, net.training), "dropout", "random"),
    ],
)
def test_a_fault_is_named(middle, name, cause):
    result = check(middle)
    assert (result.passed, result.culprit.name) == (False, name)
    assert cause in result.cause


def test_the_example_passes_on_a_batch():
    data = Batch.from_data_list([from_networkx(graph) for graph in GRAPHS])
    data.x = torch.randn(11, 2)
    assert check_equivariance(NaturalNetwork(molecules(), 2, 2), data, out_type="invariant")


@pytest.mark.parametrize("hops", [1, "all"])
def test_tuples_labels_and_edge_weights(hops):
    edges = [[0, 1], [1, 2], [2, 0], [2, 3]]
    labels = {"node_labels": [0, 1, 1, 0], "edge_labels": [0, 0, 1, 1]}
    domain = {"graphs": {"edges": edges, **labels}, "labels": True, "directed": True, "hops": hops}
    both = ["trivial", "neighbours"]
    package = load_sharing_runtime(
        {"domain": {"type": "graph", **domain}, "layers": {"Conv": {"in": both, "out": both}}}
    )
    graph = package.prepare(torch.tensor(edges).T, **labels)
    x = torch.randn(4, 2), torch.randn(graph.num_rows, 2)
    weights = torch.rand(graph.num_edges)
    result = package.check_equivariance(package.Conv(2, 2), x, graph, edge_weight=weights)
    assert [row.moves_as for row in result.outputs] == both
    assert result.error < 1e-12


def test_a_graph_that_cannot_be_relabelled_is_refused():
    class Holder(nn.Sequential):
        def forward(self, x):
            return self[0](x, molecules().prepare(GRAPHS))

    with pytest.raises(ValueError, match="cannot relabel"):
        check_equivariance(Holder(molecules().Lift(1, 1)), torch.ones(11, 1))
