"""Icosahedral layers compute their definition, and whole networks keep the solid's symmetry."""

from unittest.mock import Mock

import numpy as np
import pytest
import torch
from torch import nn

import kernelgen
from kernelgen.runtime.cpu import launch

from . import sphere_oracle
from .graph_helpers import load_graphs, load_sharing_runtime
from .helpers import error
from .sphere_helpers import MIXED, noise, oracle_errors, sphere, sphere_spec, with_bias

pytestmark = pytest.mark.usefixtures("poisoned_memory")


@pytest.mark.parametrize(
    ("group", "dimensions"), [("C6", [2, 7, 42, 2, 6, 2]), ("D6", [2, 7, 84, 1, 3, 0])]
)
def test_dimensions_with_zeroed_corners(group, dimensions):
    targets = "trivial", "regular", "regular", "vector", "vector", "pseudoscalar"
    sources = "trivial", "trivial", "regular", "trivial", "vector", "trivial"
    for source, target, dimension in zip(sources, targets, dimensions, strict=True):
        spec = sphere_spec(group, "zero", L=(source, target))
        if dimension:
            assert kernelgen.inspect(spec)["layers"]["L"]["dimension"] == dimension
        else:
            with pytest.raises(kernelgen.SpecError, match=r"no possible weights: on a one-ring"):
                kernelgen.inspect(spec)


@pytest.mark.parametrize("backend", ["torch", "numba"])
@pytest.mark.parametrize(
    ("group", "corners", "name", "fields", "level", "stride", "channels_last"),
    [
        ("C6", "solved", "Conv", (3, 2), 2, 1, False),
        ("C6", "solved", "Conv", (9, 5), 1, 1, True),
        ("C6", "solved", "Conv", (3, 1), 2, 2, True),
        ("C6", "solved", "Lift", (2, 3), 2, 2, True),
        ("D6", "zero", "Lift", (1, 1), 1, 1, False),
        ("C6", "zero", "Head", (2, 3), 1, 1, True),
        ("C6", "solved", "Head", (2, 3), 0, 1, False),
        ("C6", "solved", "Head", (2, 1), 2, 2, False),
        ("C6", "zero", "Conv", (2, 2), 2, 2, False),
        ("C6", "zero", "Wind", (1, 2), 2, 1, True),
        ("D6", "solved", "Conv", (1, 2), 2, 2, False),
        ("D6", "solved", "Mix", (2, 1), 2, 1, False),
        ("D6", "solved", "Unmix", (1, 2), 1, 1, True),
    ],
    ids=str,
)
def test_layers_match_the_definition(
    monkeypatch, backend, group, corners, name, fields, level, stride, channels_last
):
    workers = Mock(wraps=launch.run_workers)
    monkeypatch.setattr(launch, "run_workers", workers)
    package = sphere(group, corners)
    layer = with_bias(getattr(package, name)(*fields, stride=stride, backend=backend).double())
    x = noise(layer, 2, level, channels_last)
    assert oracle_errors(package, layer, x, corners).max() < 1e-12
    assert workers.called == (backend == "numba")
    assert (layer(x).stride(1) == 1) == channels_last or layer.out_type.size == 1


class UNet(nn.Module):
    def __init__(self, package):
        super().__init__()

        def block(layer):
            return nn.Sequential(with_bias(layer), package.BatchNorm(layer.out_type), nn.ReLU())

        kind = package.Conv(2, 2).out_type
        self.top = block(package.Lift(1, 2))
        self.bottom = nn.Sequential(
            block(package.Conv(2, 2, stride=2)),
            package.MaxPool(kind),
            block(package.Conv(2, 2)),
            package.AvgPool(kind),
            *[package.Upsample(kind)] * 3,
        )
        self.join = block(package.Conv(4, 2))
        self.pool, self.head = package.GroupPool(kind), package.Head(2, 1)

    def forward(self, x):
        skip = self.top(x)
        x = self.join(torch.cat([skip, self.bottom(skip)], 1))
        return torch.cat([self.head(x), self.pool(x)], 1)


