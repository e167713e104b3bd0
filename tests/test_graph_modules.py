"""Prepared graphs, pooling and checkpoints, and graph layers as ordinary modules."""

import copy
import pickle
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import networkx as nx
import numpy as np
import pytest
import torch

from kernelgen.runtime.graph import arrays

from .graph_helpers import (
    call,
    edge_index,
    features,
    load_graphs,
    load_sharing_runtime,
    molecule_like,
    molecules,
    prepared,
    random_layer,
)
from .helpers import ROOT, error

GRAPH = molecule_like(0)


@pytest.fixture
def package():
    return molecules()


@pytest.fixture
def graph(package):
    return prepared(package, GRAPH)


def as_data(graph):
    from torch_geometric.data import Data

    return Data(edge_index=edge_index(graph), num_nodes=len(graph))


def forbid_classifying(monkeypatch, package):
    monkeypatch.setattr(package.Conv.package.catalogue, "classify", None)


def test_every_kind_of_input_gives_the_same_graph(package, graph):
    layer = random_layer(package.Conv, 2, 3)
    (x,), edges = features(layer, graph), edge_index(GRAPH)
    untidy = torch.cat([edges.flip(1), edges[:, :5], torch.arange(4).expand(2, -1)], 1)
    in_order = nx.Graph()
    in_order.add_nodes_from(f"atom {node}" for node in range(len(GRAPH)))
    in_order.add_edges_from((f"atom {a}", f"atom {b}") for a, b in GRAPH.edges)
    for given in (as_data(GRAPH), in_order, untidy, edges.int().numpy(), edges.tolist()):
        assert torch.equal(layer(x, package.prepare(given)), layer(x, graph))
    members = [(v, member) for v in sorted(GRAPH) for member in sorted([v, *GRAPH[v]])]
    assert list(zip(graph.centre.tolist(), graph.member.tolist(), strict=True)) == members


@pytest.mark.parametrize("hops", [1, "all"])
def test_a_batch_is_its_graphs_side_by_side(monkeypatch, hops):
    from torch_geometric.data import Batch

    graphs = [
        nx.path_graph(3),
        nx.empty_graph(0),
        nx.empty_graph(2),
        nx.wheel_graph(5),
        nx.empty_graph(0),
    ]
    package = load_graphs(graphs[:3], hops=hops)
    layer, parts = random_layer(package.Both, 2, 3), [prepared(package, g) for g in graphs]
    inputs = [features(layer, part) for part in parts]
    outputs = [call(layer, x, part) for x, part in zip(inputs, parts, strict=True)]
    whole = package.prepare(Batch.from_data_list([*map(as_data, graphs)]))
    listed = package.prepare([*map(as_data, graphs)])
    forbid_classifying(monkeypatch, package)
    for graph in (whole, package.batch(parts), listed, pickle.loads(pickle.dumps(whole))):
        found = call(layer, [*map(torch.cat, zip(*inputs, strict=True))], graph)
        assert max(map(error, found, map(torch.cat, zip(*outputs, strict=True)))) < 1e-12
        assert (graph.num_graphs, graph.batch.tolist()) == (5, [0] * 3 + [2] * 2 + [3] * 5)
        assert torch.equal(graph.edge_index, whole.edge_index)


def test_the_transform_classifies_in_loader_workers(monkeypatch, package):
    from torch_geometric.data import InMemoryDataset
    from torch_geometric.loader import DataLoader

    graphs = [as_data(molecule_like(seed)) for seed in range(4)]
    dataset = InMemoryDataset(transform=package.Prepare())
    dataset.data, dataset.slices = dataset.collate(graphs)
    batches = list(DataLoader(dataset, 2, num_workers=2))
    layer = random_layer(package.Lift, 2, 3)
    expected = package.prepare(batches[1].edge_index)
    changed = batches[0].clone()
    changed.edge_index = changed.edge_index[:, :0]
    assert package.prepare(changed).num_rows == changed.num_nodes

    forbid_classifying(monkeypatch, package)
    (x,), found = features(layer, expected), package.prepare(batches[1].to("cpu"))
    assert found.num_graphs == 2
    assert torch.equal(layer(x, found), layer(x, expected))
    assert "graph" not in graphs[0]


