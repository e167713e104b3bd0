import itertools

import pytest
import torch
from torch import nn

from generated.p4m import BatchNorm, Conv, GroupPool

from . import oracle
from .helpers import CONV, error, image, kinds, make_layer

MIXED = kinds("D4")[5]


def shifted_input(layer, channels_last=False, size=(5, 3)):
    x = image(layer, 4, size, channels_last)
    return x * (1 + torch.rand(x.shape[1], 1, 1)).to(x) + torch.randn(x.shape[1], 1, 1).to(x)


def scrambled(norm):
    for parameter in norm.parameters():
        nn.init.normal_(parameter)
    return norm


@pytest.fixture(params=["first", "last", "own kernels", "torch's kernels"])
def way(request, monkeypatch):
    """The layout and size that lead a norm of regular fields down each of its paths."""
    if request.param == "torch's kernels":
        monkeypatch.setattr("generated.p4m._runtime.backends._HAS_NUMBA", False)
    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    yield request.param != "first", (31, 23) if "kernels" in request.param else (5, 3)
    torch.set_num_threads(threads)


@pytest.mark.parametrize(
    "options", [{}, {"momentum": None}, {"affine": False}, {"track_running_stats": False}], ids=str
)
def test_on_regular_fields_it_is_torchs_batch_norm(way, options):
    layer = Conv(3, 1).double()
    ours = scrambled(BatchNorm(layer.in_type, **options).double())
    theirs = nn.BatchNorm3d(3, **options).double()
    for mine, other in zip(ours.parameters(), theirs.parameters(), strict=True):
        other.data = mine.data.flatten()
    for training in (True, True, False):
        x = shifted_input(layer, *way).requires_grad_()
        y = ours.train(training)(x)
        expected = theirs.train(training)(x.unflatten(1, (3, 8))).flatten(1, 2)
        gradient = torch.randn_like(y)
        found = torch.autograd.grad(y, [x, *ours.parameters()], gradient)
        wanted = torch.autograd.grad(expected, [x, *theirs.parameters()], gradient)
        assert error(y, expected) < 1e-12
        assert all(
            error(a.flatten(), b.flatten()) < 1e-12 for a, b in zip(found, wanted, strict=True)
        )


def test_each_way_has_second_derivatives_and_survives_a_large_mean_and_half_precision(way):
    layer = Conv(3, 1).double()
    norm, x = scrambled(BatchNorm(layer.in_type).double()), shifted_input(layer, *way)
    found = []
    for given in (x.contiguous().requires_grad_(), x.requires_grad_()):
        (slope,) = torch.autograd.grad(norm(given).sin().sum(), given, create_graph=True)
        found.append(torch.autograd.grad(slope.square().sum(), [given, *norm.parameters()]))
    assert max(map(error, *found)) < 1e-12
    expected = norm(x)
    assert error(norm.float()((x + 1000).float()), expected) < 1e-3
    narrow = norm(x.bfloat16())
    assert error(narrow, expected) < 0.02
    slopes = (torch.autograd.grad(y.sin().sum(), x)[0] for y in (narrow, norm(x.float())))
    assert error(*slopes) < 0.05


@pytest.mark.parametrize(
    "kind", [MIXED, kinds("D4")[3], kinds("D4")[6], kinds("D1_diagonal")[5]], ids=str
)
def test_any_feature_is_normalised_equivariantly(kind):
    group, feature, *_ = kind
    layer = make_layer(kind, 2, 1, dtype=torch.float64)
    norm, x = BatchNorm(layer.in_type, eps=1e-14).double(), shifted_input(layer)
    orbit = torch.stack(
        [oracle.transform(group, feature, x[..., :3, :], g) for g in oracle.elements(group)]
    )
    y = norm(orbit.flatten(0, 1))
    assert y.mean((0, 2, 3)).abs().max() < 1e-12
    assert (y.square().mean((0, 2, 3)).view(2, -1).mean(1) - 1).abs().max() < 1e-12

    scrambled(norm)
    for training in (True, False):
        for g in oracle.elements(group):
            moved = norm.train(training)(oracle.transform(group, feature, x, g))
            assert error(moved, oracle.transform(group, feature, norm(x), g)) < 1e-12