@pytest.mark.parametrize(("group", "corners"), [("C6", "solved"), ("D6", "solved"), ("C6", "zero")])
def test_a_deep_network_is_equivariant(group, corners):
    package = sphere(group, corners)
    net, x = UNet(package).double(), torch.randn(2, 1, 642, dtype=torch.float64)
    symmetries = sphere_oracle.symmetries(package)
    with torch.no_grad():
        y = net(x)
        errors = [
            error(net(x[..., images]), y[..., images])
            for symmetry in symmetries[: 120 if group == "D6" else 61]
            for images in [sphere_oracle.permutation(package, 3, symmetry)]
        ]
    assert max(errors[: 120 if group == "D6" else 60]) < 1e-12
    assert group == "D6" or errors[60] > 1e-2
    at_corners = y[:, 0, [len(ring) == 5 for ring in sphere_oracle.rings(package, 3)]]
    assert bool(at_corners.std() > 1e-2) if corners == "solved" else not at_corners.any()


@pytest.mark.parametrize("group", ["C6", "D6"])
def test_every_feature_moves_as_the_manual_says_through_every_layer(group):
    package, names = sphere(group), MIXED[group].split(" + ")
    mix, unmix = with_bias(package.Mix(1, 2).double()), package.Unmix(2, 1).double()
    kind = mix.out_type
    middle = nn.Sequential(
        mix, package.BatchNorm(kind).double(), package.AvgPool(kind), package.Upsample(kind)
    )
    elements, x = torch.stack(kind.elements), noise(mix, 2, 2)
    symmetries = sphere_oracle.symmetries(package)[: len(elements)]
    assert torch.cdist(torch.stack(symmetries).flatten(1), elements.flatten(1)).amin(1).max() < 1e-6
    assert len(elements) == (120 if group == "D6" else 60)
    with torch.no_grad():
        y = middle(x)
        for number, symmetry in enumerate(symmetries):
            moved = middle(mix.in_type.transform(x, symmetry))
            assert error(moved, kind.transform(y, symmetry)) < 1e-12
            if number % 13 == 0:
                assert error(moved, sphere_oracle.transform(package, names, y, symmetry)) < 1e-12
                expected = sphere_oracle.transform(
                    package, ["regular", "vector"], unmix(y), symmetry
                )
                assert error(unmix(moved), expected) < 1e-12


def test_the_kernels_are_those_of_the_graph_domain():
    feature = "trivial + quotient(D1)"
    package = load_sharing_runtime(sphere_spec("D6", L=(feature, feature)))
    ring = sphere_oracle.rings(package, 2)
    edges = np.array([(p, q) for q, others in enumerate(ring) for p in others]).T
    graphs = load_graphs(edges, unseen="error")
    graph = graphs.prepare(edges)
    # A corner's seventh channel is its filler.
    pairs = zip(graph.centre.tolist(), graph.member.tolist(), strict=True)
    channels = [[v, *ring[v]].index(member) for v, member in pairs]
    rows = torch.randn(graph.num_rows, 1, dtype=torch.float64)
    x = rows.new_zeros(1, 7, len(ring))
    x[0, channels, graph.centre] = rows[:, 0]

    layer = package.L(1, package.L.plan.dimension, bias=False, backend="torch").double()
    layer.weight.data = torch.eye(len(layer.weight), dtype=torch.float64)[:, None]
    ours = layer(x).view(len(layer.weight), 7, -1)[:, channels, graph.centre]
    natural = graphs.Conv(1, 90, bias=False, backend="torch").double()
    natural.weight.data = torch.eye(90, dtype=torch.float64)[:, None]
    theirs = natural(rows, graph).T
    assert [torch.linalg.matrix_rank(m) for m in (ours, theirs, torch.cat([ours, theirs]))] == [
        90
    ] * 3