def test_labels_that_change_after_the_transform_are_classified_again():
    package, data = load_graphs(chemical(GRAPH, [0, 1, 2]), labels=True), as_data(GRAPH)
    data.x, data.edge_attr = torch.eye(2)[torch.arange(len(GRAPH)) % 2], data.edge_index.sum(0) % 3
    data = package.Prepare()(data)
    changes = {"x": data.x.flip(1), "edge_attr": data.edge_attr * 0}
    assert all(
        package.prepare(data.clone().update({k: v})).coverage < 0.5 for k, v in changes.items()
    )
    data.x = data.x / 2
    assert package.prepare(data).coverage == 1


def test_a_graph_moves_between_devices(graph):
    moved = graph.to("meta")
    assert (moved.centre.device.type, graph.centre.device.type) == ("meta", "cpu")
    assert torch.equal(moved.cpu().member, graph.member)


@pytest.mark.parametrize("backend", ["torch", "numba"])
@pytest.mark.parametrize("nodes", [0, 3])
def test_graphs_without_edges(package, backend, nodes):
    graph = package.prepare(torch.empty(2, 0, dtype=torch.long), nodes)
    layer = random_layer(package.Conv, 2, 3, aggregation="mean", backend=backend)
    (x,) = features(layer, graph)
    y = layer(x.requires_grad_(), graph, torch.ones(0))
    y.sum().backward()
    centre_to_centre = layer.weight[layer.dimensions[0][0] + 8]
    assert error(y, x @ centre_to_centre + layer.bias) < 1e-12
    assert (x.grad.shape, package.pool_graphs(y, graph, "max").shape) == (x.shape, (1, 3))


def test_repeated_edges_average_their_weights_and_self_loops_have_none(package):
    layer = random_layer(package.Conv, 2, 3)
    plain = package.prepare(torch.tensor([[0, 1], [1, 0]]))
    untidy = package.prepare(torch.tensor([[1, 0, 0, 1], [0, 1, 0, 0]]))
    (x,) = features(layer, plain)
    expected = layer(x, plain, torch.tensor([5.0, 2]))
    assert error(layer(x, untidy, torch.tensor([1.0, 5, 9, 3])), expected) < 1e-12


def test_no_hops_is_an_ordinary_graph_convolution():
    from torch_geometric.nn import GraphConv

    package = load_graphs(GRAPH, hops=0, unseen="error")
    layer, peer = random_layer(package.Conv, 2, 3), GraphConv(2, 3).double()
    peer.lin_rel.weight.data, peer.lin_root.weight.data = layer.weight.data.mT
    peer.lin_rel.bias.data = layer.bias.data[0]
    graph = prepared(package, nx.karate_club_graph())
    (x,), weights = features(layer, graph), torch.rand(graph.num_edges).double()
    assert error(layer(x, graph, weights), peer(x, graph.edge_index, weights)) < 1e-12


@pytest.mark.parametrize("reduce", ["sum", "mean", "max"])
def test_pooling(package, reduce):
    graph = package.batch(
        prepared(package, g) for g in (GRAPH, nx.empty_graph(0), nx.path_graph(2))
    )
    x = torch.randn(graph.num_rows, 2, dtype=torch.float64, requires_grad=True)
    nodes = x[: graph.num_nodes]
    function = {"sum": torch.sum, "mean": torch.mean, "max": torch.amax}[reduce]
    for pool, values, owners in (
        (package.pool_nodes, x, graph.centre),
        (package.pool_graphs, x, graph.batch[graph.centre]),
        (package.pool_graphs, nodes, graph.batch),
    ):
        parts = [values[owners == number] for number in range(owners.max() + 1)]
        expected = torch.stack([function(part, 0) if len(part) else x[0] * 0 for part in parts])
        assert error(pool(values, graph, reduce), expected) < 1e-12
    assert torch.autograd.gradgradcheck(
        lambda x: package.pool_nodes(x, graph, reduce) ** 2, x, fast_mode=True
    )