def test_the_norms_first_and_second_derivatives():
    layer = make_layer(MIXED, 1, 1, dtype=torch.float64)
    norm = scrambled(BatchNorm(layer.in_type).double())
    x = image(layer, 2, (1, 2)).requires_grad_()
    assert torch.autograd.gradcheck(norm, x)
    assert torch.autograd.gradgradcheck(norm, x)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_the_norm_keeps_half_precision_inputs_as_they_are(dtype):
    layer = make_layer(MIXED, 2, 1)
    norm, x = BatchNorm(layer.in_type), shifted_input(layer)
    expected = norm(x)
    for module in (norm, BatchNorm(layer.in_type, dtype=dtype)):
        y = module(x.to(dtype).requires_grad_())
        y.sum().backward()
        assert y.dtype == dtype
        assert error(y, expected) < 2 * torch.finfo(dtype).eps


@pytest.mark.parametrize(
    ("kind", "reduce"),
    [(kinds("D4")[6], "max"), (kinds("C4")[0], "mean"), (kinds("C4")[4], "norm")],
)
def test_pooling_gives_trivial_fields(kind, reduce):
    group, _, feature, _ = kind
    pool = GroupPool(make_layer(kind, 1, 3).out_type, reduce)
    x = torch.randn(2, pool.in_type.size, 4, 5, dtype=torch.float64)
    sizes = [len(oracle.representation(group, f, oracle.TURN)) for f in feature.split(" + ")]
    function = {"max": torch.amax, "mean": torch.mean, "norm": torch.linalg.vector_norm}[reduce]
    y = pool(x)
    assert (
        error(y, torch.stack([function(part, dim=1) for part in x.split(sizes * 3, 1)], 1)) < 1e-12
    )
    assert pool.out_type.size == y.shape[1]
    for g in oracle.elements(group):
        assert (
            error(pool(oracle.transform(group, feature, x, g)), pool.out_type.transform(y, g))
            < 1e-12
        )


@pytest.mark.parametrize(
    ("make", "exception", "message"),
    [
        (lambda: BatchNorm(64), TypeError, r"conv\.out_type, got 64"),
        (lambda: GroupPool(64), TypeError, r"conv\.out_type, got 64"),
        (lambda: GroupPool(make_layer(MIXED, 1, 1).in_type), ValueError, "reduce='norm'"),
        (lambda: GroupPool(Conv(1, 1).in_type, "min"), ValueError, "'max', 'mean', 'norm'"),
        (lambda: GroupPool(Conv(2, 1).in_type)(torch.ones(1, 8, 2, 2)), ValueError, "16 channels"),
        (lambda: BatchNorm(Conv(2, 1).in_type)(torch.ones(2, 8, 2, 2)), ValueError, "16 channels"),
        (lambda: BatchNorm(Conv(1, 1).in_type)(torch.ones(1, 8, 1, 1)), ValueError, "over 1 value"),
        (
            lambda: BatchNorm(Conv(1, 1).in_type)(torch.ones(2, 8, 1, 1).double()),
            TypeError,
            "float32",
        ),
    ],
)
def test_misuse_is_explained(make, exception, message):
    with pytest.raises(exception, match=message):
        make()


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("shape", [(1, 5, 3), (4, 5, 1), (4, 1, 5), (4, 1, 1)])
@pytest.mark.parametrize("kind", [CONV, MIXED], ids=["regular", "mixed"])
def test_unusual_strides_on_axes_of_length_one(shape, training, kind):
    norm = scrambled(BatchNorm(make_layer(kind, 2, 1).in_type).double()).train(training)
    x, gradient = torch.randn(2, *shape, norm.in_type.size, dtype=torch.float64).movedim(-1, 2)

    def gradients(x, gradient):
        found = torch.autograd.grad(norm(x.requires_grad_()), [x, *norm.parameters()], gradient)
        return torch.cat([t.flatten() for t in found])

    def restrided(t, stride):
        strides = [stride if n == 1 else s for n, s in zip(t.shape, t.stride(), strict=True)]
        return t.detach().as_strided(t.shape, strides)

    expected = gradients(*(t.clone(memory_format=torch.contiguous_format) for t in (x, gradient)))
    for first, second in itertools.product([1, 16, 1000], repeat=2):
        assert error(gradients(restrided(x, first), restrided(gradient, second)), expected) < 1e-12
        assert error(gradients(x.contiguous(), restrided(gradient, second)), expected) < 1e-12


def test_statistics_can_be_frozen_and_a_cumulative_average_compiles():
    layer = Conv(2, 1)
    norm, x = BatchNorm(layer.in_type, momentum=None), shifted_input(layer)
    torch.compile(norm, fullgraph=True, backend="aot_eager")(x)
    means = x.unflatten(1, (2, 8)).mean((0, 2, 3, 4))
    assert error(norm.running_mean[:, 0], means) < 1e-5
    norm.track_running_stats = False
    norm(x + 1)
    assert error(norm.running_mean[:, 0], means) < 1e-5
