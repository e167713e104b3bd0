"""Classes and their dimensions, against values that were computed without kernelgen."""

import os
import random
from itertools import combinations, product
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import kernelgen
from benchmarks.meshes import icosahedral_graph
from kernelgen.algebra import exact
from kernelgen.algebra.intertwiners import shared_entries
from kernelgen.pipeline import compile_spec

from . import graph_oracle
from .graph_helpers import (
    LAYERS,
    graph_spec,
    load_graphs,
    molecules,
    prepared,
    random_layer,
    rook,
    shrikhande,
    torus,
)
from .helpers import CONV, make_layer

KING = [(0, 1), (1, 0), (1, 1), (1, -1)]

# Node classes, edge classes, node weights, edge weights.
SMALL = {
    "6-cycle": (nx.cycle_graph(6), (1, 1, 5, 9)),
    "two triangles": (nx.disjoint_union(*[nx.cycle_graph(3)] * 2), (1, 1, 5, 9)),
    "Petersen": (nx.petersen_graph(), (1, 1, 5, 9)),
    "K3,3": (nx.complete_bipartite_graph(3, 3), (1, 1, 5, 9)),
    "K4": (nx.complete_graph(4), (1, 1, 5, 10)),
    "cube": (nx.hypercube_graph(3), (1, 1, 5, 10)),
    "star": (nx.star_graph(5), (2, 2, 9, 12)),
    "rook": (rook(), (1, 1, 6, 18)),
    "Shrikhande": (shrikhande(), (1, 1, 7, 29)),
    "triangular torus": (torus(8, KING[:3]), (1, 1, 7, 29)),
    "square torus": (torus(8, KING[:2]), (1, 1, 5, 17)),
    "king's torus": (torus(8, KING), (1, 2, 15, 90)),
    **{f"icosahedron {n}": (icosahedral_graph(n), (2, 3, 13, 77)) for n in range(1, 5)},
    "karate club": (nx.karate_club_graph(), (20, 125, 509, 5613)),
}
DATA_SETS = [
    ("MUTAG", False, (4, 12, 19, 90)),
    ("MUTAG", "nodes", (33, 144, 232, 1435)),
    ("NCI1", False, (8, 58, 46, 627)),
    ("PROTEINS", False, (356, 24206, 11279, 747538)),
    ("IMDB-BINARY", False, (868, 10893, 71710, 1261905)),
    ("cora.cites", False, (309, 6942, 28619, 509060)),
]


def data(name):
    path = Path(os.environ.get("KERNELGEN_GRAPHS", "missing"), name)
    if not path.exists():
        pytest.skip(f"needs {name} in the folder $KERNELGEN_GRAPHS")
    return path


def conv_report(graphs, **options):
    return kernelgen.inspect(graph_spec(graphs, {"Conv": LAYERS["Conv"]}, **options))


def counts(graphs, **options):
    classes = conv_report(graphs, max_weights="all", **options)["layers"]["Conv"]["classes"]
    kinds = [[c["dimension"] for c in classes if c["kind"] == kind] for kind in ("node", "edge")]
    return (*map(len, kinds), *map(sum, kinds))


@pytest.mark.parametrize("name", SMALL)
def test_counts_of_small_graphs(name):
    assert counts(SMALL[name][0]) == SMALL[name][1]


@pytest.mark.parametrize(("name", "labels", "expected"), DATA_SETS, ids=str)
def test_counts_of_data_sets(name, labels, expected):
    assert counts(data(name), labels=labels) == expected