def test_results_repeat_exactly_on_any_number_of_threads(package):
    graph = package.batch(prepared(package, molecule_like(seed, 40)) for seed in range(60))
    layer = random_layer(package.Conv, 16, 20, torch.float32, backend="numba")
    operands = [*features(layer, graph), layer.weight, torch.rand(graph.num_edges, 20)]
    operands = [t.requires_grad_() for t in operands]

    def step(threads=None):
        torch.set_num_threads(threads or torch.get_num_threads())
        y = layer(operands[0], graph, operands[2])
        return y, *torch.autograd.grad(y, operands, y.detach())

    usual = torch.get_num_threads()
    results = [step(1), step(3), step(usual)]
    with ThreadPoolExecutor(2) as pool:
        results += pool.map(step, [None] * 2)
    assert all(all(map(torch.equal, results[0], other)) for other in results)
    layer.backend = "torch"
    assert max(map(error, results[0], step())) < 1e-5


def test_the_named_back_end_runs_or_raises(monkeypatch, package, graph):
    from kernelgen.runtime.graph import cpu_backend

    layer = random_layer(package.Conv, 2, 3)
    (x,) = features(layer, graph)
    assert layer.explain(x, graph).startswith("numba")
    monkeypatch.setattr(cpu_backend, "run_workers", None)
    with pytest.raises(TypeError, match="not callable"):
        layer(x, graph)
    layer.backend = "torch"
    layer(x, graph)
    layer.backend = "triton"
    with pytest.raises(RuntimeError, match="backend='triton' cannot run this"):
        layer(x, graph)


@pytest.mark.parametrize("backend", ["torch", "numba"])
def test_autocast_func_and_compile(package, graph, backend):
    layer = random_layer(package.Conv, 2, 3, torch.float32, backend=backend)
    (x,) = features(layer, graph)
    y, direction = layer(x, graph), torch.randn_like(x)
    with torch.autocast("cpu", torch.bfloat16):
        half = layer(x, graph)
    assert half.dtype == torch.bfloat16
    assert error(half, y) < 2e-2

    def function(x):
        return package.pool_nodes(layer(x, graph).relu_(), graph)

    fresh = prepared(package, GRAPH)
    _, tangent = torch.func.jvp(lambda x: layer(x, fresh), (x,), (direction,))
    assert error(tangent, layer(direction, fresh) - layer.bias) < 1e-5
    gradient = torch.autograd.grad(function(x.requires_grad_()).sum(), x)[0]
    each = torch.func.vmap(torch.func.grad(lambda x: function(x).sum()))(
        torch.stack([direction, x])
    )
    assert torch.equal(each[1], gradient)
    assert torch.equal(torch.compile(function, backend="aot_eager")(x), function(x))


def test_autograds_odd_operands(package, graph):
    layer = random_layer(package.Conv, 16, 16, torch.float32, backend="numba")
    (x,) = features(layer, graph)
    # The derivative of sgn is a zero without memory.
    (slope,) = torch.autograd.grad(
        layer(x.requires_grad_(), graph).abs().sum(), x, create_graph=True
    )
    assert not torch.autograd.grad(slope.square().sum(), x)[0].any()
    _, tangent = torch.func.jvp(lambda x: layer(x, graph), (x,), (x.double(),))
    assert error(tangent, layer(x, graph) - layer.bias) < 1e-5

    (slope,) = torch.autograd.grad(layer(x, graph).sum(), layer.weight, create_graph=True)
    form = weakref.ref(slope.grad_fn.form)
    torch.autograd.grad(slope.square().sum(), x, create_graph=True)
    del slope
    assert form() is None


def test_float16_does_not_overflow_at_a_hub(package):
    graph = prepared(package, nx.star_graph(200))
    layer = package.Conv(2, 2, aggregation="mean", backend="torch")
    x = torch.full((graph.num_rows, 2), 400.0)
    with torch.autocast("cpu", torch.float16):
        y = layer(x, graph)
    assert y.dtype == torch.float16
    assert error(y, layer(x, graph)) < 1e-3


def test_initial_weights_keep_the_variance():
    graphs = [molecule_like(seed) for seed in range(20)]
    package = load_graphs(graphs)
    graph = package.batch(prepared(package, each) for each in graphs)
    layer = package.Both(64, 64, backend="torch")
    assert all(0.8 < y.var() < 1.25 for y in call(layer, features(layer, graph), graph))


