"""Run a contraction on the CPU."""

from array import array
from collections.abc import Callable, Mapping

import torch
from torch import Tensor

from ..contraction import Contraction
from ..layouts import node_strides
from .convolution import convolve
from .jit import worker_address
from .jobs import Call, Image, Setup, Weights
from .memory import Mixes, memory
from .threads import run_workers
from .weights import collect, spread

_NODES_PER_WORKER = 16


def contract(kernels: Mapping[str, Mixes], work: Contraction) -> None:
    """Fill the contraction's outputs. Its tensors are all float32 or all float64."""
    program, dtype = work.program, work.source.dtype
    fields = work.weight.shape[0], work.weight.shape[1]
    layout = memory(program, kernels[program.name], work.route, fields, dtype)
    setup = layout.setup
    nodes = len(work.source) * setup.target.nodes
    workers = max(1, min(torch.get_num_threads(), nodes // _NODES_PER_WORKER))

    # Block gradients come last in a worker's scratch, and the workers share the blocks.
    pitch = setup.block_gradient if work.cotangent is None else setup.scratch
    shared = 0 if work.result is None else layout.block_size
    scratch = work.source.new_zeros(workers * pitch + shared)
    start, step = scratch.data_ptr(), pitch * dtype.itemsize
    call = Call(
        nodes=nodes,
        workers=workers,
        blocks=start + workers * step,
        bias=0 if work.bias is None else work.bias.data_ptr(),
        source=_image(work.source),
        result=_image(work.result),
        cotangent=_image(work.cotangent),
        weight=_weights(work.weight),
        weight_gradient=_weights(work.weight_gradient),
    )
    packed = array("q", call.flattened())

    def run(worker: Callable[..., None]) -> None:
        function = worker_address(worker, Call, Setup, dtype)
        run_workers(function, packed.buffer_info()[0], layout.address, start, step, workers)

    if work.result is not None:
        run(spread)
    run(convolve)
    if work.cotangent is not None:
        run(collect)


def _image(x: Tensor | None) -> Image:
    return Image(0, 0, 0, 0) if x is None else Image(x.data_ptr(), *node_strides(x))


def _weights(w: Tensor | None) -> Weights:
    return Weights(0, 0, 0) if w is None else Weights(w.data_ptr(), w.stride(0), w.stride(1))
