"""The graph kernels match the definition, on a GPU or in the checking interpreter."""

import networkx as nx
import pytest
import torch

from .graph_helpers import (
    call,
    features,
    load_graphs,
    molecule_like,
    molecules,
    oracle_errors,
    prepared,
    random_layer,
)
from .helpers import TRITON_DEVICE, error

pytest.importorskip("triton")
pytestmark = pytest.mark.usefixtures("poisoned_memory")


def triton_layer(cls, *fields, dtype=torch.float32, **options):
    return random_layer(cls, *fields, dtype, backend="triton", device=TRITON_DEVICE, **options)


@pytest.mark.parametrize(
    ("name", "fields", "aggregation", "edge_channels"),
    [
        ("Lift", (3, 16), "sum", None),
        ("Conv", (18, 7), "mean", (7,)),
        ("Head", (5, 35), "sum", ()),
    ],
    ids=str,
)
def test_kernels_match_the_definition(launched, name, fields, aggregation, edge_channels):
    package = molecules()
    layer = triton_layer(getattr(package, name), *fields, aggregation=aggregation)
    assert oracle_errors(package, layer, molecule_like(0, 5), edge_channels).max() < 1e-5
    plan = f"{layer.source[0]}_to_{layer.target[0]}"
    generated = {f"{plan}_{kernel}" for kernel in ("forward", "adjoint", "gradient")}
    assert set(launched) == generated | {"tail_messages", "tail_gradient", "sum_rows"}


def test_second_derivatives_and_spans_longer_than_a_block(launched):
    package = load_graphs(nx.cycle_graph(6))
    graph = nx.disjoint_union(nx.cycle_graph(135), nx.complete_graph(3))
    layer = triton_layer(package.Head, 2, 3)
    assert oracle_errors(package, layer, graph, (3,), orders=2).max() < 1e-5
    assert "neighbours_to_trivial_gradient" in launched


@pytest.mark.parametrize(
    ("dtype", "precision", "rounding"),
    [
        (torch.bfloat16, "highest", 2**-8),
        (torch.float16, "highest", 2**-11),
        (torch.float32, "high", 2**-11),
    ],
    ids=str,
)
def test_low_precision_costs_about_one_rounding(launched, request, dtype, precision, rounding):
    torch.set_float32_matmul_precision(precision)
    request.addfinalizer(lambda: torch.set_float32_matmul_precision("highest"))
    package = load_graphs(nx.icosahedral_graph())
    layer = triton_layer(package.Conv, 16, 16, dtype=dtype)
    graph = nx.disjoint_union(nx.icosahedral_graph(), nx.path_graph(2))
    errors = oracle_errors(package, layer, graph)
    assert rounding / 100 < errors.max() < 1.5 * rounding
    assert "neighbours_to_neighbours_forward" in launched


@pytest.mark.gpu
@pytest.mark.parametrize("backend", ["triton", "torch"])
def test_a_large_batch_repeats_exactly_and_matches_the_cpu(backend):
    package = molecules()
    graphs = [molecule_like(seed, 30) for seed in range(200)] + [
        nx.star_graph(1000),
        nx.complete_graph(40),
    ]
    graph = package.batch(prepared(package, graph) for graph in graphs).to("cuda")
    layer = random_layer(package.Conv, 18, 7, torch.float32, backend=backend, device="cuda")
    (x,), weights = features(layer, graph), torch.rand(graph.num_edges, 7, device="cuda")

    def step(x, weights):
        operands = [x.requires_grad_(), layer.weight, weights.requires_grad_()]
        (y,) = call(layer, [x], graph, weights)
        pooled = package.pool_graphs(package.pool_nodes(y, graph, "mean"), graph)
        return y, *torch.autograd.grad(y.square().sum() + pooled.sum(), operands)

    torch.use_deterministic_algorithms(False)
    first, second = step(x, weights), step(x, weights)
    assert graph.centre.is_cuda
    assert all(map(torch.equal, first, second))
    layer.cpu().double().backend = "torch"
    exact = step(x.detach().cpu().double(), weights.detach().cpu().double())
    assert max(map(error, first, exact)) < 1e-5


@pytest.mark.gpu
def test_autocast_and_cuda_graphs():
    package = molecules()
    graph = prepared(package, molecule_like(0)).cuda()
    layer = random_layer(package.Conv, 16, 16, torch.float32, device="cuda")
    (x,) = features(layer, graph)
    with torch.no_grad(), torch.autocast("cuda", torch.bfloat16):
        assert layer.explain(x, graph).startswith("triton")
        expected, captured = layer(x, graph), torch.cuda.CUDAGraph()
        with torch.cuda.graph(captured):
            y = layer(x, graph)
    captured.replay()
    assert y.dtype == torch.bfloat16
    assert torch.equal(y, expected)
    layer.backend = "torch"
    assert error(y, layer(x, graph)) < 1e-2
