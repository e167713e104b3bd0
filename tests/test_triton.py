"""Triton's values: on the GPU if there is one, and otherwise in the strict interpreter."""

import importlib
from contextlib import nullcontext

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx

from kernelgen.runtime.backends import Choice

from .helpers import (
    CONV,
    HEAD,
    LIFT,
    TRITON_DEVICE,
    error,
    image,
    kinds,
    make_layer,
    oracle_errors,
    runtime_of,
)

triton = pytest.importorskip("triton")
tl = triton.language
INTERPRETED = TRITON_DEVICE == "cpu"
FLOAT32 = 2e-6

pytestmark = pytest.mark.usefixtures("poisoned_memory")


@pytest.fixture(autouse=True)
def launched():
    from .strict_interpreter import strict

    torch.backends.cudnn.allow_tf32 = False
    with strict() if INTERPRETED else nullcontext() as names:
        yield names
    torch.backends.cudnn.allow_tf32 = True


def triton_layer(kind, *fields, **options):
    return make_layer(kind, *fields, backend="triton", device=TRITON_DEVICE, **options)


def use_tiling(monkeypatch, layer, number):
    tilings = runtime_of(layer)("gpu.tilings").tilings(layer.weight.dtype, layer.weight.device)
    if number >= len(tilings):
        pytest.skip("this GPU has fewer tilings")
    monkeypatch.setattr(runtime_of(layer)("gpu.tuning"), "tilings", lambda *_: tilings[number:])


def kernel_names(layer):
    module = importlib.import_module(f"{type(layer).__module__}._triton")
    pieces = [
        k for way in ("forward", "adjoint") for k in module.KERNELS[f"{layer.plan.name}.{way}"]
    ]
    return {f.__name__ for k in pieces for f in (k.convolve, k.analyse, *k.correlate) if f}


def marked(kind):
    is_mixed = kind[1].count("+") + kind[2].count("+") > 2
    return pytest.param(kind, marks=[pytest.mark.slow_to_compile] * is_mixed, id=str(kind))


@pytest.mark.parametrize(
    "kind", [marked(k) for k in (LIFT, *kinds("D4"), *kinds("C4"), kinds("D2")[1])]
)
def test_every_kernel_matches_the_oracle(kind, launched):
    layer = triton_layer(kind, 3, 5)
    assert oracle_errors(kind, layer, image(layer, 1, (5, 4))).max() < FLOAT32
    layer = triton_layer(kind, 2, 3, stride=2)
    assert oracle_errors(kind, layer, image(layer, 2, (4, 3), channels_last=True)).max() < FLOAT32
    assert oracle_errors(kind, layer, image(layer, 1, (1, 3)), False).max() < FLOAT32
    assert not INTERPRETED or set(launched) == kernel_names(layer) | {"stage", "combine"}


@pytest.mark.parametrize(("kind", "fields"), [(CONV, (17, 19)), (LIFT, (33, 1)), (HEAD, (1, 35))])
def test_several_tiles_that_are_not_full(kind, fields):
    layer = triton_layer(kind, *fields, dilation=2)
    assert oracle_errors(kind, layer, image(layer, 2, (5, 5))).max() < FLOAT32


@pytest.mark.parametrize("kind", [CONV, kinds("D4")[4]], ids=str)
def test_aligned_planes_are_stored_directly(kind):
    layer = triton_layer(kind, 2, 17)
    assert oracle_errors(kind, layer, image(layer, 3, (4, 4))).max() < FLOAT32


@pytest.mark.parametrize(
    "settings", [{"padding": 4}, {"padding": 0, "stride": 3}, {"stride": 2, "dilation": 2}], ids=str
)
def test_frames_hold_every_source_and_every_patch(settings):
    layer = triton_layer(LIFT, 2, 1, **settings)
    assert oracle_errors(LIFT, layer, image(layer, 2, (5, 8))).max() < FLOAT32


