"""What every group and back end must do, against the oracle. Triton's turn is in test_triton."""

import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from . import oracle
from .helpers import CONV, LIFT, error, image, kinds, make_layer, oracle_errors, symmetry_error

EXACT = 1e-12
BACKENDS = ["torch", "numba"]


@pytest.mark.usefixtures("poisoned_memory")
@pytest.mark.parametrize("group", oracle.GROUPS)
def test_values_gradients_and_symmetry(group):
    for kind in kinds(group):
        for backend in BACKENDS:
            for stride, size in [(1, (7, 7)), (1, (6, 9)), (2, (7, 7)), (2, (8, 8)), (2, (6, 9))]:
                layer = make_layer(kind, 3, 2, stride=stride, backend=backend, dtype=torch.float64)
                x = image(layer, 2, size, channels_last=size[0] != size[1])
                assert oracle_errors(kind, layer, x).max() < EXACT, (kind, layer)
                assert symmetry_error(kind, layer, x) < EXACT, (kind, layer)


@pytest.mark.usefixtures("poisoned_memory")
@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("dtype", [torch.float64, torch.float32])
@settings(max_examples=150)
@given(data=st.data())
def test_random_shapes_and_settings(backend, dtype, data):
    def draw(low, high):
        return data.draw(st.integers(low, high))

    kind = data.draw(st.sampled_from(kinds("D4")))
    mode = data.draw(st.sampled_from(["zeros", "zeros", "reflect", "replicate", "circular"]))
    stride, padding, dilation = draw(1, 4), draw(0, 4), draw(1, 3)
    least = max(dilation * (kind[3][0] - 1) + 1 - 2 * padding, 1, (padding + 1) * (mode != "zeros"))
    size = [least + draw(0, 14) for _ in range(2)]
    if mode == "circular":
        size = [length + -length % stride for length in size]
    options = {"stride": stride, "padding": padding, "dilation": dilation, "padding_mode": mode}
    fields = draw(1, 20), draw(1, 35)
    layer = make_layer(
        kind, *fields, **options, bias=bool(draw(0, 3)), backend=backend, dtype=dtype
    )
    x = image(layer, draw(1, 3), size, channels_last=bool(draw(0, 1)))
    assume(layer(x).numel() > 8)  # a lone output can cancel to almost nothing
    tolerance = EXACT if dtype == torch.float64 else 1e-5
    assert oracle_errors(kind, layer, x, x_needs_gradient=bool(draw(0, 2))).max() < tolerance
    assert symmetry_error(kind, layer, x) < tolerance


@pytest.mark.parametrize("backend", BACKENDS)
def test_axes_that_the_group_never_swaps_may_differ(backend):
    kind = kinds("D2")[1]
    options = {"stride": (1, 3), "padding": (2, 0), "dilation": (2, 1)}
    layer = make_layer(kind, 2, 3, **options, backend=backend, dtype=torch.float64)
    x = image(layer, 2, (6, 12))
    assert oracle_errors(kind, layer, x).max() < EXACT
    assert symmetry_error(kind, layer, x) < EXACT


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("stride", [1, 2])
def test_second_derivatives(backend, stride):
    layer = make_layer(kinds("D4")[3], 2, 1, stride=stride, backend=backend, dtype=torch.float64)
    x = image(layer, 1, (3, 4)).requires_grad_()

    def apply(x, weight):
        return torch.func.functional_call(layer, {"weight": weight}, x).sin()

    assert torch.autograd.gradgradcheck(apply, (x, layer.weight))
    assert torch.autograd.gradgradcheck(lambda x: apply(x, layer.weight.detach()), (x,))
    assert torch.autograd.gradgradcheck(lambda w: apply(x.detach(), w), (layer.weight,))


def test_a_gradient_penalty_trains_alike_on_both_back_ends():
    layer = make_layer(CONV, 2, 3, dtype=torch.float64)
    x = image(layer, 2, (5, 4)).requires_grad_()
    results = []
    for layer.backend in BACKENDS:
        (slope,) = torch.autograd.grad(layer(x).tanh().sum(), x, create_graph=True)
        results.append(torch.autograd.grad(slope.square().sum(), [x, layer.weight, layer.bias]))
    assert all(error(*pair) < EXACT for pair in zip(*results, strict=True))


@pytest.mark.parametrize("backend", BACKENDS)
def test_circular_padding_commutes_with_shifts(backend):
    layer = make_layer(CONV, 1, 2, stride=2, padding_mode="circular", backend=backend).double()
    x = image(layer, 1, (6, 8))
    assert error(layer(x.roll((2, 4), (2, 3))), layer(x).roll((1, 2), (2, 3))) < EXACT


def test_the_symmetry_check_catches_a_broken_kernel():
    layer = make_layer(LIFT, 1, 1, dtype=torch.float64)
    dense = layer.dense_weight().detach().clone()
    x = image(layer, 1, (6, 6))

    def with_filter(stride):
        return lambda x: torch.nn.functional.conv2d(x, dense, stride=stride, padding=1)

    assert symmetry_error(LIFT, with_filter(1), x) < EXACT
    assert symmetry_error(LIFT, with_filter(2), x) > 0.1
    dense[0, 0, 0, 0] += 1e-9
    assert symmetry_error(LIFT, with_filter(1), x) > EXACT


@pytest.mark.parametrize("kind", kinds("D4") + kinds("C4")[3:], ids=str)
def test_initialisation_keeps_the_variance_of_every_summand(kind):
    layer = make_layer(kind, 48, 96, padding=0, bias=False, backend="torch")
    variances = layer(image(layer, 8, (8, 8))).unflatten(1, (96, -1)).square().mean((0, 1, 3, 4))
    reachable = oracle.basis(*kind).abs().sum((0, 2, 3, 4)) > 0
    assert (variances - reachable.float()).abs().max() < 0.15


@pytest.mark.parametrize("group", oracle.GROUPS)
def test_field_types_transform_as_documented(group):
    kind = kinds(group)[5]
    layer = make_layer(kind, 2, 3, dtype=torch.float64)
    for field_type, feature in ((layer.in_type, kind[1]), (layer.out_type, kind[2])):
        x = torch.randn(2, field_type.size, 3, 4, dtype=torch.float64)
        pairs = zip(field_type.elements, oracle.elements(group), strict=True)
        for index, (element, g) in enumerate(pairs):
            assert element.tolist() == g.tolist()
            assert torch.equal(
                field_type.transform(x, element), oracle.transform(group, feature, x, g)
            )
            assert torch.equal(field_type.transform(x[0], index), field_type.transform(x, g)[0])


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("fields", [1, 16])
def test_the_named_back_end_is_the_one_that_runs(backend, stride, fields):
    """Also at the widths where "auto" would choose the other."""
    layer = make_layer(CONV, fields, fields, stride=stride, backend=backend)
    with torch.profiler.profile() as profile:
        layer(image(layer, 4, (16, 16)).requires_grad_()).sum().backward()
    ran = {event.name.rpartition("::")[2] for event in profile.events()}
    operators = {
        "numba": {"convolve", "convolve_backward"},
        "torch": {"convolution", "convolution_backward"},
    }
    assert ran & (operators["numba"] | operators["torch"]) == operators[backend]
