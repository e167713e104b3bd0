"""Layers of points against the oracle, and under the symmetries. Triton has its own file."""

import pytest
import torch
from torch import nn

from kernelgen.pipeline import compile_spec
from kernelgen.runtime.framed import layers
from kernelgen.runtime.framed.form import SOURCE_FRAMES, TARGET_FRAMES, EdgeForm

from . import point_oracle
from .helpers import error
from .point_helpers import (
    CONV,
    KINDS,
    cloud,
    derivatives,
    make,
    oracle_errors,
    package,
    point_spec,
    symmetry_error,
)

EXACT = 1e-12
backends = pytest.mark.parametrize("backend", ["torch", "numba"])
kinds = pytest.mark.parametrize("kind", KINDS, ids=lambda kind: " ".join(kind[:2]))


def ladder(degree):
    return " + ".join(f"{n}{'eo'[n % 2]}" for n in range(degree + 1))


def dimensions(*kind, **keys):
    (solution,) = compile_spec(point_spec(*kind, **keys)).solutions
    return len(solution.edge), len(solution.node)


def test_dimensions():
    for group, counts in (("SO3", [6, 19, 44, 85]), ("O3", [5, 14, 30, 55])):
        assert [dimensions(group, ladder(n), ladder(n))[0] for n in range(1, 5)] == counts
    pairs = [("0", "0"), ("0", "2"), ("1", "2"), ("2", "2")]
    assert [dimensions("SO2", *pair) for pair in pairs] == [(1, 1), (2, 0), (4, 0), (4, 2)]
    assert [dimensions("O2", *pair) for pair in pairs] == [(1, 1), (1, 0), (2, 0), (2, 1)]
    assert [dimensions(*kind)[0] for kind in KINDS] == [point_oracle.dimension(*k) for k in KINDS]
    assert [dimensions(*CONV, max_m=m)[0] for m in range(4)] == [9, 13, 14, 14]


@pytest.mark.usefixtures("poisoned_memory")
@backends
@kinds
def test_values_and_derivatives_to_second_order(kind, backend):
    for mixing, fields in (("none", (9, 9)), ("full", (2, 9))):
        layer = make(kind, *fields, 3, mixing=mixing, backend=backend)
        assert oracle_errors(kind, layer, cloud(layer, edges=6)).max() < EXACT, layer


@pytest.mark.parametrize(("mixing", "fields"), [("nodes", 32), ("full", 32), ("full", 5)])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, EXACT), (torch.float32, 1e-5)])
def test_many_edges_on_several_threads_agree_with_torch(mixing, fields, dtype, tolerance):
    layer = make(CONV, 24, fields, 19, mixing=mixing, dtype=dtype)
    x, edge_index, vectors, radial = cloud(layer, nodes=40, edges=700)
    edge_index[1, :300] = 7  # a hub
    vectors = vectors + vectors.sign()  # short edges have huge second derivatives
    threads, results = torch.get_num_threads(), []
    for layer.backend, count in (("torch", 1), ("numba", 3), ("numba", 3)):
        torch.set_num_threads(count)
        results.append(
            derivatives(
                lambda x, v, r, _: layer(x, edge_index, v, r) * _,
                [x, vectors, radial, x.new_ones(1)],
            )
        )
        results[-1] += torch.autograd.grad(
            layer(x, edge_index, vectors, radial).square().sum(), layer.weight
        )
    torch.set_num_threads(threads)
    assert max(map(error, results[1], results[0])) < tolerance
    assert all(map(torch.equal, results[1], results[2]))


def awkward(layer):
    """Edges along each axis and nearly so, of no length, and from a node to its own image."""
    x, edge_index, vectors, radial = cloud(layer, edges=16)
    axes = torch.eye(vectors.shape[1]).double()
    special = torch.cat([axes, -axes, 1e-9 - axes, 0 * axes])
    vectors[: len(special)] = special
    edge_index[:, -1] = 2
    return x, edge_index, vectors, radial


def variants(kind):
    summands = [len(point_oracle.irreps(end)) for end in kind[1:]]
    uneven = [[3, 1, 2, 3][:count] for count in summands]
    for mixing in ("nodes", "full"):
        for fields in ((2, 3), uneven):
            yield fields, {"mixing": mixing}
        yield uneven, {"mixing": mixing, "message": "gated"}
        if kind[0][-1] == "2":
            size = make(kind, *uneven, 1, mixing=mixing).message_type.size
            module = nn.Sequential(nn.Linear(size, size), nn.ReLU(), nn.Linear(size, size))
            yield uneven, {"mixing": mixing, "message": module.double()}


@backends
@kinds
def test_symmetry_and_finite_derivatives_on_awkward_edges(kind, backend):
    for fields, options in variants(kind):
        layer = make(kind, *fields, 2, backend=backend, **options)
        x, edge_index, vectors, radial = inputs = awkward(layer)
        assert symmetry_error(kind, layer, inputs) < EXACT, layer
        nodes, edges = torch.randperm(len(x)), torch.randperm(len(radial))
        relabelled = layer(
            x[nodes], nodes.argsort()[edge_index[:, edges]], vectors[edges], radial[edges]
        )
        assert error(relabelled, layer(*inputs)[nodes]) < EXACT
        assert not layer(*inputs)[-1].any()
        found = derivatives(
            lambda x, v, r, f=layer, e=edge_index: f(x, e, v, r), [x, vectors, radial]
        )
        assert all(each.isfinite().all() for each in found)
        empty = layer(x.requires_grad_(), edge_index[:, :0], vectors[:0], radial[:0])
        assert not torch.autograd.grad(empty.sum(), x)[0].any()


