"""`check_equivariance` on a line, with no space, and under symmetries that the grid lacks."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import kernelgen

from .test_checking import Custom


def load(domain, features=None, **layers):
    keys = "in", "out", "size", "group"
    layers = {name: dict(zip(keys, row, strict=False)) for name, row in layers.items()}
    return kernelgen.load({"domain": domain, "features": features or {}, "layers": layers})


def verdict(package, *modules, shape=(2, 1, 7, 7), **options):
    x = torch.randn(shape)
    return package.check_equivariance(nn.Sequential(*modules), x, verbose=False, **options)


@pytest.fixture(scope="module")
def triangle():
    generators = {"r": [[0, -1], [1, -1]], "m": [[0, 1], [1, 0]]}
    return load({"type": "group", "generators": generators}, Lift=("vector", "regular"))


@pytest.fixture(scope="module")
def c8():
    return load(
        {"type": "grid", "group": "C8"},
        {"eight": "regular"},
        Lift=("trivial", "regular", 3),
        Flow=("vector", "regular", 3),
        Down=("eight", "regular", 1, "C4"),
        Four=("regular", "regular", 1, "C4"),
    )


def test_a_pooled_line_with_as_many_samples_as_channels():
    line = load({"type": "grid", "dims": 1, "group": "D1"}, Lift=("trivial", "regular", 3))
    lift = line.Lift(1, 2)
    assert verdict(line, lift, Custom(lambda x: x.mean(2)), shape=(4, 1, 9), out_type=lift.out_type)


def test_vectors_that_are_reshaped_first_still_move(triangle):
    assert (
        verdict(triangle, nn.Flatten(), triangle.Lift(3, 1), shape=(5, 3, 2)).outputs[0].moves_as
        == "1 x regular"
    )
    result = verdict(triangle, nn.Flatten(), nn.Linear(6, 6), triangle.Lift(3, 1), shape=(5, 3, 2))
    assert result.culprit.name == "Linear"


def test_inputs_that_nothing_moves_are_refused(triangle):
    with pytest.raises(ValueError, match="any model would pass"):
        verdict(triangle, nn.Linear(7, 2), triangle.Lift(1, 1), shape=(5, 7))


def test_a_length_in_oblique_axes(triangle):
    norm = Custom(lambda x: x.norm(dim=-1))
    result = verdict(triangle, norm, shape=(5, 2), in_type=triangle.Lift(1, 1).in_type)
    assert "not orthonormal" in result.cause


def test_a_steerable_network_keeps_the_whole_group(c8):
    kind = c8.Lift(1, 2).out_type
    middle = c8.BatchNorm(kind), nn.ReLU(), c8.MaxPool(kind), c8.FieldDropout(kind)
    result = verdict(
        c8, c8.Lift(1, 2), *middle, c8.GroupPool(kind), c8.Lift(2, 1, stride=2, transposed=True)
    )
    assert result
    assert result.symmetries == "4 symmetries on the grid, and the others up to sampling"


def test_a_pool_over_half_of_c8_is_found(c8):
    result = verdict(c8, c8.Lift(1, 1), nn.ReLU(), Custom(lambda x: x[:, ::2].sum(1)))
    assert result.culprit.name == "__getitem__"


def test_relu_on_a_frequency_that_the_grid_cannot_see_is_found():
    o2 = load({"type": "grid", "group": "O2"}, Mix=("irrep(4)", "irrep(4)", 1))
    first = o2.Mix(1, 1)
    assert verdict(o2, first, o2.NormNonlinearity(first.out_type), shape=(2, 2, 3, 3))
    so2 = load({"type": "grid", "group": "SO2"}, Mix=("irrep(4)", "irrep(4)", 1))
    assert verdict(so2, so2.Mix(1, 1), nn.ReLU(), shape=(2, 2, 3, 3)).culprit.name == "ReLU"


def test_a_group_with_no_exact_symmetry_is_still_checked():
    c5 = load({"type": "grid", "group": "C5"}, Lift=("trivial", "regular", 3))
    assert verdict(c5, c5.Lift(1, 1), nn.ReLU())
    assert verdict(c5, c5.Lift(1, 1), nn.BatchNorm2d(5)).culprit.name == "BatchNorm2d"


def test_ordinary_layers_and_fixed_filters_keep_just_the_grid(c8):
    assert verdict(c8, c8.Lift(1, 1), nn.ReLU(), c8.Down(1, 1)).symmetries == "4 symmetries"
    assert "Restrict" in verdict(c8, c8.Lift(1, 1), c8.Four(2, 1)).cause
    slope = torch.tensor([[0.0, -1, 0], [0, 0, 0], [0, 1, 0]])
    gradient = Custom(lambda x: F.conv2d(x, torch.stack([slope, slope.T])[:, None]))
    assert verdict(c8, gradient, c8.Flow(1, 1))
