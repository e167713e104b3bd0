from functools import cache

import numpy as np
import pytest
import torch
from torch import nn

from . import oracle
from .helpers import error, load_sharing_runtime
from .lattices import HEXAGON_MIRROR, SIXTH_TURN, THIRD_TURN
from .networks import EXACT, metric, noise

ALL_IRREPS = "A1 + A2 + B1 + B2 + E + E"
CASES = [  # a feature of D4, a subgroup and its feature, and the order if it is a reordering
    ("regular", "C4", "regular", range(8)),
    ("regular", "C2", "regular", [0, 2, 1, 3, 4, 6, 5, 7]),
    ("regular", "D1", "regular", [0, 4, 1, 7, 2, 6, 3, 5]),
    ("trivial + regular", "C4", "regular + regular + trivial", [*range(1, 9), 0]),
    ("vector + regular", "C4", "regular + vector + regular", [2, 3, 4, 5, 0, 1, 6, 7, 8, 9]),
    ("vector", "C2", "B", range(2)),
    ("vector", "D1", "A2 + A1", [1, 0]),
    ("vector", "D1_diagonal", "regular", range(2)),
    ("vector", "D1", "regular", None),
    ("regular", "D4", ALL_IRREPS, None),
    (ALL_IRREPS, "C4", "regular", None),
]


def _load(domain, cases):
    layers = {}
    for i, (source, subgroup, target, *_) in enumerate(cases):
        layers[f"Whole{i}"] = {"in": "regular", "out": source, "size": 1}
        layers[f"Part{i}"] = {"in": target, "out": "regular", "size": 1, "group": subgroup}
    return load_sharing_runtime({"domain": {"type": "grid", **domain}, "layers": layers})


@cache
def package():
    return _load({"group": "D4"}, CASES)


def matrix_of(restrict):
    identity = torch.eye(restrict.in_type.size, dtype=torch.float64)
    return restrict(identity[..., None, None])[..., 0, 0].T


@pytest.mark.parametrize("number", range(len(CASES)))
@pytest.mark.parametrize("channels_last", [False, True])
def test_the_result_moves_as_the_subgroups_feature(number, channels_last):
    (source, subgroup, target, order), own = CASES[number], package()
    whole, part = getattr(own, f"Whole{number}"), getattr(own, f"Part{number}")
    restrict = own.Restrict(whole(1, 3).out_type, part)
    assert part(restrict.out_type.fields, 1).in_type == restrict.out_type
    x = noise(restrict.in_type, (3, 2), channels_last)
    y = restrict(x)
    assert y.stride() == x.stride()
    for g in oracle.elements(subgroup):
        moved = restrict(oracle.transform("D4", source, x, g))
        assert error(moved, oracle.transform(subgroup, target, y, g)) < EXACT
    change = matrix_of(own.Restrict(whole(1, 1).out_type, part(5, 1).in_type))
    assert error(change @ change.T, torch.eye(len(change))) < EXACT
    assert order is None or torch.equal(change, torch.eye(len(change)).double()[list(order)])


def test_a_large_reordering_returns_each_gradient_to_its_place():
    restrict = package().Restrict(package().Whole2(1, 2).out_type, package().Part2)
    x = noise(restrict.in_type, (40, 40)).requires_grad_()
    y = restrict(x)
    assert torch.equal(torch.autograd.grad(y, x, y)[0], x)


def test_a_change_that_mixes_is_fixed():
    own = package()
    expected = torch.tensor([[1.0, 1], [1, -1]], dtype=torch.float64) / 2**0.5
    assert error(matrix_of(own.Restrict(own.Whole8(1, 1).out_type, own.Part8)), expected) < EXACT


def test_axial_vectors_keep_their_length():
    cases = [("trivial + vector", "C3", "regular")]
    own = _load({"group": "D6", "lattice": "hexagonal"}, cases)
    change = matrix_of(own.Restrict(own.Whole0(1, 1).out_type, own.Part0)).numpy()
    whole, part = oracle.Generated([SIXTH_TURN, HEXAGON_MIRROR]), oracle.Generated([THIRD_TURN])
    g = np.array(THIRD_TURN)
    before = oracle.representation(whole, "trivial + vector", g)
    assert abs(change @ before - oracle.representation(part, "regular", g) @ change).max() < EXACT
    assert error(torch.tensor(change.T @ change), metric(whole, "trivial + vector")) < EXACT


def test_the_check_follows_a_restriction_to_another_package():
    from generated import p4m

    own, lift = package(), p4m.Lift(1, 2)
    restrict = p4m.Restrict(lift.out_type, own.Part2)
    head, x = own.Part2(restrict.out_type.fields, 1), torch.randn(2, 1, 4, 4)
    model = nn.Sequential(lift, restrict, own.BatchNorm(restrict.out_type), nn.ReLU(), head)
    result = p4m.check_equivariance(model, x, verbose=False)
    assert (result.passed, result.symmetries) == (True, "2 symmetries")
    assert "Restrict" in own.check_equivariance(nn.Sequential(lift, head), x, verbose=False).cause
    compiled = torch.compile(restrict, fullgraph=True, backend="eager")
    assert torch.equal(compiled(lift(x)), restrict(lift(x)))


def test_misuse_is_explained():
    own = package()
    with pytest.raises(ValueError, match="no whole number of fields of 'B'"):
        own.Restrict(own.Whole0(1, 1).out_type, own.Part5)
    with pytest.raises(ValueError, match="none of the input's 4"):
        own.Restrict(own.Part0(1, 1).in_type, own.Part2)
    with pytest.raises(TypeError, match="expects a field type"):
        own.Restrict(own.Whole0(1, 1).out_type, "C4")
