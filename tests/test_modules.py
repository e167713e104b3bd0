"""Layers as PyTorch users handle them."""

import copy
import io
import pickle

import pytest
import torch
from torch import nn

import kernelgen
from generated.p4m import BatchNorm, Conv, GroupPool, Head, Lift

from .helpers import CONV, P4M, ROOT, error, grid_spec, image, kinds, make_layer, python

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")
backends = pytest.mark.parametrize("backend", ["auto", "numba", "torch"])


def network(backend, **options):
    lift = Lift(2, 8, backend=backend, **options)
    conv = Conv(8, 9, stride=2, backend=backend, **options)
    norm, pool = BatchNorm(lift.out_type, **options), GroupPool(conv.out_type)
    return nn.Sequential(lift, norm, nn.Tanh(), conv, pool)


def outputs_and_gradients(model, x):
    x = x.detach().requires_grad_()
    y = model(x)
    loss = (y * torch.linspace(-1, 2, y.numel()).view(y.shape)).sum()
    gradients = torch.autograd.grad(loss, [x, *model.parameters()])
    return torch.cat([t.flatten() for t in (y, *gradients)])


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("stride", [1, 2])
def test_opcheck(channels_last, stride):
    layer = make_layer(CONV, 2, 3)
    x = image(layer, 2, (6, 3), channels_last).requires_grad_()
    bias = layer.dense_bias().detach().requires_grad_()
    settings = "Conv", "numba", (stride, stride), (1, 1), (1, 1), (stride, 1), channels_last
    forward, backward = layer.operators.convolve, layer.operators.convolve_backward
    gradient = forward(x, layer.weight, None, *settings).detach().requires_grad_()
    for operator, arguments in [
        (forward, (x, layer.weight, bias)),
        (backward, (gradient, x, layer.weight, [True, stride == 1])),
    ]:
        assert set(torch.library.opcheck(operator, (*arguments, *settings)).values()) == {"SUCCESS"}


@backends
def test_copies_are_equal_and_independent(backend):
    model, x = network(backend), torch.randn(2, 2, 6, 6)
    expected = model(x)
    file = io.BytesIO()
    torch.save(model, file)
    file.seek(0)
    for twin in (
        copy.deepcopy(model),
        pickle.loads(pickle.dumps(model)),
        torch.load(file, weights_only=False),
    ):
        assert torch.equal(twin(x), expected)
        nn.init.zeros_(twin.double()[3].weight)
        assert not twin(x.double()).any()
    assert torch.equal(model(x), expected)


def test_a_pickle_from_load_opens_in_another_process(tmp_path):
    layer, x = kernelgen.load(P4M).Lift(1, 2), torch.randn(1, 1, 4, 4)
    torch.save((layer, x, layer(x)), tmp_path / "saved.pt")
    script = """
import sys, torch, kernelgen
kernelgen.load(sys.argv[1])
layer, x, y = torch.load(sys.argv[2], weights_only=False)
print(torch.equal(layer(x), y))
"""
    assert python("-c", script, P4M, tmp_path / "saved.pt").stdout == "True\n"


@backends
@pytest.mark.parametrize("training", [True, False])
def test_state_dicts_are_alike_in_any_mode_and_back_end(backend, training, tmp_path):
    trained, x = network("torch"), torch.randn(2, 2, 6, 6)
    trained(x)
    torch.save(trained.train(training).state_dict(), tmp_path / "state.pt")
    fresh = network(backend).train(not training)
    fresh(x)  # anything that this caches must not outlive the load
    assert list(fresh.state_dict()) == list(trained.state_dict())
    fresh.load_state_dict(torch.load(tmp_path / "state.pt"))
    assert error(fresh.eval()(x), trained.eval()(x)) < 1e-5


@pytest.mark.parametrize("strict", [True, False])
def test_weights_from_another_basis_are_refused(strict):
    ours, theirs = (make_layer(kinds(group)[0], 2, 2) for group in ("C4", "D2"))
    before = ours.weight.clone()
    assert ours.weight.shape == theirs.weight.shape
    with pytest.raises(RuntimeError, match="saved under the basis"):
        ours.load_state_dict(theirs.state_dict(), strict=strict)
    assert torch.equal(ours.weight, before)


def test_weights_outlive_a_renaming_a_cast_and_an_average():
    renamed = kernelgen.load(grid_spec("D4", Other=("regular", "regular", 3))).Other(2, 3)
    layer = make_layer(CONV, 2, 3)
    renamed.load_state_dict({k: (v * 0.9 + v * 0.1).half() for k, v in layer.state_dict().items()})
    assert error(renamed.weight, layer.weight) < 1e-3


