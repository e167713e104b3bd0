"""Every lattice, and groups with no space, against the oracle."""

import pickle
import random

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from . import oracle
from .helpers import (
    TRITON_DEVICE,
    error,
    image,
    kinds,
    layer_class,
    load_sharing_runtime,
    oracle_errors,
    symmetry_error,
)
from .lattices import CASES, SYMMETRIES, build, kind_of, make, package, sizes, spec_of

EXACT = 1e-12
BACKENDS = ["torch", "numba"]


def assert_conforms(kind, layer, x, tolerance=EXACT):
    assert oracle_errors(kind, layer, x).max() < tolerance, layer
    assert symmetry_error(kind, layer, x) < tolerance, layer


@pytest.mark.usefixtures("poisoned_memory")
@pytest.mark.parametrize(("name", "number"), CASES)
def test_values_gradients_and_symmetry(name, number):
    kind, _ = make(name, number, 1, 1)
    settings = [{}]
    if kind[3]:
        settings += [{"stride": 2}, {"stride": 3, "dilation": 2, "padding": kind[3][0]}]
    for backend in BACKENDS:
        for options in settings:
            _, layer = make(name, number, 2, 3, backend=backend, **options)
            for channels_last, size in enumerate(sizes(kind)):
                assert_conforms(kind, layer, image(layer, 2, size, channels_last))


@pytest.mark.parametrize("name", ["O", "D8", "I"])
def test_the_whole_group_and_its_subgroup_both_run_on_the_cpu(name):
    kind, layer = make(name, 0, 2, 1, backend="numba")
    x, tables, ways = image(layer, 3, sizes(kind)[0], True), layer._tables, set()
    for on_cpu in (False, True):
        layer._tables = tables._replace(common=tables.common._replace(is_restricted_on_cpu=on_cpu))
        ways.add("subgroup of order" in layer.explain(x))
        assert_conforms(kind, layer, x)
    assert ways == {False, True}


@pytest.mark.parametrize(
    ("name", "number"), [("reversal", 0), ("C6", 0), ("D6", 1), ("O", 0), ("D8", 0), ("I", 1)]
)
def test_triton(name, number, launched):
    options = {"backend": "triton", "dtype": torch.float32, "device": TRITON_DEVICE}
    kind, layer = make(name, number, 1, 2, **options)
    with torch.backends.cudnn.flags(allow_tf32=False):
        assert oracle_errors(kind, layer, image(layer, 1, sizes(kind)[0])).max() < 1e-5
    assert any("adjoint" in kernel for kernel in launched)


def random_case(seed):
    """A group of signed permutations with features of its own, in a skew basis."""
    draw = random.Random(seed)
    on_grid = seed % 2 == 0
    side = draw.choice([1, 2, 3, 3] if on_grid else [3, 4])
    generators = [
        np.diag(draw.choices([1, -1], k=side))[draw.sample(range(side), side)] for _ in range(2)
    ]
    skew = np.eye(side) + np.triu(
        np.reshape(draw.choices(range(-2, 3), k=side**2), (side, side)), 1
    )

    def skewed(g):
        return (skew @ abs(g) @ np.linalg.inv(skew)).round().astype(int)

    group = oracle.Generated(generators, own={"skewed": skewed})
    names = ["trivial", "vector", "pseudoscalar", "skewed", "vector * skewed"]
    names += ["regular"] * (len(oracle.elements(group)) <= 16)
    ends = [" + ".join(["trivial", *draw.sample(names, draw.randint(1, 2))]) for _ in range(2)]
    layer = (*ends, draw.choice([1, 2, 3] if side < 3 else [1, 2]) if on_grid else None)
    domain = {
        "type": "grid" if on_grid else "group",
        "generators": [g.tolist() for g in generators],
    }
    spec = spec_of(domain, [layer], features={"skewed": [skewed(g).tolist() for g in generators]})
    return kind_of(group, layer), load_sharing_runtime(spec).L0