def chemical(graph, names):
    graph = graph.copy()
    nx.set_node_attributes(graph, {node: names[node % 2] for node in graph}, "label")
    nx.set_edge_attributes(graph, {edge: names[sum(edge) % 3] for edge in graph.edges}, "label")
    return graph


def test_checkpoints_load_into_a_package_with_more_classes_in_another_order(monkeypatch):
    seen = chemical(GRAPH, "NOS")
    old = load_graphs(seen, labels=True)
    # Another version of igraph would also order each class's members differently.
    from kernelgen.runtime.graph.labelling import Labelling

    order = Labelling.canonical_order
    monkeypatch.setattr(Labelling, "canonical_order", lambda self: order(self)[::-1])
    new = load_graphs(
        [seen, chemical(nx.cycle_graph(60), "CNO"), chemical(nx.path_graph(50), "NOS")], labels=True
    )
    saved, loaded = random_layer(old.Both, 2, 3), random_layer(new.Both, 2, 3)
    assert len(loaded.weight) > len(saved.weight)
    loaded.load_state_dict({key: value.double() for key, value in saved.state_dict().items()})
    monkeypatch.undo()
    for package in (old, new):
        package.Conv.package.catalogue._forms.clear()
    for graph in (seen, chemical(molecule_like(1), "ONC"), chemical(nx.cycle_graph(6), "CNO")):
        before, after = prepared(old, graph), prepared(new, graph)
        x = features(saved, before)
        assert max(map(error, call(loaded, x, after), call(saved, x, before))) < 1e-12

    pickled = pickle.dumps(saved)
    monkeypatch.setitem(sys.modules, old.__name__, new)
    assert torch.equal(pickle.loads(pickled).weight, loaded.weight)


@pytest.mark.parametrize(
    ("graphs", "options", "name", "message"),
    [
        (nx.path_graph(9), {}, "Conv", "2 of their 2 classes have no kernel in this package"),
        (nx.cycle_graph(3), {"hops": 2}, "Conv", "they have hops: 1, and it has 2"),
        (nx.cycle_graph(3), {}, "Head", "they have features"),
    ],
)
def test_other_weights_are_refused_and_change_nothing(graphs, options, name, message):
    state = load_graphs(nx.cycle_graph(3)).Conv(2, 2).state_dict()
    layer = getattr(load_graphs(graphs, **options), name)(2, 2)
    before = copy.deepcopy(layer)
    with pytest.raises(RuntimeError, match=message):
        layer.load_state_dict(state, strict=False)
    assert torch.equal(layer.weight, before.weight)


def test_reparametrised_weights_are_not_misread():
    layers = [load_graphs([GRAPH, *[nx.path_graph(2)] * n]).Conv(2, 2) for n in (1, 30)]
    old, new = map(torch.nn.utils.parametrizations.weight_norm, layers)
    assert old.weight.shape == new.weight.shape
    old.load_state_dict(old.state_dict())
    with pytest.raises(RuntimeError, match="reparametrised"):
        new.load_state_dict(old.state_dict())


def test_a_stored_checkpoint_gives_its_stored_output():
    stored = torch.load(ROOT / "tests" / "stored" / "graph_1.pt")
    package = load_sharing_runtime(ROOT / "tests" / "stored" / "graph_1.yaml")
    layer = package.Both(1, 1, dtype=torch.float64)
    layer.load_state_dict(stored["state"])
    graph = package.prepare(stored["edge_index"], **stored["labels"])
    assert 0 < graph.coverage < 1
    assert max(map(error, layer(stored["inputs"], graph), stored["outputs"])) < 1e-12


EDGES = torch.tensor([[0, 1], [1, 0]])