def test_repeated_launches_follow_their_tensors_and_alignment():
    layer = triton_layer(HEAD, 2, 3)
    x = image(layer, 3, (4, 4))
    for shift in (0, 0, 1, 1):
        moved = torch.randn(x.numel() + shift).to(x)[shift:].view_as(x)
        assert oracle_errors(HEAD, layer, moved).max() < FLOAT32


def test_the_spectrum_borrows_the_memory_of_the_inputs_gradient():
    layer = triton_layer(HEAD, 16, 3)
    assert oracle_errors(HEAD, layer, image(layer, 2, (4, 4), True)).max() < FLOAT32


def test_the_weights_gradient_is_summed_over_splits():
    layer = triton_layer(HEAD, 2, 3)
    assert oracle_errors(HEAD, layer, image(layer, 3, (15, 13))).max() < FLOAT32


def _rounded_to_tf32(x):
    return ((x.view(torch.int32) + 0x1000) & -0x2000).view(torch.float32)


@pytest.mark.parametrize(
    ("name", "tiling"), [("bfloat16", 0), ("bfloat16", 1), ("float16", 0), ("tf32", 0), ("tf32", 1)]
)
def test_low_precision_errs_at_most_twice_as_much_as_a_dense_layer(name, tiling, monkeypatch):
    dtype = getattr(torch, name.replace("tf32", "float32"))
    rounded = _rounded_to_tf32 if name == "tf32" else lambda x: x.to(dtype).float()
    torch.backends.cudnn.allow_tf32 = True
    layer = triton_layer(CONV, 17, 33, bias=False, dtype=dtype)
    use_tiling(monkeypatch, layer, tiling)
    errors = oracle_errors(CONV, layer, image(layer, 1, (5, 7), channels_last=tiling == 1))
    # At its best, a dense layer rounds its result once, or in TF32 each of its two operands.
    noise = torch.randn(100_000)
    dense = error(rounded(noise), noise) * (2**0.5 if name == "tf32" else 1)
    assert errors.min() > dense / 2
    assert errors.max() < 2 * dense


def test_float16_sums_do_not_overflow():
    layer = triton_layer(CONV, 1, 1, bias=False, dtype=torch.float16)
    torch.nn.init.constant_(layer.weight, 1 / 128)
    x = torch.full((1, 8, 3, 3), 60_000.0, dtype=torch.float16, device=TRITON_DEVICE)
    y = layer(x.requires_grad_())
    assert y[0, 0, 1, 1].item() == pytest.approx(60_000 * 72 / 128, rel=1e-3)
    small = torch.full_like(x, 1e-3).requires_grad_()
    gradients = torch.autograd.grad(layer(small), [small, layer.weight], x.detach())
    assert all(gradient.isfinite().all() for gradient in gradients)


def test_second_derivatives_autocast_and_an_empty_batch():
    layer = triton_layer(HEAD, 2, 3)
    x = image(layer, 1, (3, 3)).requires_grad_()
    results = []
    for layer.backend in ("torch", "triton"):
        (slope,) = torch.autograd.grad(layer(x).tanh().sum(), x, create_graph=True)
        results.append(torch.autograd.grad(slope.square().sum(), [x, layer.weight]))
    assert all(error(*pair) < 1e-5 for pair in zip(*results, strict=True))

    with torch.autocast(TRITON_DEVICE, torch.bfloat16):
        y = layer(x)
    (gradient,) = torch.autograd.grad(y.sum(), layer.weight)
    assert (y.dtype, gradient.dtype) == (torch.bfloat16, torch.float32)
    assert error(y, layer(x)) < 1e-2

    empty = layer(x[:0])
    assert empty.shape == (0, 3, 3, 3)
    assert not torch.autograd.grad(empty.sum(), layer.weight)[0].any()


