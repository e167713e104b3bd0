"""Every back end computes the definition, for every setting, on seen and unseen graphs."""

import random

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
from .helpers import error

pytestmark = pytest.mark.usefixtures("poisoned_memory")

SETTINGS = [
    {},
    {"hops": 0},
    {"hops": 2},
    {"hops": 3, "max_weights": 0},
    {"hops": "all", "max_weights": "all"},
    {"labels": True},
    {"labels": "edges", "hops": 0},
    {"labels": "nodes", "unseen": "error", "max_weights": "all"},
    {"directed": True},
    {"directed": True, "hops": 2, "labels": True},
    {"directed": True, "hops": "all", "labels": "edges"},
]


def random_graph(seed, settings, density=0.3, alphabet="ab"):
    draw = random.Random(seed)
    nodes = 5 if settings.get("hops") == "all" else 7
    graph = nx.gnp_random_graph(nodes, density, seed, settings.get("directed", False))
    if settings.get("labels") in (True, "nodes"):
        nx.set_node_attributes(graph, {v: draw.choice(alphabet) for v in graph}, "label")
    if settings.get("labels") in (True, "edges"):
        nx.set_edge_attributes(graph, {e: draw.choice(alphabet) for e in graph.edges}, "label")
    return graph


def relabelled(graph, seed):
    numbers = random.Random(seed).sample(range(len(graph)), len(graph))
    return nx.relabel_nodes(graph, dict(enumerate(numbers))), torch.tensor(numbers)


def seen_and_unseen(settings):
    """Return a package, and graphs: one of its own, and others with dense and new parts."""
    seen = [random_graph(seed, settings) for seed in (1, 2)]
    unseen = [random_graph(3, settings, 0.3, "abc"), random_graph(4, settings, 0.85)]
    graphs = [relabelled(seen[0], 0)[0], *unseen * (settings.get("unseen") != "error")]
    return load_graphs(seen, **settings), graphs


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_torch_matches_the_definition(settings):
    package, graphs = seen_and_unseen(settings)
    assert prepared(package, graphs[0]).coverage == (settings.get("max_weights") != 0)
    for graph in graphs:
        layer = random_layer(package.Both, 2, 3, backend="torch")
        assert oracle_errors(package, layer, graph).max() < 1e-12


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_relabelling_permutes_the_output(settings):
    package, graphs = seen_and_unseen(settings)
    layer = random_layer(package.Both, 2, 3, backend="torch")
    for seed, graph in enumerate(graphs):
        moved, numbers = relabelled(graph, seed)
        before, after = prepared(package, graph), prepared(package, moved)
        names = zip(numbers[before.centre].tolist(), numbers[before.member].tolist(), strict=True)
        rows = {name: row for row, name in enumerate(names)}
        order = [
            rows[name] for name in zip(after.centre.tolist(), after.member.tolist(), strict=True)
        ]
        nodes, x = numbers.argsort(), features(layer, before)
        y, z = call(layer, x, before), call(layer, [x[0][nodes], x[1][order]], after)
        assert max(error(z[0], y[0][order]), error(z[1], y[1][nodes])) < 1e-12
        assert all(
            map(
                torch.equal,
                layer.out_type.transform(y, before, numbers),
                (y[0][order], y[1][nodes]),
            )
        )


@pytest.mark.parametrize("backend", ["torch", "numba"])
@pytest.mark.parametrize(
    ("name", "fields", "aggregation", "edge_channels"),
    [
        ("Lift", (3, 16), "sum", ()),
        ("Conv", (16, 32), "sum", None),
        ("Conv", (9, 21), "mean", (21,)),
        ("Conv", (40, 1), "mean", None),
        ("Head", (17, 5), "sum", (5,)),
    ],
    ids=str,
)
def test_derivatives_to_second_order(backend, name, fields, aggregation, edge_channels):
    package, graph = molecules(), molecule_like(0)
    assert 0.2 < prepared(package, graph).coverage < 0.8
    layer = random_layer(getattr(package, name), *fields, aggregation=aggregation, backend=backend)
    assert oracle_errors(package, layer, graph, edge_channels, orders=2).max() < 1e-12


def test_numba_runs_classes_with_cyclic_and_mirror_symmetry():
    graphs = [nx.icosahedral_graph(), nx.wheel_graph(7), nx.octahedral_graph()]
    package = load_graphs(graphs)
    assert (
        0
        < len(package.Conv.package.catalogue.unrolled)
        < len(package.Conv.package.catalogue.classes)
    )
    layer = random_layer(package.Conv, 3, 4, backend="numba")
    assert oracle_errors(package, layer, nx.disjoint_union_all(graphs)).max() < 1e-12


def test_the_oracle_notices_a_wrong_transport(monkeypatch):
    package = molecules()
    catalogue = package.Conv.package.catalogue
    classify = catalogue.classify

    def untransported(graph):
        found = classify(graph)
        found.order[:2] = found.order[1::-1].copy()
        return found

    monkeypatch.setattr(catalogue, "classify", untransported)
    layer = random_layer(package.Conv, 2, 2, backend="torch")
    assert oracle_errors(package, layer, nx.cycle_graph(6)).max() > 1e-2