@pytest.mark.parametrize(
    ("arguments", "keywords", "kind", "message"),
    [
        ((EDGES, 1), {}, IndexError, r"edge_index\[0, 1\] is 1, out of range for 1 nodes"),
        ((-EDGES, 5), {}, IndexError, r"edge_index\[0, 1\] is -1"),
        ((EDGES[:, :1],), {}, ValueError, "0 -> 1 has no reverse.*edge_index.flip"),
        ((EDGES.float(),), {}, ValueError, "expected an edge_index of whole numbers"),
        ((torch.zeros(3, 2, dtype=torch.long),), {}, ValueError, "Transpose it"),
        (("graph.txt",), {}, ValueError, "got str"),
        ((EDGES * 2**40,), {}, ValueError, "expected 0 to 67,108,864 nodes"),
        ((EDGES,), {"batch": [0, 1]}, ValueError, "joins graph 0 to graph 1"),
        ((EDGES,), {"batch": [1, 0]}, ValueError, "in rising order"),
        ((edge_index(nx.star_graph(50_000)),), {}, MemoryError, "over the limit"),
    ],
)
def test_bad_graphs(package, arguments, keywords, kind, message):
    with pytest.raises(kind, match=message):
        package.prepare(*arguments, **keywords)


def test_bad_labels():
    package = load_graphs(chemical(GRAPH, [0, 1, 2]), labels=True)
    for keywords, message in [
        ({"edge_labels": [0, 0]}, "depend on node labels.*Give node_labels"),
        ({"node_labels": [0], "edge_labels": [0, 0]}, "expected 2 node labels"),
        ({"node_labels": np.full((2, 2), 0.5), "edge_labels": [0, 0]}, "that of node 0 is none"),
        ({"node_labels": [0, 0], "edge_labels": [0, 1]}, "and its reverse differ in label"),
    ]:
        with pytest.raises(ValueError, match=message):
            package.prepare(EDGES, **keywords)


def test_unseen_error_names_the_edge():
    package = load_graphs(nx.cycle_graph(6), unseen="error")
    graph = nx.disjoint_union(nx.cycle_graph(7), nx.cycle_graph(3))
    assert package.Conv(1, 1).weight.shape[0] == 5 + 9
    with pytest.raises(ValueError, match="class of the edge 8 -> 7 has no kernel"):
        prepared(package, graph)


def test_bad_calls_never_reach_a_kernel(package, graph):
    layer, x = package.Conv(2, 3), torch.randn(graph.num_rows, 2)
    other = prepared(load_graphs(GRAPH), GRAPH)
    for arguments, kind, message in [
        ((x, other), ValueError, "prepared for another package"),
        ((x, graph.edge_index), TypeError, "expects a prepared graph, got Tensor"),
        ((x[: graph.num_nodes], graph), ValueError, rf"of the shape \[{len(x)}, 2\]"),
        (((x, x), graph), ValueError, "neighbours fields of the shape"),
        ((x.double(), graph), TypeError, "expects an input of torch.float32"),
        ((x.to("meta"), graph), ValueError, "expects an input on cpu"),
        ((x, graph, torch.ones(3)), ValueError, rf"edge_weight \[{graph.num_edges}\]"),
    ]:
        with pytest.raises(kind, match=message):
            layer(*arguments)
    with pytest.raises(ValueError, match="another package"):
        package.batch([graph, other])
    with pytest.raises(ValueError, match=r"pool_nodes expects graph\.num_rows"):
        package.pool_nodes(x[1:], graph)
    layer.weight.data = layer.weight.data[1:]
    with pytest.raises(ValueError, match="expects a weight of shape"):
        layer(x, graph)


def test_what_cannot_fit_in_memory_is_refused(monkeypatch, package):
    with pytest.raises(MemoryError, match=r"the weights .* would take .* GiB.*lower max_weights"):
        package.Conv(10**6, 10**6)
    far = load_graphs(nx.path_graph(3), hops=2)
    monkeypatch.setattr(arrays.psutil, "virtual_memory", lambda: type("", (), {"available": 2**26}))
    with pytest.raises(MemoryError, match=r"members in all would take 0\.7 GiB"):
        prepared(package, nx.star_graph(3000))
    with pytest.raises(MemoryError, match="of 2 hops have over"):
        prepared(far, nx.star_graph(3000))
    with pytest.raises(MemoryError, match="the output of Lift"):
        package.Lift(1, 10**4)(torch.ones(10**4, 1), package.prepare([], 10**4))