@settings(max_examples=25)
@given(st.integers(0, 999), st.sampled_from([0.2, 0.5, 0.8]), st.booleans(), st.integers(0, 2))
def test_classes_and_groups_are_those_that_networkx_finds(seed, density, directed, hops):
    graph = nx.gnp_random_graph(6, density, seed, directed)
    found = []
    for p, q in graph_oracle.messages(graph.to_directed(), hops):
        near = graph_oracle.neighbourhood(graph.to_directed(), p, q, hops)
        known = next((c for c in found if any(graph_oracle.isomorphisms(near, c[0]))), None)
        if known is None:
            found.append(known := [near, 0])
        known[1] += 1
    expected = [(n, len(list(graph_oracle.isomorphisms(near, near)))) for near, n in found]
    report = conv_report(graph, directed=directed, hops=hops, max_weights="all")
    classes = report["layers"]["Conv"]["classes"]
    assert sorted((c["count"], c["automorphisms"]) for c in classes) == sorted(expected)


@settings(max_examples=25)
@given(st.lists(st.tuples(st.permutations(range(4)), st.permutations(range(5))), max_size=2))
def test_merging_entries_gives_what_elimination_does(constraints):
    def matrix(images):
        size = len(images)
        return exact.from_entries({(to, at): 1 for at, to in enumerate(images)}, size, size)

    equations = [
        exact.kronecker(exact.identity(5), matrix(a).transpose())
        - exact.kronecker(matrix(b), exact.identity(4))
        for a, b in constraints
    ]
    pattern = shared_entries([tuple(map(np.array, pair)) for pair in constraints], 5, 4)
    merged = {(weight, at): 1 for at, weight in enumerate(pattern.ravel().tolist())}
    assert merged == exact.entries(exact.null_space(exact.stack(equations, 20)))


def test_the_shared_kernel_has_its_stated_size():
    assert conv_report(nx.cycle_graph(5))["layers"]["Conv"]["shared_dimension"] == 21 + 6
    plain = conv_report(nx.karate_club_graph(), hops=0)["layers"]["Conv"]
    assert (plain["dimension"], plain["shared_dimension"]) == (2, 2)


def test_the_kings_torus_spans_the_kernels_of_the_d4_grid():
    """A node's 9 members are a centre and two orbits of 4, each a quotient of `regular`.

    So the reference is the space of 3x3 convolutions, on fields indexed by the offsets, that
    commute with turning and mirroring the image and the offsets together.
    """
    size, offsets = 8, list(product((-1, 0, 1), repeat=2))
    package = load_graphs(torus(size, KING), unseen="error")
    graph = prepared(package, torus(size, KING))
    layer = package.Conv(1, 105, bias=False, backend="torch", dtype=torch.float64)
    rows = {
        pair: r
        for r, pair in enumerate(zip(graph.centre.tolist(), graph.member.tolist(), strict=True))
    }

    def row(pixel, offset):
        i, j = np.add(pixel, offset) % size
        return rows[pixel[0] * size + pixel[1], i * size + j]

    # Entry [tap, out, in] of each weight's filter, at the pixel (3, 3).
    layer.weight.data = torch.eye(len(layer.weight), dtype=torch.float64)[:, None]
    filters = torch.zeros(len(layer.weight), 9, 9, 9, dtype=torch.float64)
    for (tap, step), (column, offset) in product(enumerate(offsets), repeat=2):
        x = torch.zeros(graph.num_rows, 1, dtype=torch.float64)
        x[row((3 + step[0], 3 + step[1]), offset)] = 1
        filters[:, tap, :, column] = layer(x, graph)[[row((3, 3), o) for o in offsets]].T.detach()

    # A field on offsets embeds in three regular fields: component g of field k is offset g.o[k].
    grid = make_layer(CONV, 3, 3, dtype=torch.float64)
    embedding = torch.zeros(24, 9, dtype=torch.float64)
    for k, origin in enumerate([(0, 0), (1, 0), (1, 1)]):
        for number, g in enumerate(grid.in_type.elements):
            embedding[8 * k + number, offsets.index(tuple(int(v) for v in g.numpy() @ origin))] = 1
    spanned = []
    for _ in range(120):
        torch.nn.init.normal_(grid.weight)
        dense = grid.dense_weight().detach().flatten(2)
        spanned.append(torch.einsum("oa,oit,ib->tab", embedding, dense, embedding).flatten())
    ours, theirs = filters.flatten(1), torch.stack(spanned)
    ranks = [int(torch.linalg.matrix_rank(m)) for m in (ours, theirs, torch.cat([ours, theirs]))]
    assert ranks == [105] * 3