def test_derivatives_along_the_axes_are_right():
    layer = make(CONV, 2, 2, 1, mixing="none")
    x, edge_index, vectors, radial = awkward(layer)
    assert oracle_errors(CONV, layer, (x, edge_index[:, :9], vectors[:9], radial[:9])).max() < EXACT


def test_an_edge_of_no_length_carries_the_mean_over_all_directions():
    layer = make(KINDS[2], 2, 2, 1, mixing="full")
    x = cloud(layer)[0]
    golden = (5**0.5 + 1) / 2
    corners = [[0, a, b * golden] for a in (1, -1) for b in (1, -1)]
    icosahedron = torch.cat([torch.tensor(corners, dtype=x.dtype).roll(k, 1) for k in range(3)])
    edges, radial = torch.tensor([[0], [1]]), x.new_ones(1, 1)
    mean = layer(x, edges.expand(2, 12), icosahedron, radial.expand(12, 1) / 12)
    assert mean.abs().max() > 0.01
    assert error(layer(x, edges, x.new_zeros(1, 3), radial), mean) < EXACT


@backends
def test_a_limit_on_m_leaves_out_just_those_kernels(backend):
    limited = package(CONV, max_m=0).L(2, 2, 3, mixing="none", backend=backend, dtype=torch.float64)
    whole = make(CONV, 2, 2, 3, mixing="none")
    is_kept = point_oracle.basis(*CONV)[:, [0, 2, 6]].flatten(1).abs().amax(1) > 0.5
    with torch.no_grad():
        whole.weight.zero_()[is_kept] = limited.weight
    inputs = cloud(whole)
    assert error(limited(*inputs), whole(*inputs)) < EXACT
    assert symmetry_error(CONV, limited, awkward(limited)) < EXACT


def test_gates_are_nonlinear_and_store_no_messages(monkeypatch):
    layer = make(CONV, 4, 4, 2, message="gated")
    x, edge_index, vectors, radial = cloud(layer, edges=200)

    def apply(x, vectors, radial):
        return layer(x, edge_index, vectors, radial)

    assert error(apply(2 * x, vectors, radial), 2 * apply(x, vectors, radial)) > 0.05
    whole = derivatives(apply, [x, vectors, radial])
    monkeypatch.setattr(layers, "_VALUES_IN_A_CHUNK", 1000)
    assert max(map(error, derivatives(apply, [x, vectors, radial]), whole)) < EXACT
    shapes = []
    with torch.autograd.graph.saved_tensors_hooks(
        lambda t: shapes.append(t.shape) or t, lambda t: t
    ):
        apply(x, vectors, radial)
    assert [shape for shape in shapes if shape[1:] == (9, 4)] == [(5, 9, 4)] * 7


@kinds
def test_field_types_transform_as_e3nn_does(kind):
    layer = make(kind, 2, 3, 1)
    for field_type, feature in zip((layer.in_type, layer.out_type), kind[1:], strict=True):
        x = torch.randn(4, field_type.size, dtype=torch.float64)
        flip = torch.tensor([-1.0, -1, 1][: int(kind[0][-1])]).double().diag()
        for g in (
            *field_type.elements,
            flip,
            *(point_oracle.random_element(kind[0], m) for m in (False, True)),
        ):
            expected = point_oracle.transform(kind[0], feature, field_type.fields, x, g)
            assert error(field_type.transform(x, g), expected) < EXACT


@pytest.mark.parametrize("mixing", ["nodes", "full"])
def test_initial_weights_keep_the_variance_of_a_message(mixing):
    layer = make(CONV, [48, 32, 16], 64, 16, mixing=mixing, backend="torch")
    x, _, vectors, radial = cloud(layer, nodes=100, edges=100)
    y = layer(x, torch.arange(100).expand(2, -1), vectors, radial)
    assert all(abs(part.square().mean() - 1) < 0.2 for part in layer.out_type.split(y))


def test_the_pass_for_forces_finds_only_the_frames_derivatives(monkeypatch):
    layer, passes = make(CONV, 2, 2, 1, backend="torch"), []
    x, edge_index, vectors, radial = cloud(layer)
    energy = layer(x.requires_grad_(), edge_index, vectors.requires_grad_(), radial).sum()
    find = EdgeForm.derivatives
    monkeypatch.setattr(
        EdgeForm, "derivatives", lambda form, *given: passes.append(given[0]) or find(form, *given)
    )
    torch.autograd.grad(energy, vectors, create_graph=True)
    assert passes == [[SOURCE_FRAMES, TARGET_FRAMES]]


def test_prepared_edges_cannot_be_changed_under_the_kernels():
    layer = make(CONV, 2, 2, 1)
    x, edge_index, vectors, radial = cloud(layer)
    edges, before = (
        package(CONV).prepare(edge_index, vectors),
        layer(x, edge_index, vectors, radial),
    )
    edge_index.add_(1000), edges.edge_index.add_(1000)
    assert torch.equal(layer(x, edges, radial), before)
