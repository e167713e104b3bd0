"""`check_equivariance` names planted faults, and passes correct models."""

import random
from collections import namedtuple
from typing import Any, NamedTuple

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import kernelgen
from examples import rotated_digits, spherical_digits
from generated import globe
from generated.p4m import BatchNorm, Conv, GroupPool, Head, Lift, check_equivariance

from .helpers import grid_spec

REGULAR = Lift(1, 2).out_type


@pytest.fixture(scope="module")
def flow():
    return kernelgen.load(grid_spec("D4", Flow=("trivial", "vector", 3)))


class Custom(nn.Module):
    """Calls `function(x, *parts)`."""

    def __init__(self, function, *parts):
        super().__init__()
        self.function, self.parts = function, nn.ParameterList(parts)

    def forward(self, x):
        return self.function(x, *self.parts)


def between(*modules):
    return nn.Sequential(Lift(1, 2), *modules, Conv(2, 1))


def head(channels):
    return nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, 3)


def check(model, shape=(2, 1, 8, 8), **options):
    return check_equivariance(model, torch.randn(shape), verbose=False, **options)


def zero_a_channel(x):
    x[:, 0].zero_()
    return x


def unet(x, lift, down, up):
    skip = lift(x).relu_()
    return up(torch.cat([skip, F.interpolate(down(skip), scale_factor=2)], 1))


FAULTS = {
    "batch norm": (lambda: between(nn.BatchNorm2d(16)), "1", "own statistics"),
    "bare norm": (lambda: between(nn.InstanceNorm2d(16, affine=True)), "1", "own statistics"),
    "group norm": (lambda: between(nn.GroupNorm(2, 16)), "1", "scale for each channel"),
    "pool": (lambda: between(nn.ReLU(), nn.MaxPool2d(3, 2, 1)), "2", "off-centre"),
    "conv": (lambda: between(nn.Conv2d(16, 16, 1)), "1", "not tied"),
    "first conv": (lambda: nn.Sequential(nn.Conv2d(1, 1, 3), Lift(1, 1)), "0", "not tied"),
    "linear": (lambda: nn.Sequential(Lift(1, 2), *head(16)), "3", "not tied"),
    "dropout": (lambda: between(nn.Dropout2d(1e-4)), "1", "random"),
    "prelu": (lambda: between(nn.PReLU(16)), "1", "slope for each channel"),
    "flatten": (
        lambda: nn.Sequential(Lift(1, 2), Head(2, 1), nn.Flatten(), nn.LazyLinear(3)),
        "2",
        "flattens space",
    ),
    "feature": (lambda: between(Head(2, 16)), "2", "another feature with as many channels: 16 x"),
    "padding": (lambda: between(nn.ZeroPad2d((0, 1, 0, 1))), "1", "pads unevenly"),
}


@pytest.mark.parametrize(("make", "path", "cause"), FAULTS.values(), ids=FAULTS)
def test_a_faulty_module_is_named(make, path, cause):
    result = check(make())
    assert (result.passed, result.culprit.path) == (False, path)
    assert cause in result.cause
    assert result.error > 1e-4
    assert all(row.error < 1e-12 for row in result.rows[: result.rows.index(result.culprit)])


CALLS = {
    "slice": (lambda: Custom(lambda x: x[..., 1:, 1:]), "__getitem__", "slices"),
    "in place": (lambda: Custom(zero_a_channel), "__getitem__", "slices"),
    "embedding": (lambda: Custom(torch.add, torch.zeros(8, 8)), "add", "positional embedding"),
    "pool": (lambda: Custom(lambda x: F.avg_pool2d(x, 3)), "avg_pool2d", "off-centre"),
    "cat": (
        lambda: Custom(lambda x, h: torch.cat([x[:, :8], h(x)], 1).relu(), Head(2, 8)),
        "cat",
        "joins different features, 1 x regular | 8 x trivial",
    ),
    "coordinates": (
        lambda: Custom(lambda x: torch.cat([x[:, :8], torch.arange(8).expand_as(x)[:, 8:]], 1)),
        "cat",
        "positional embedding",
    ),
    "sum": (lambda: Custom(lambda x, h: x + h(x), Head(2, 16)), "add", "move differently"),
    "behind a closed gate": (
        lambda: Custom(lambda x, gate: x + gate * x.roll(1, -1), torch.zeros(())),
        "roll",
        "reorders",
    ),
}