def test_the_kept_classes_do_not_depend_on_numbering_or_order():
    graphs = [nx.gnp_random_graph(12, 0.25, seed) for seed in range(12)]
    draw = random.Random(0)
    shuffled = [nx.Graph(draw.sample(list(g.edges), g.size())) for g in graphs[::-1]]
    for graph, original in zip(shuffled, graphs[::-1], strict=True):
        graph.add_nodes_from(original)
    first, second = (compile_spec(graph_spec(g, max_weights=300)) for g in (graphs, shuffled))
    assert 0 < len(first.solved) < len(first.model.census.counts)
    assert first.package().files == second.package().files


@pytest.mark.parametrize(("limit", "kept"), [(15, 0), (16, 3), (24, 3), (25, 4), (35, 6)])
def test_a_tie_at_the_cut_is_dropped_whole(limit, kept):
    # The star's three frequent classes have 4, 6 and 6 weights, the square's 9 and 5, the hub 5.
    graphs = [nx.star_graph(9), nx.cycle_graph(4)]
    report = conv_report(graphs, max_weights=limit)["layers"]["Conv"]
    assert [c["count"] for c in report["classes"]] == [9, 9, 9, 8, 4, 1][:kept]


def embeddings(package, graphs):
    """Sum four layers with random weights over each graph."""
    kinds = [package.Lift, package.Conv, package.Conv, package.Conv]
    ready = package.batch(prepared(package, graph) for graph in graphs)
    x = torch.ones(ready.num_nodes, 8, dtype=torch.float64)
    for cls in kinds:
        layer = cls(8, 8, dtype=torch.float64, backend="torch")
        x = (layer(x, ready) / 3).sin()
    return package.pool_graphs(x, ready, "mean").detach()


def separated(vectors):
    return sum(bool((a - b).norm() > 1e-9) for a, b in combinations(vectors, 2))


@pytest.mark.parametrize("is_seen", [True, False])
def test_random_weights_separate_the_rook_from_shrikhande(is_seen):
    package = load_graphs([rook(), shrikhande()], unseen="error") if is_seen else molecules()
    relabelled = nx.relabel_nodes(rook(), lambda node: (5 * node + 3) % 16)
    found = embeddings(package, [rook(), shrikhande(), relabelled])
    assert (separated(found[:2]), separated(found[::2])) == (1, 0)
    assert not separated(embeddings(load_graphs(rook(), hops=0), [rook(), shrikhande()]))


@pytest.mark.parametrize("is_seen", [True, False])
def test_random_weights_separate_the_strongly_regular_graphs(is_seen):
    path = data("sr251256.g6")
    package = load_graphs(path, unseen="error", max_weights="all") if is_seen else molecules()
    assert separated(embeddings(package, nx.read_graph6(path))) == 105


@pytest.mark.parametrize("is_seen", [True, False])
@pytest.mark.parametrize(
    "graph", [nx.star_graph(1000), nx.complete_graph(100)], ids=["hub", "clique"]
)
def test_hubs_and_cliques_need_products_only_for_their_members(graph, is_seen):
    package = load_graphs(graph) if is_seen else molecules()
    ready, layer = prepared(package, graph), random_layer(package.Conv, 1, 1, backend="numba")
    y = layer(torch.ones(ready.num_rows, 1, dtype=torch.float64), ready)
    assert ready.coverage == is_seen
    assert len(y.round(decimals=5).unique()) == (4 if len(graph) > 100 else 2)
    products = layer.package.backend("numba", ready, (True, True), y.device)._products
    squares = sum((degree + 1) ** 2 for _, degree in graph.degree)
    assert len(products.records) + len(products.rows) < 6 * squares
