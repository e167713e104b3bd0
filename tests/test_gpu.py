"""What only a real GPU can show."""

import copy

import pytest
import torch

from .helpers import CONV, HEAD, error, image, make_layer, oracle_errors

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("backend", ["auto", "triton"])
@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_tuned_layers_match_the_oracle(backend, channels_last, dtype):
    layer = make_layer(CONV, 32, 32, backend=backend, device="cuda", dtype=dtype)
    x = image(layer, 4, (16, 16), channels_last)
    assert oracle_errors(CONV, layer, x).max() < (1e-3 if dtype == torch.float32 else 1e-2)
    assert backend == "triton" or "timed at" in layer.explain(x)


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_a_batch_that_fills_the_gpu(dtype, channels_last):
    """Pipelining faults show only in long loops, with other programs competing."""
    layer = make_layer(CONV, 32, 32, backend="triton", device="cuda", dtype=dtype)
    exact = copy.deepcopy(layer).double()
    exact.backend = "torch"
    x, gradient = (image(layer, 48, (32, 32), channels_last) for _ in range(2))
    results = []
    for module in (layer, exact):
        source = x.to(module.weight).detach().requires_grad_()
        y = module(source)
        results.append([y, *torch.autograd.grad(y, [source, *module.parameters()], gradient.to(y))])
    assert max(map(error, *results)) < (1e-3 if dtype == torch.float32 else 1e-2)


def test_results_repeat_exactly():
    layer = make_layer(CONV, 32, 32, backend="triton", device="cuda", dtype=torch.bfloat16)
    x = image(layer, 16, (16, 16), True).requires_grad_()
    first, second = (torch.autograd.grad(layer(x).sum(), [x, layer.weight]) for _ in range(2))
    assert all(map(torch.equal, first, second))


def test_cuda_graphs_and_compilation():
    layer = make_layer(CONV, 32, 32, backend="triton", device="cuda", dtype=torch.bfloat16)
    x = image(layer, 4, (16, 16), True)
    with torch.no_grad():
        expected, graph = layer(x), torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            captured = layer(x)
        graph.replay()
        assert torch.equal(captured, expected)
        assert torch.equal(torch.compile(layer, fullgraph=True)(x), expected)


def test_a_tensor_past_two_to_the_31_elements():
    if torch.cuda.mem_get_info()[0] < 24 * 2**30:
        pytest.skip("needs 24 GiB")
    layer = make_layer(HEAD, 16, 16, backend="triton", device="cuda", dtype=torch.bfloat16)
    x = torch.randn(260, 128, 256, 256, device="cuda", dtype=torch.bfloat16)
    with torch.no_grad():
        assert error(layer(x)[-1:], layer(x[-1:])) < 1e-2


def test_reduce_overhead_from_a_cold_start():
    layer = make_layer(CONV, 32, 32, backend="triton", device="cuda", dtype=torch.bfloat16)
    x = image(layer, 2, (12, 20), True)
    compiled = torch.compile(layer, mode="reduce-overhead")
    with torch.no_grad():
        outputs = [compiled(x).clone() for _ in range(3)]
        assert all(torch.equal(y, layer(x)) for y in outputs)


@pytest.mark.parametrize("backend", ["torch", "triton"])
def test_averaged_samples_have_true_gradients(backend):
    layer = make_layer(CONV, 3, 2, stride=2, backend=backend, device="cuda")
    assert oracle_errors(CONV, layer, image(layer, 2, (8, 6), True)).max() < 2e-3