@pytest.mark.parametrize(("make", "name", "cause"), CALLS.values(), ids=CALLS)
def test_a_faulty_call_between_modules_is_named(make, name, cause):
    result = check(between(make()))
    assert (result.passed, result.culprit.path, result.culprit.name) == (False, "1", name)
    assert result.culprit.line.startswith("test_checking.py:")
    assert cause in result.cause


@pytest.mark.parametrize("relu", [nn.ReLU(inplace=True), nn.PReLU(), Custom(F.relu)])
def test_a_pointwise_function_of_vectors_is_named(flow, relu):
    result = flow.check_equivariance(nn.Sequential(flow.Flow(1, 2), relu), torch.randn(1, 1, 4, 4))
    assert result.culprit.path == "1"
    assert "pointwise function" in result.cause


def residual(x, conv, norm):
    y = norm(conv(F.relu(conv(x), inplace=True)))
    y += x
    return y


CORRECT = {
    "residual": lambda: between(Custom(residual, Conv(2, 2), BatchNorm(REGULAR)), nn.ReLU(True)),
    "unet": lambda: Custom(unet, Lift(1, 2), Conv(2, 1, stride=2), Head(3, 2)),
    "head": lambda: nn.Sequential(Lift(1, 2), GroupPool(REGULAR), *head(2), nn.Dropout()),
    "scalars": lambda: nn.Sequential(nn.Conv2d(1, 3, 1), nn.BatchNorm2d(3), Lift(3, 1)),
    "even pool": lambda: between(nn.MaxPool2d(2), nn.PReLU(), Custom(lambda x: x.float() / 3)),
    "detour": lambda: between(Custom(lambda x: x.flatten(2).softmax(2).view_as(x))),
    "two features": lambda: Custom(lambda x, lift: torch.cat([lift(x), x], 1).relu(), Lift(1, 1)),
    "channels last": lambda: Custom(lambda x, lift: {"y": lift(x).permute(0, 2, 3, 1)}, Lift(1, 1)),
    "classes": lambda: nn.Sequential(Lift(1, 2), Head(2, 3), Custom(lambda x: x.argmax(1))),
    "symmetrised": lambda: Custom(
        lambda x, lift, conv: lift(
            sum(conv(y.rot90(k, (2, 3))).mean((2, 3), True) for k in range(4) for y in (x, x.mT))
        ),
        Lift(1, 1),
        nn.Conv2d(1, 1, 3),
    ),
    "flat output": lambda: nn.Sequential(
        Lift(1, 1), Custom(lambda x: (x / 1e9 + 1).flatten(1).mean(1))
    ),
    "example": lambda: rotated_digits.p4m_network(1),
}


@pytest.mark.parametrize("make", CORRECT.values(), ids=CORRECT)
def test_a_correct_model_passes(make):
    result = check(make(), (1, 1, 8, 6))
    assert (result.passed, result.culprit, result.symmetries) == (True, None, "8 symmetries")
    assert result.error < 1e-12


@pytest.mark.parametrize(
    "ending", [lambda y: y * 0, lambda y: (y + 1e9).clamp(max=1), lambda y: (y > -1e9).long()]
)
def test_neither_a_symmetric_input_nor_a_flat_output_hides_a_fault(ending):
    model = nn.Sequential(*between(nn.PReLU(16)), Custom(ending))
    assert check_equivariance(model, torch.zeros(1, 1, 5, 5)).culprit.path == "1"


def test_a_model_that_cannot_take_a_turned_input_fails():
    result = check(between(Custom(torch.add, torch.zeros(8, 6))), (1, 1, 8, 6))
    assert "positional embedding" in result.cause
    assert "raised RuntimeError" in result.cause


def test_modes():
    assert check(between(nn.Dropout())).mode == "training"
    assert check(between(nn.Dropout()), training=False)
    assert not check(between(nn.BatchNorm2d(16, affine=False)).eval(), training=False)


