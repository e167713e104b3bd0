"""Pools and upsampling, against their definitions in coordinates."""

from itertools import product

import pytest
import torch
import torch.nn.functional as F

from . import oracle
from .helpers import error
from .networks import EXACT, GRIDS, SIZES, SPACES, asymmetry, field_type, noise, package


def places(size, spacing=1):
    axes = [spacing * (torch.arange(n, dtype=torch.float64) - (n - 1) / 2) for n in size]
    return torch.cartesian_prod(*axes).view(-1, len(size))


def steps(offsets):
    return (offsets.abs().sum(-1) + offsets.sum(-1).abs()) / 2


@pytest.mark.parametrize("space", GRIDS)
@pytest.mark.parametrize("settings", [(2, 2, 0), (3, 2, 1), (3, 3, 0), (3, 1, 1), (1, 2, 0)])
def test_pools_take_centred_windows(space, settings):
    own, kind, hexagonal = package(space), field_type(space, "regular", 1), space == "hexagonal"
    extent, stride, padding = (5, 2, 2) if hexagonal and settings[0] == 2 else settings
    for size in SIZES[space]:
        x, axes, mask = noise(kind, size), len(size), oracle.hexagon if hexagonal else torch.clone
        window = torch.ones(extent**axes, dtype=x.dtype)
        if hexagonal:
            window = window * (steps(places([extent] * 2)) <= extent // 2)
        dense = torch.eye(kind.size)[..., None] * window / window.sum()
        geometry = [stride] * axes, [padding] * axes, [1] * axes, "zeros", hexagonal
        expected = mask(oracle.correlate(mask(x), dense.unflatten(2, [extent] * axes), *geometry))
        pool = own.AvgPool(kind, extent, stride, padding)
        assert error(pool(x), expected) < EXACT
        assert error(pool(torch.cat([x] * 50))[-3:], expected) < EXACT  # which runs another way

        offsets = places(expected.shape[2:], stride)[:, None] - places(size)
        touched = offsets.abs().amax(-1) <= extent / 2
        if hexagonal:
            touched = (steps(offsets) <= extent // 2) & (steps(places(size)) <= size[0] // 2)
        x = x.round().requires_grad_()  # with many ties
        maxima = x.flatten(2)[:, :, None].masked_fill(~touched, -1e9).amax(-1)
        expected = mask(maxima.view(expected.shape))
        found, gradient = own.MaxPool(kind, extent, stride, padding)(x), torch.randn_like(expected)
        assert torch.equal(found, expected)
        assert error(*(torch.autograd.grad(y, x, gradient)[0] for y in (found, expected))) < EXACT


@pytest.mark.parametrize("space", ["line", "square", "cubic"])
@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize("factor", [2, 3, 4])
def test_upsampling_to_each_size(space, mode, factor):
    kind, size = field_type(space, "vector", 1), (3, 1, 2)[: len(SIZES[space][0])]
    up, x = package(space).Upsample(kind, factor, mode), noise(kind, size, batch=1)
    name = mode if mode == "nearest" else ["linear", "bilinear", "trilinear"][len(size) - 1]
    assert error(up(x), F.interpolate(x, scale_factor=factor, mode=name)) < EXACT
    for extras in list(product(range(1 - factor, factor), repeat=len(size)))[:: len(size) ** 2]:
        expected = x
        for n, extra in zip(size, extras, strict=True):
            fine = places([n * factor + extra], 1 / factor).clamp(-(n - 1) / 2, (n - 1) / 2)
            gaps = (fine - places([n]).T).abs()
            shares = (1 - gaps).relu() if mode == "linear" else (gaps < 0.5 + 1e-9).double()
            expected = expected.movedim(2, -1) @ (shares / shares.sum(1, keepdim=True)).T
        assert error(up(x, expected.shape[2:]), expected) < EXACT
    with pytest.raises(ValueError, match=f"between {2 * factor + 1} and {4 * factor - 1}"):
        up(x, 4 * factor)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize("factor", [2, 3])
def test_hexagonal_upsampling(mode, factor):
    kind, side = field_type("hexagonal", "vector", 1), 4 * factor + 1
    up, x = package("hexagonal").Upsample(kind, factor, mode), noise(kind, (5, 5))
    offsets = places([side] * 2, 1 / factor)[:, None] - places([5, 5])
    squares = offsets.square().sum(-1) + offsets.prod(-1)
    nearest = (squares < squares.amin(1, keepdim=True) + 1e-9).double()
    shares = (1 - steps(offsets)).relu() if mode == "linear" else nearest / nearest.sum(1, True)
    assert (
        error(up(x), oracle.hexagon((x.flatten(2) @ shares.T).unflatten(2, (side, side)))) < EXACT
    )
    for larger in range(side + 2, side + 2 * factor, 2):
        y, border = up(x, larger), (larger - side) // 2
        assert error(oracle.hexagon(y[..., border:-border, border:-border]), up(x)) < EXACT
        assert error(up(torch.ones_like(x), larger), oracle.hexagon(torch.ones_like(y))) < EXACT
        group = SPACES["hexagonal"][1]
        assert asymmetry(group, "vector", "vector", lambda x, n=larger: up(x, n), x) < EXACT


def test_a_periodic_hexagonal_grid_keeps_its_shifts():
    own, kind = package("hexagonal"), field_type("hexagonal", "regular", padding_mode="circular")
    x = noise(kind, (9, 9))
    pools = (own.MaxPool(kind, 3), 1), (own.AvgPool(kind, 5, 3), 1), (own.BatchNorm(kind), 3)
    for module, shift in *pools, (own.Upsample(kind, 3), 9), (own.Upsample(kind, 3, "linear"), 9):
        assert asymmetry(SPACES["hexagonal"][1], "regular", "regular", module.double(), x) < EXACT
        assert error(module(x.roll(3, 2)), module(x).roll(shift, 2)) < EXACT
    for module in own.MaxPool, own.Upsample:
        with pytest.raises(ValueError, match="odd size"):
            module(kind)