@pytest.mark.usefixtures("poisoned_memory")
@pytest.mark.parametrize("seed", range(8))
def test_random_groups_and_features(seed, launched):
    kind, cls = random_case(seed)
    assert cls.plan.dimension == oracle.dimension(*kind)
    for backend in BACKENDS:
        layer = build(cls, 2, 3, backend=backend)
        assert_conforms(kind, layer, image(layer, 2, sizes(kind)[-1]))
    layer = build(cls, 1, 1, backend="triton", dtype=torch.float32, device=TRITON_DEVICE)
    with torch.backends.cudnn.flags(allow_tf32=False):
        assert oracle_errors(kind, layer, image(layer, 1, [2] * len(kind[3]))).max() < 1e-5
    assert launched


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("name", "stride", "size"), [("reversal", 2, (8,)), ("D6", 3, (9, 9)), ("O", 2, (4, 4, 4))]
)
def test_circular_padding_gives_cyclic_shifts(name, stride, size, backend):
    kind, layer = make(name, 0, 1, 2, stride=stride, padding_mode="circular", backend=backend)
    x = image(layer, 1, size)
    assert_conforms(kind, layer, x)
    for axis in range(2, x.dim()):
        assert error(layer(x.roll(stride, axis)), layer(x).roll(1, axis)) < EXACT


def test_a_hexagonal_layer_keeps_to_the_hexagon():
    _, layer = make("C6", 0, 1, 1)
    x = image(layer, 1, (7, 7))
    outside = ~layer.in_type.support(x)
    assert outside.sum() == 49 - 37
    assert torch.equal(layer(x.masked_fill(outside, 1e30)), layer(x))
    assert not layer(x)[..., outside].any()


@pytest.mark.parametrize(
    ("options", "size", "words"),
    [
        ({}, (8, 8), "odd square"),
        ({}, (7, 9), r"Pad it to \[9, 9\]"),
        ({"padding_mode": "reflect"}, (7, 7), "no hexagonal symmetry"),
        ({"padding_mode": "circular", "padding": 0}, (7, 7), "keeps the size"),
        ({"padding_mode": "circular", "stride": 2}, (7, 7), "odd stride"),
    ],
)
def test_what_cannot_be_exact_on_hexagons_is_refused(options, size, words):
    with pytest.raises(ValueError, match=words):
        make("C6", 0, 1, 1, **options)[1](torch.zeros(1, 6, *size, dtype=torch.float64))