def test_types_can_be_stated():
    pooled = nn.Sequential(Lift(1, 1), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    assert check(pooled, out_type=pooled[0].out_type)
    assert "and not as invariant" in check(pooled, out_type="invariant").cause
    assert check(nn.ReLU(), (1, 16, 3, 3), in_type=REGULAR)
    assert not check(nn.PReLU(16), (1, 16, 3, 3), in_type=REGULAR)
    with pytest.raises(ValueError, match="State one"):
        check(nn.ReLU())
    with pytest.raises(TypeError, match="got 16"):
        check(nn.ReLU(), in_type=16)
    with pytest.raises(ValueError, match="NaN"):
        check(between(Custom(torch.log)))
    with pytest.raises(ValueError, match="Lift expects a shape"):
        check(between(), (1, 2, 4, 4))


def test_a_restriction_lowers_the_group_from_there_on():
    turns = kernelgen.load(grid_spec("C4", Lift=("trivial", "regular", 3)))
    restrict, lift = nn.Identity(), turns.Lift(2, 1)
    restrict.in_type, restrict.out_type = REGULAR.scalars(2), lift.in_type
    start = Lift(1, 2), Head(2, 2)
    assert check(nn.Sequential(*start, restrict, lift)).symmetries == "4 symmetries"
    assert check(nn.Sequential(*start, restrict, lift, nn.PReLU(4))).culprit.path == "4"
    chiral = nn.Sequential(Lift(1, 2), nn.PReLU(16), Head(2, 2), restrict, lift)
    chiral[1].weight.requires_grad_(False).view(2, 2, 4)[:, 1] = 0.5  # tells mirrored from not
    assert check(chiral, in_type=turns.Lift(1, 1).in_type)
    assert check(chiral).culprit.path == "1"
    assert "only 4 symmetries" in check(nn.Sequential(*start, lift)).cause


def test_nothing_of_the_users_changes(capsys):
    model = between(nn.BatchNorm2d(16), nn.Dropout())
    x = torch.randn(2, 1, 4, 4)

    def state():
        values = [x, torch.get_rng_state(), *model.state_dict().values()]
        draws = random.getstate(), np.random.get_state()[1].tolist()
        return [v.tolist() for v in values], draws, repr(model), model.training

    before = state()
    check_equivariance(model, x, training=True)
    assert state() == before
    assert all(p.requires_grad and p.dtype == torch.float32 for p in model.parameters())
    lines = capsys.readouterr().out.splitlines()
    assert lines[1].startswith("0 (Lift)")
    assert lines[2].startswith("1 (BatchNorm2d)")
    assert lines[2].endswith("first fault")


@pytest.mark.parametrize("axes", [0, 1, 3])
def test_any_number_of_axes(axes):
    class Odd(NamedTuple):
        """Fields that reversing every axis multiplies by a sign."""

        feature: Any
        fields: int
        size = property(lambda self: self.fields)
        elements = torch.eye(1), -torch.eye(1)

        def scalars(self, fields):
            return Odd(Sign("even", 1), fields)

        def transform(self, x, g):
            return x if g > 0 else self.feature.sign * x.flip(list(range(-axes, 0)))

    Odd.axes, Sign = "x" * axes, namedtuple("Sign", "name sign")
    x, kind = (2, 3, *[4] * axes), Odd(Sign("odd", -1), 3)
    assert check(nn.Tanh(), x, in_type=kind).outputs[0].moves_as == str(kind)
    assert "pointwise" in check(nn.ReLU(), x, in_type=kind).cause


def test_the_icosahedron():
    lift = globe.Lift(1, 1)
    x, pool = torch.randn(1, 1, 42), globe.MaxPool(lift.out_type)
    assert globe.check_equivariance(nn.Sequential(lift, pool), x).symmetries == "60 symmetries"
    for fault, cause in (nn.BatchNorm1d(6), "own statistics"), (nn.AvgPool1d(3, 1, 1), "windows"):
        result = globe.check_equivariance(nn.Sequential(lift, fault, pool), x)
        assert (result.culprit.path, cause in result.cause) == ("1", True)


def test_the_spherical_example_is_invariant():
    x = torch.randn(2, 1, 2562)
    assert globe.check_equivariance(spherical_digits.Network(), x, out_type="invariant")
