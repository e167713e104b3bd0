"""The commands on a graph spec, and the package that is checked in."""

import json

import networkx as nx
import pytest
import torch

import kernelgen
from kernelgen import api, progress
from kernelgen.pipeline import compile_spec
from kernelgen.runtime.graph import cpu_backend
from kernelgen.trials.per_class import Classes, PerClass

from .graph_helpers import (
    MOLECULES,
    features,
    graph_spec,
    load_graphs,
    molecules,
    prepared,
    random_layer,
)
from .helpers import ROOT, error, python

STANDS_ALONE = """
import sys, torch
for name in ("kernelgen", "jinja2", "yaml", "rich"):
    sys.modules[name] = None
from generated.molecules import Lift, pool_graphs, prepare
graph, layer = prepare(torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]])), Lift(2, 3)
pool_graphs(layer(torch.ones(3, 2), graph), graph).sum().backward()
print(layer.explain(torch.ones(3, 2), graph), bool(layer.weight.grad.any()), "sympy" in sys.modules)
"""


@pytest.fixture
def shared_runtime(monkeypatch):
    monkeypatch.setattr(api, "_import", lambda compilation: molecules())


def test_the_checked_in_package_is_current_and_stands_alone():
    kernelgen.build(MOLECULES, ROOT / "generated", check=True)
    output = python("-c", STANDS_ALONE).stdout
    assert output.startswith("numba")
    assert output.endswith("True False\n")


def test_init_build_and_inspect(run, tmp_path):
    (tmp_path / "spec.yaml").write_text(run("init", "graph")[1])
    assert run("build", "spec.yaml") == (0, "Built generated/molecules.\n", "")
    report = json.loads(run("inspect", "spec.yaml", "--json", "--width", 10)[1])
    conv, edges = report["layers"]["Conv"], report["census"]["edge"]
    assert (edges["count"], edges["coverage"], edges["top"]) == (22, 1, {"1": 8 / 22})
    assert conv["dimension"] == sum(c["dimension"] for c in conv["classes"])
    assert conv["bytes"] == 4 * 10 * 10 * (conv["dimension"] + 27)
    assert "w8" in run("inspect", "spec.yaml", "--layer", "Conv")[1]
    assert run("inspect", "spec.yaml", "--width", 0)[0] == 2


def test_inspect_counts_the_classes_that_were_cut_and_huge_groups():
    report = kernelgen.inspect(graph_spec(nx.karate_club_graph(), max_weights=1000))
    edges = report["census"]["edge"]
    assert (edges["classes"], edges["top"]["1"]) == (125, 5 / 156)
    assert 0 < edges["coverage"] < 1
    stars = str(kernelgen.inspect(graph_spec([nx.star_graph(200), nx.star_graph(1500)])))
    assert "7.887e+374" in stars
    assert "3,001 neighbourhoods are too large" in stars


@pytest.mark.usefixtures("shared_runtime")
def test_verify_passes_and_notices_a_broken_back_end(run, monkeypatch):
    checks = json.loads(run("verify", MOLECULES, "--json", "--layer", "Conv")[1])
    assert checks["passed"]
    assert {check["backend"] for check in checks["checks"]} >= {"torch", "numba"}
    monkeypatch.setattr(cpu_backend, "_cropped", lambda x, width: x[:, :width].roll(1, 0))
    assert run("verify", MOLECULES, "--layer", "Conv")[0] == 1


@pytest.mark.usefixtures("shared_runtime")
def test_bench_times_the_layer_beside_its_baseline(run):
    code, output, _ = run("bench", MOLECULES, "--layer", "Head", "--fields", 4, "--device", "cpu")
    assert code == 0
    assert all(text in output for text in ("5 graphs", "vs per class", "numba"))


def test_the_baseline_computes_the_layer():
    graph = nx.karate_club_graph()
    options = {"unseen": "error", "max_weights": "all"}
    package, model = load_graphs(graph, **options), compile_spec(graph_spec(graph, **options)).model
    for cls in (package.Lift, package.Conv, package.Head):
        layer, ready = random_layer(cls, 2, 3, backend="torch"), prepared(package, graph)
        peer = PerClass(Classes(model, model.graphs, cls.feature_pairs[0]), 2, 3)
        peer.weight, peer.bias = layer.weight, torch.nn.Parameter(layer.bias[0])
        (x,) = features(layer, ready)
        assert error(peer(x), layer(x, ready)) < 1e-12


def test_a_long_build_shows_progress_on_a_terminal(monkeypatch, capsys):
    monkeypatch.setattr(progress, "_INTERVAL", 0)
    compile_spec(MOLECULES)
    assert not capsys.readouterr().err
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    compile_spec(MOLECULES)
    assert "Solving" in capsys.readouterr().err
