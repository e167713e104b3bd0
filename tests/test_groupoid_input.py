"""What a groupoid's spec, `prepare` and its layers refuse."""

import re

import pytest
import torch

import kernelgen

from .test_groupoids import example, lattice

STARTER = kernelgen.init("groupoid")
ALONG = "automorphisms: [{source: m, target: 1}]"
MANY = "".join(f"    n{i}: {{group: C1}}\n" for i in range(64))
LARGE = "[{source: a, target: 1}, {source: b, target: 1}, {source: 1, target: f}]"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"source: site": "source: sight"}, "11:21: domain.edges.along.source: unknown node class"),
        ({"{source: m,": "{source: f,"}, "found 'f', expected a product of the generators (r, m)"),
        ({"{source: m, target: 1}": "{source: m}"}, "missing key 'target'"),
        ({"back:": "Site:"}, "12:5: domain.edges: another class is already called Site"),
        ({"back:": "'a b':"}, "is no Python identifier"),
        ({"{group: D4}": "{}"}, "missing key 'group'"),
        ({"[[-1]]": "[[2]]"}, "the group is infinite"),
        ({"    bond: {gen": MANY + "    bond: {gen"}, "66 classes, over the limit of 64"),
        ({"D4}": "S6}", ALONG: f"automorphisms: {LARGE}"}, "over 1,024 automorphisms"),
        ({"in: regular": "in: E"}, "layers.Conv.in at bond: unknown feature 'E'"),
        ({"{site: trivial}": "{edge: trivial}"}, "unknown node class 'edge'"),
        ({"{site: trivial}": "{}"}, "found no feature"),
        ({"in: regular": "in: {site: vector^10}", "site: regular": "site: vector^10"}, "limit"),
        ({"layers:": "features: {spin: [1]}\nlayers:"}, "unknown node class 'spin'"),
        ({"layers:": "features: {bond: {spin: [2]}}\nlayers:"}, "no representation"),
        (
            {"out: regular}": "out: {bond: trivial}}", "    along:": "    #"},
            "no class of edges leads from {site: trivial} to {bond: trivial}",
        ),
        (
            {"{site: trivial}, out: regular": "{site: pseudoscalar}, out: {bond: regular}"},
            "In class along, pseudoscalar to regular is zero: the automorphism (m, 1) changes",
        ),
    ],
)
def test_bad_specs(changes, message, tmp_path):
    text = STARTER
    for old, new in changes.items():
        text = text.replace(old, new, 1)
    (path := tmp_path / "spec.yaml").write_text(text)
    with pytest.raises(kernelgen.SpecError, match=r"spec.yaml:\d+:\d+") as caught:
        kernelgen.inspect(path)
    assert message in str(caught.value)


NODES, EDGES = {"site": 2, "bond": 1}, {"along": [[0, 1], [0, 0]]}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((3,), "nodes must be a dict by class (site, bond)"),
        (({"sight": 1},), "nodes has the class 'sight'"),
        (({"site": -1},), "at least 0"),
        (({"site": 2**40},), "over the limit"),
        ((NODES, {"along": [0, 1]}), "must have the shape [2, edges]"),
        ((NODES, {"along": [[0, 1], [0]]}), "rows of different lengths"),
        ((NODES, {"along": [[0.5], [0]]}), "must hold whole numbers"),
        ((NODES, {"along": [[-1], [0]]}), "has -1 at place 0"),
        ((NODES, {"along": [[0, 0], [0, 1]]}), "1 at place 1, but there are 1 nodes of class bond"),
        ((NODES, EDGES, {"back": 0}), "at_source['back'] is given, but edges['back'] is not"),
        ((NODES, EDGES, {"along": [0, 1, 2]}), "one element or 2"),
        ((NODES, EDGES, None, {"along": [0, 2]}), "there are 2 elements at bond"),
        ((NODES, EDGES, {"along": "f"}), "has the word 'f'"),
        ((NODES, EDGES, {"along": ["m", 1]}), "mixes words"),
        ((NODES, EDGES, {"along": torch.eye(3)}), "real 2x2 matrices"),
        ((NODES, EDGES, {"along": torch.ones(2, 2)}), "not in the group at site"),
        ((NODES, EDGES, {"along": torch.eye(2) * torch.nan}), "not in the group at site"),
    ],
)
def test_bad_structures(arguments, message):
    with pytest.raises((TypeError, ValueError), match=re.escape(message)):
        lattice().prepare(*arguments)


def test_bad_calls():
    layer, x, structure, (counts, edges, *_) = example()
    backwards = torch.arange(2 * counts["site"]).flip(0)
    for call, message in [
        (lambda: layer(x, edges), "a structure from prepare"),
        (lambda: layer(x["site"], structure), "a dict of tensors"),
        (lambda: layer({"site": x["site"]}, structure), "expects the classes"),
        (lambda: layer(x | {"bond": x["bond"][1:]}, structure), "a row for each node"),
        (lambda: layer(x | {"bond": x["bond"][None]}, structure), "expects a shape"),
        (lambda: layer(x | {"bond": x["bond"].float()}, structure), "like its weights"),
        (lambda: type(layer)(1, 1, degree=0), "a positive number"),
        (lambda: structure.relabel({"site": [0] * counts["site"]}), "nodes once"),
        (lambda: lattice().batch([structure] * 2).relabel({"site": backwards}), "another part"),
        (lambda: lattice().batch([]), "at least one"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            call()