def test_a_stored_checkpoint_still_gives_its_outputs():
    """The fixture is never written again: it holds every release to the first format."""
    folder = ROOT / "tests" / "stored"
    package = kernelgen.load(folder / "grid_1.yaml")
    stored = torch.load(folder / "grid_1.pt")
    lift, conv = package.Lift(1, 2), package.Conv(2, 1, stride=2, padding=1)
    model = nn.Sequential(lift, package.BatchNorm(lift.out_type), conv).double().eval()
    model.load_state_dict(stored["state"])
    assert error(model(stored["input"]), stored["output"]) < 1e-12


@pytest.mark.parametrize("assign", [False, True])
def test_a_model_made_on_the_meta_device_can_be_loaded(assign):
    trained, x = network("auto"), torch.randn(2, 2, 6, 6).to(memory_format=torch.channels_last)
    with torch.device("meta"):
        model = network("auto")
    assert model(x.to("meta")).shape == (2, 9, 3, 3)
    if not assign:
        model.to_empty(device="cpu")
    model.load_state_dict(trained.state_dict(), assign=assign)
    assert torch.equal(model(x), trained(x))


@backends
def test_autocast(backend):
    model, x = network(backend), torch.randn(2, 2, 8, 8)
    with torch.autocast("cpu", torch.bfloat16):
        y = model(x)
    y.sum().backward()
    assert y.dtype == torch.bfloat16
    assert error(y, model(x)) < 2e-2
    assert all(
        p.grad.dtype == torch.float32 and p.grad.isfinite().all() for p in model.parameters()
    )


@backends
def test_channels_last_is_kept(backend):
    model, x = network(backend, dtype=torch.float64), torch.randn(2, 2, 8, 6).double()
    expected = outputs_and_gradients(model, x)
    assert model[:4](x).is_contiguous()
    model.to(memory_format=torch.channels_last)
    x = x.to(memory_format=torch.channels_last)
    assert model[:4](x).is_contiguous(memory_format=torch.channels_last)
    assert error(outputs_and_gradients(model, x), expected) < 1e-12


@backends
def test_an_empty_batch_and_a_single_image(backend):
    model = network(backend)
    y = model(torch.randn(0, 2, 6, 6))
    y.sum().backward()
    assert y.shape == (0, 9, 3, 3)
    assert not any(p.grad.any() for p in model.parameters())
    assert model[1].running_var.isfinite().all()
    x = torch.randn(2, 5, 5)
    assert torch.equal(model[0](x), model[0](x[None])[0])


@pytest.mark.parametrize(("backend", "channels_last"), [("auto", False), ("numba", True)])
def test_compile_without_graph_breaks(backend, channels_last):
    torch.compiler.reset()
    model = network(backend)
    compiled = torch.compile(model, fullgraph=True)
    x = image(model[0], 2, (8, 6), channels_last)
    assert error(outputs_and_gradients(compiled, x), outputs_and_gradients(model, x)) < 1e-5


@pytest.mark.parametrize("backend", ["auto", "numba"])  # "auto" takes the dense path at this width
def test_compile_with_dynamic_shapes(backend):
    torch.compiler.reset()
    model = network(backend)
    compiled = torch.compile(model, fullgraph=True, dynamic=True, backend="aot_eager")
    for shape in [(3, 2, 8, 6), (4, 2, 10, 12), (5, 2, 7, 8)]:
        x = torch.randn(shape)
        assert error(outputs_and_gradients(compiled, x), outputs_and_gradients(model, x)) < 1e-5


@backends
@pytest.mark.parametrize("strict", [False, True])
def test_export(backend, strict, tmp_path):
    model = network(backend).eval()
    shapes = [{0: torch.export.Dim("batch")}]
    program = torch.export.export(
        model, (torch.randn(2, 2, 8, 6),), dynamic_shapes=shapes, strict=strict
    )
    torch.export.save(program, tmp_path / "model.pt2")
    x = torch.randn(5, 2, 8, 6)
    assert error(torch.export.load(tmp_path / "model.pt2").module()(x), model(x)) < 1e-5


def test_function_transforms_get_true_derivatives():
    layer = make_layer(CONV, 16, 16, bias=False, dtype=torch.float64)
    x, tangent = image(layer, 2, (12, 12)), image(layer, 2, (12, 12))
    assert layer.explain(x).startswith("numba")
    assert error(torch.func.jvp(layer, (x,), (tangent,))[1], layer(tangent)) < 1e-12
    assert error(torch.func.vmap(layer)(torch.stack([x, tangent]))[1], layer(tangent)) < 1e-12
    (expected,) = torch.autograd.grad(layer(x.requires_grad_()).sum(), x)
    assert error(torch.func.grad(lambda x: layer(x).sum())(x), expected) < 1e-12
    layer.backend = "numba"
    with pytest.raises(RuntimeError, match=r"torch\.func"):
        torch.func.jvp(layer, (x,), (tangent,))