def test_opcheck():
    layer = triton_layer(HEAD, 2, 3)
    x = image(layer, 1, (2, 3)).requires_grad_()
    arguments = x, layer.weight, None, "Head", "triton", (1, 1), (0, 0), (1, 1), (1, 1), False
    assert set(torch.library.opcheck(layer.operators.convolve, arguments).values()) == {"SUCCESS"}


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("kind", [CONV, kinds("D4")[4]], ids=str)
def test_the_dense_candidate_matches_the_oracle(kind, channels_last, monkeypatch):
    """Too narrow for the fixed rule, so the registered operator runs the dense back end."""
    layer = triton_layer(kind, 3, 2, stride=2)
    monkeypatch.setattr(type(layer), "_choose", lambda *_: Choice("auto", ""))
    x = image(layer, 2, (7, 6), channels_last)
    assert layer.explain(x).startswith("torch: a fixed rule")
    assert oracle_errors(kind, layer, x).max() < FLOAT32
    monkeypatch.setattr(runtime_of(layer)("stencil_layers"), "is_eager", lambda *_: False)
    assert oracle_errors(kind, layer, x).max() < FLOAT32
    assert oracle_errors(kind, layer, x, x_needs_gradient=False).max() < FLOAT32


def test_each_pass_may_take_another_back_end(monkeypatch):
    layer = triton_layer(HEAD, 2, 3)
    x, tuner = image(layer, 2, (3, 3)), layer.operators.backend("triton")
    backends = tuner.candidates(x)[0], runtime_of(layer)("dense").DenseBackend()
    for pair in (backends, backends[::-1]):
        verdict = runtime_of(layer)("gpu.tuning").Verdict(*pair, False, "")
        monkeypatch.setattr(tuner, "decide", lambda *_, verdict=verdict: verdict)
        assert oracle_errors(HEAD, layer, x).max() < FLOAT32


def test_half_precision_weights_eagerly_and_compiled():
    layer = triton_layer(HEAD, 2, 3, dtype=torch.bfloat16)
    x = image(layer, 2, (3, 3)).requires_grad_()
    assert oracle_errors(HEAD, layer, x).max() < 1e-2
    eager, compiled = (
        torch.autograd.grad(module(x).square().sum(), [x, *layer.parameters()])
        for module in (layer, torch.compile(layer, fullgraph=True, backend="aot_eager"))
    )
    torch.testing.assert_close(eager, compiled)


def test_tracers_see_the_registered_operators():
    layer = triton_layer(HEAD, 2, 3)
    x = image(layer, 1, (2, 3)).requires_grad_()
    y = layer(x)
    assert "convolve.default" in make_fx(layer)(x).code
    assert "convolve_backward" in make_fx(lambda g: torch.autograd.grad(y, x, g))(y.detach()).code


@pytest.mark.skipif(not INTERPRETED, reason="relies on the interpreter being slow")
def test_the_tuner_times_once_for_a_bucket_and_keeps_the_fastest(monkeypatch, launched):
    torch.use_deterministic_algorithms(False)
    layer = triton_layer(HEAD, 2, 3)
    monkeypatch.setattr(type(layer), "_choose", lambda *_: Choice("auto", ""))
    monkeypatch.setattr(runtime_of(layer)("gpu.tuning"), "_can_time", lambda x: True)
    assert layer.explain(image(layer, 4, (3, 3))).startswith("torch: timed at")
    assert launched
    launched.clear()
    layer(image(layer, 5, (3, 3)))
    assert not launched
    layer(image(layer, 1, (3, 3)))
    assert launched


@triton.jit
def faulty(x, READ: tl.constexpr, WRITE: tl.constexpr, STEP: tl.constexpr):
    at = x + tl.program_id(0) * STEP
    tl.store(at + WRITE, tl.load(at + READ))


@pytest.mark.skipif(not INTERPRETED, reason="checks the interpreter")
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((3, 0, 2), "bounds load"),
        ((0, 3, 2), "bounds store"),
        ((1, 0, 0), "race"),
        ((0, 1, 1), "race"),
    ],
)
def test_the_strict_interpreter_catches_faults(arguments, message):
    with pytest.raises(Exception, match=message):
        faulty[(2,)](torch.zeros(4), *arguments)