@pytest.mark.parametrize("name", SYMMETRIES)
def test_field_types_transform_as_documented(name):
    kind, layer = make(name, 0, 2, 1)
    x, elements = image(layer, 2, sizes(kind)[-1]), oracle.elements(kind[0])
    assert error(torch.stack(layer.in_type.elements), torch.tensor(np.array(elements))) < EXACT
    for g in elements[:: len(elements) // 8 + 1]:
        assert error(layer.in_type.transform(x, g), oracle.transform(*kind[:2], x, g)) < EXACT


def either(name, *fields, **options):
    if name != "D4":
        return make(name, 0, *fields, **options)
    return kinds("D4")[0], build(layer_class(kinds("D4")[0]), *fields, **options)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", ["reversal", "D4", "C6", "T"])
def test_a_transposed_layer_is_the_adjoint(name, backend):
    """Of the strided convolution with its filter, at each size that this one can take."""
    is_hexagonal = name == "C6"
    settings = [(1, 0, "zeros"), (2, 1, "zeros"), (2, 0, "zeros"), (3, 3, "zeros")]
    settings += [(3 if is_hexagonal else 2, 2 if name == "reversal" else 1, "circular")] * (
        name != "T"
    )
    for stride, padding, mode in settings:
        options = {"stride": stride, "padding": padding, "padding_mode": mode, "backend": backend}
        kind, layer = either(name, 2, 1, transposed=True, **options)
        axes, dense = len(kind[3]), layer.dense_weight()
        assert (
            error(
                dense.flip(*range(2, 2 + axes)).transpose(0, 1),
                oracle.dense_filter(kind, layer.weight),
            )
            < EXACT
        )
        mask = oracle.hexagon if is_hexagonal and mode == "zeros" else torch.clone
        sides = [3 * stride] if mode == "circular" else (7, 9, 11) if is_hexagonal else (5, 6, 7)
        for side in sides:
            probe = torch.zeros(2, dense.shape[1], *[side] * axes).double().requires_grad_()
            window = ([setting] * axes for setting in (stride, padding, 1))
            sampled = mask(oracle.correlate(mask(probe), dense, *window, mode, is_hexagonal))
            x = torch.randn_like(sampled)
            (adjoint,) = torch.autograd.grad(sampled, probe, x, retain_graph=True)
            y = layer(x, output_size=probe.shape)
            assert error(y, mask(oracle.with_bias(kind, adjoint, layer.bias))) < EXACT, (
                layer,
                side,
            )
            assert symmetry_error(kind, lambda x, layer=layer, n=side: layer(x, n), x) < EXACT


def test_a_transposed_stride_multiplies_the_size_by_default():
    _, layer = either("D4", 1, 1, stride=2, transposed=True)
    x = image(layer, 1, (4, 5))
    assert layer(x).shape[2:] == (8, 10)
    assert layer(x[0], output_size=(7, 10)).shape == (8, 7, 10)
    _, hexagonal = either("C6", 1, 1, stride=2, transposed=True)
    assert hexagonal(image(hexagonal, 1, (5, 5))).shape[2:] == (9, 9)
    with pytest.raises(ValueError, match="allow 7 to 8 pixels"):
        layer(x, output_size=9)
    with pytest.raises(ValueError, match="only with transposed=True"):
        either("D4", 1, 1)[1](x, output_size=4)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", ["D4", "O"])
@pytest.mark.parametrize("transposed", [False, True])
def test_groups_of_fields_do_not_meet(name, backend, transposed):
    options = {"stride": 2, "transposed": transposed, "backend": backend}
    kind, layer = either(name, 3, 6, groups=3, **options)
    _, whole = either(name, 3, 6, **options)
    assert layer.weight.shape[:2] == (6, 1)
    with torch.no_grad():
        whole.weight.copy_(torch.eye(3).repeat_interleave(2, 0)[..., None] * layer.weight)
        whole.bias.copy_(layer.bias)
    x = image(layer, 2, (3, 4, 2)[: len(kind[3])])
    assert error(layer(x), whole(x)) < EXACT
    with pytest.raises(ValueError, match="count fields and not channels"):
        either(name, 3, 6, groups=2)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_linear_layer_takes_any_leading_axes(backend):
    _, layer = make("D8", 0, 2, 3, backend=backend)
    for shape in [(), (1,), (0,), (2, 5), (3, 1, 2)]:
        x = torch.randn(*shape, 32, dtype=torch.float64)
        assert error(layer(x), F.linear(x, layer.dense_weight(), layer.dense_bias())) < EXACT
    x = torch.randn(32, 4, dtype=torch.float64).T.requires_grad_()
    assert torch.autograd.gradgradcheck(lambda x: layer(x).sin(), x, fast_mode=True)
    assert torch.equal(pickle.loads(pickle.dumps(layer))(x), layer(x))
    with pytest.raises(ValueError, match=r"\[batch, 32\]"):
        layer(x[:, :31])


@pytest.mark.parametrize("name", ["reversal", "C6", "O", "D8"])
def test_layers_trace_whole(name):
    kind, layer = make(name, 0, 1, 1, backend="numba")
    x = image(layer, 2, sizes(kind)[0])
    compiled = torch.compile(layer, fullgraph=True, backend="eager")
    assert error(compiled(x), layer(x)) < EXACT
    assert package(name).check_equivariance(layer, x, verbose=False).passed


@pytest.mark.parametrize("channels_last", [False, True])
def test_a_nan_outside_the_hexagon_is_never_read(channels_last):
    _, layer = make("C3", 0, 2, 2, backend="torch")
    x = image(layer, 2, (5, 5), channels_last)
    expected = layer(x)
    x[..., 0, 0] = torch.nan
    y = layer(x.requires_grad_())
    assert torch.equal(y, expected)
    assert y.stride() == x.stride()
    y.square().sum().backward()
    assert layer.weight.grad.isfinite().all()
    assert x.grad.isfinite().all()


@pytest.mark.parametrize("transposed", [False, True])
def test_vmap_takes_a_stride_that_averages(transposed):
    _, layer = make("T", 0, 1, 1, stride=2, transposed=transposed)
    x = image(layer, 2, (3, 3, 3))
    layer.backend, expected = "torch", torch.vmap(layer)(x)
    assert error(layer(x), expected) < 1e-12