@backends
def test_inference_mode_in_place_activations_and_checkpointing(backend):
    layer = make_layer(CONV, 8, 8, backend=backend)
    x = image(layer, 2, (12, 12)).requires_grad_()
    with torch.inference_mode():
        expected = layer.to("cpu")(x).relu()
    y = torch.utils.checkpoint.checkpoint(lambda x: layer(x).relu_(), x, use_reentrant=False)
    assert torch.equal(y, expected)
    assert torch.equal(*(torch.autograd.grad(z.sum(), x)[0] for z in (y, layer(x).relu())))


@backends
@pytest.mark.parametrize(
    ("x", "exception", "message"),
    [
        (
            torch.zeros(1, 2, 5, 5),
            ValueError,
            r"\[batch, 16, height, width\].*2 x regular.*\[1, 2, 5, 5\]",
        ),
        (torch.zeros(16, 5), ValueError, r"expects a shape .* got \[16, 5\]"),
        (torch.zeros(1, 1, 16, 5, 5), ValueError, "expects a shape"),
        (torch.zeros(1, 16, 0, 5), ValueError, "at least 1 pixels"),
        (torch.zeros(1, 16, 5, 5).double(), TypeError, "torch.float32.*got torch.float64"),
        (torch.zeros(1, 16, 5, 5).long(), TypeError, "torch.float32.*got torch.int64"),
        (torch.zeros(1, 16, 5, 5, device="meta"), ValueError, "on cpu.*on meta"),
        (torch.zeros(1, 16, 5, 5).numpy(), TypeError, "expects a torch.Tensor, got ndarray"),
    ],
)
def test_a_wrong_input_is_told_what_was_expected(backend, x, exception, message):
    with pytest.raises(exception, match=message):
        Conv(2, 1, backend=backend)(x)


@pytest.mark.parametrize(
    ("make", "exception", "message"),
    [
        (lambda: Conv(0, 1), ValueError, "in_fields must be at least 1"),
        (lambda: Conv(1, 2.5), TypeError, "out_fields must be a whole number"),
        (lambda: Conv(1, 1, stride=(1, 2)), ValueError, "swaps axes, so stride"),
        (lambda: Conv(1, 1, dilation=(1, 1, 1)), ValueError, "one number or 2"),
        (lambda: Conv(1, 1, padding=-1), ValueError, "padding must be at least 0"),
        (lambda: Conv(1, 1, padding="full"), ValueError, "'same', 'valid' or a number"),
        (lambda: Conv(1, 1, padding_mode="wrap"), ValueError, "circular"),
        (lambda: Conv(1, 1, backend="cuda"), ValueError, "'auto', 'triton'"),
        (lambda: make_layer(kinds("D4")[3], 1, 1, padding="same"), ValueError, "even stencil"),
        (lambda: Lift(1, 1, padding=0)(torch.ones(1, 1, 2, 9)), ValueError, "at least 3 pixels"),
        (
            lambda: Lift(1, 1, stride=2, padding_mode="circular")(torch.ones(1, 1, 5, 6)),
            ValueError,
            "multiples of its stride 2",
        ),
        (
            lambda: Lift(1, 1, backend="triton").double()(torch.ones(1, 1, 3, 3).double()),
            RuntimeError,
            "float32, bfloat16 or float16, got torch.float64",
        ),
        (lambda: Lift(1, 1).in_type.transform(torch.ones(1, 3, 3), 8), ValueError, "8 matrices"),
    ],
)
def test_wrong_settings_are_refused(make, exception, message):
    with pytest.raises(exception, match=message):
        make()


@pytest.mark.parametrize("name", ["weight", "bias"])
@backends
def test_a_replaced_parameter_of_the_wrong_shape_never_reaches_a_kernel(name, backend):
    layer = Conv(2, 3, backend=backend)
    setattr(layer, name, nn.Parameter(getattr(layer, name)[:2]))
    with pytest.raises((ValueError, RuntimeError), match=r"(?i)expect"):
        layer(torch.ones(1, 16, 4, 4))


@pytest.mark.parametrize(
    "x", [torch.ones(1, 8, 4, 4), torch.ones(1, 16, 4, 4).half(), torch.ones(1, 16, 4, 4).double()]
)
def test_an_exported_operator_checks_its_operands_itself(x):
    layer = Conv(2, 3)
    with pytest.raises(ValueError, match="Conv expects"):
        layer.operators.convolve(x, layer.weight, None, "Conv", "numba", *[(1, 1)] * 4, False)


def test_triton_by_name_needs_a_gpu_or_the_interpreter(monkeypatch):
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    with pytest.raises(RuntimeError, match="Triton"):
        Head(1, 1, backend="triton")(torch.ones(1, 8, 2, 2))
