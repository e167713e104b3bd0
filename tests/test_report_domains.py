"""`inspect` on lines, hexagons and volumes, with no space, on groupoids and on rings."""

import numpy as np
import pytest
import torch

import kernelgen
from kernelgen.report.notation import share
from kernelgen.report.view import Saving

from .helpers import error, grid_spec
from .test_report import random_layer, shown

OBLIQUE = {"r": [[0, -1], [1, -1]], "m": [[0, 1], [1, 0]]}


def spec_of(domain, source, target, **settings):
    return {"domain": domain, "layers": {"L": {"in": source, "out": target, **settings}}}


@pytest.mark.parametrize(
    "domain",
    [
        {"dims": 1, "group": "D1"},
        {"lattice": "hexagonal", "group": "D3"},
        {"dims": 3, "group": "T"},
    ],
)
def test_a_class_shows_the_tap_that_it_is_named_for(domain):
    spec = spec_of({"type": "grid", **domain}, "vector", "trivial + vector", size=3)
    (_, layer, weights), report = random_layer(spec), kernelgen.inspect(spec)
    for number, each in enumerate(report["layers"]["L"]["classes"]):
        tap = [int(step) + 1 for step in each["name"].strip("(,)").split(",")]
        assert error(shown(report, number, weights)[1], layer.dense_weight()[..., *tap]) < 1e-12


def test_oblique_matrices_are_shown_as_applied():
    spec = spec_of({"type": "group", "generators": OBLIQUE}, "vector * vector", "regular")
    _, layer, weights = random_layer(spec)
    applied = layer(torch.eye(4, dtype=torch.float64)).T
    assert error(shown(kernelgen.inspect(spec), 0, weights)[1], applied) < 1e-12


def test_a_single_ring_shows_the_tap_on_its_axis():
    spec = spec_of({"type": "grid", "group": "C8"}, "vector", "regular", size=3, rings=[1])
    _, layer, weights = random_layer(spec)
    kernel = kernelgen.inspect(spec).kernel("L", "r=1")
    found = np.tensordot([weights[w] for w in kernel.weights()], kernel.basis(), 1)
    assert error(torch.tensor(found), layer.dense_weight()[..., 2, 1]) < 1e-12


def test_groups_keep_the_names_that_the_spec_gives():
    large = spec_of({"type": "group", "group": "S6"}, "vector", "vector")
    assert kernelgen.inspect(large).kernel("L").group.name == "S6"
    written = spec_of({"type": "groupoid", "nodes": {"a": {"group": "Td"}}}, "vector", "vector")
    assert kernelgen.inspect(written).kernel("L").group.name == "Td"


def test_a_ring_explains_its_zero_blocks():
    report = kernelgen.inspect(grid_spec("SO2", L=("trivial", "trivial + irrep(4)", 3)))
    centre, ring = (report.kernel("L", number).notes for number in range(2))
    assert centre == [
        "trivial to irrep(4) is zero: they share no irrep of SO2, all of which keeps the centre."
    ]
    assert ["none of the frequencies" in note for note in ring] == [True]


def test_a_ring_names_the_weights_that_its_axis_hides():
    spec = spec_of({"type": "grid", "group": "C3"}, "trivial", "trivial", size=7, frequencies=3)
    report = kernelgen.inspect(spec)
    kernel, counted = report.kernel("L", "r=2"), report["layers"]["L"]["classes"][2]["dimension"]
    assert (len(kernel.weights()), counted) == (2, 3)
    assert kernel.notes[0].startswith("Zero on this axis")


def test_a_figure_keeps_a_matrix_on_one_line():
    domain = {"type": "grid", "lattice": "hexagonal", "group": "C6"}
    figure = kernelgen.inspect(spec_of(domain, "trivial", "trivial", size=1)).figure()
    assert any("[0 -1; 1 1]" in text.get_text() for text in figure.axes[0].texts)


def test_a_small_share_is_not_zero():
    assert share(Saving("Weights", 2, 540)) == "2, against 540 dense (under 1%)"
