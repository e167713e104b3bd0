"""The CPU's kernels for `row_norm`: one pass that sums and one that writes, in each direction.

Each worker takes a range of rows. Sums are in float64 and about a value from the data, so that one
pass gives the variance.
"""

from array import array
from collections.abc import Callable
from functools import cache
from math import sqrt
from typing import Any

import torch
from numba import types
from torch import Tensor

from ..cpu.jit import SCALARS, compiled
from ..cpu.threads import run_workers
from ..jit import inlined

_VALUES_PER_WORKER = 2**15


def normalise(
    x: Tensor, weight: Tensor, bias: Tensor, history: tuple[Tensor, Tensor], *settings: float
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the result, and each field's mean and inverse deviation. Take momentum and eps."""
    y, mean, inverse = torch.empty_like(x), torch.empty_like(weight), torch.empty_like(weight)
    _run((_sum_values, _write_values), (x, y, mean, inverse, weight, bias, *history), settings)
    return y, mean, inverse


def gradients(
    gradient: Tensor, x: Tensor, weight: Tensor, mean: Tensor, inverse: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the gradients of `x`, the weight and the bias."""
    dx, d_weight, d_bias = torch.empty_like(x), torch.empty_like(weight), torch.empty_like(weight)
    tensors = x, dx, mean, inverse, weight, gradient, d_weight, d_bias
    _run((_sum_gradients, _write_gradients), tensors, (0.0, 0.0))
    return dx, d_weight, d_bias


def _run(
    kernels: tuple[Callable[..., None], ...], tensors: tuple[Tensor, ...], settings: Any
) -> None:
    x, channels = tensors[0], tensors[0].shape[1]
    workers = max(1, min(torch.get_num_threads(), x.numel() // _VALUES_PER_WORKER))
    sums, scratch = (
        x.new_zeros(workers, 2, channels, dtype=torch.float64),
        x.new_empty(workers, 4, channels),
    )
    sizes = x.numel() // channels, channels, len(tensors[2]), workers
    job = array("q", (*sizes, sums.data_ptr(), *[tensor.data_ptr() for tensor in tensors]))
    numbers = array("d", settings)
    places = job.buffer_info()[0], numbers.buffer_info()[0], scratch.data_ptr()
    for kernel in kernels:
        run_workers(_address(kernel, x.dtype), *places, 4 * channels * x.element_size(), workers)


@cache
def _address(kernel: Callable[..., None], dtype: torch.dtype) -> int:
    values, doubles = types.CPointer(SCALARS[dtype]), types.CPointer(types.float64)
    job = types.Tuple((types.UniTuple(types.int64, 4), doubles, types.UniTuple(values, 8)))
    return compiled(kernel, types.CPointer(job), doubles, values, types.int64)


@inlined
def _starts(sizes: Any, worker: int) -> range:
    """Return where each of a worker's rows starts."""
    rows, channels, _, workers = sizes
    first, last = rows * worker // workers, rows * (worker + 1) // workers
    return range(first * channels, last * channels, channels)


@inlined
def _means(sizes: Any, sums: Any, field: int) -> tuple[float, float, int]:
    """Pool both sums over the workers and a field's channels, and count their terms."""
    rows, channels, fields, workers = sizes
    size = channels // fields
    first = second = 0.0
    for worker in range(workers):
        for channel in range(field * size, (field + 1) * size):
            first += sums[2 * worker * channels + channel]
            second += sums[(2 * worker + 1) * channels + channel]
    return first / (rows * size), second / (rows * size), rows * size


@inlined
def _spread(sizes: Any, scratch: Any, row: int, field: int, value: float) -> None:
    """Give a value to each of a field's channels, in one row of the scratch."""
    _, channels, fields, _ = sizes
    size = channels // fields
    for channel in range(field * size, (field + 1) * size):
        scratch[row * channels + channel] = value


def _sum_values(job: Any, _: Any, scratch: Any, worker: int) -> None:
    sizes, sums, tensors = job[0]
    x, channels, fields = tensors[0], sizes[1], sizes[2]
    for field in range(fields):
        _spread(sizes, scratch, 0, field, x[field * (channels // fields)])
    first, second = 2 * worker * channels, (2 * worker + 1) * channels
    for start in _starts(sizes, worker):
        for c in range(channels):
            offset = types.float64(x[start + c]) - scratch[c]
            sums[first + c] += offset
            sums[second + c] += offset * offset


def _write_values(job: Any, settings: Any, scratch: Any, worker: int) -> None:
    sizes, sums, (x, y, means, inverses, weight, bias, running_mean, running_var) = job[0]
    channels, fields, momentum, eps = sizes[1], sizes[2], settings[0], settings[1]
    for field in range(fields):
        offset, square, count = _means(sizes, sums, field)
        mean, variance = x[field * (channels // fields)] + offset, abs(square - offset * offset)
        inverse = 1 / sqrt(variance + eps)
        _spread(sizes, scratch, 0, field, mean)
        _spread(sizes, scratch, 1, field, inverse * weight[field])
        _spread(sizes, scratch, 2, field, bias[field])
        if worker == 0:
            means[field], inverses[field] = mean, inverse
            running_mean[field] += momentum * (mean - running_mean[field])
            running_var[field] += momentum * (variance * count / (count - 1) - running_var[field])
    for start in _starts(sizes, worker):
        for c in range(channels):
            offset = x[start + c] - scratch[c]
            y[start + c] = offset * scratch[channels + c] + scratch[2 * channels + c]


def _sum_gradients(job: Any, _: Any, scratch: Any, worker: int) -> None:
    sizes, sums, tensors = job[0]
    x, means, gradient, channels = tensors[0], tensors[2], tensors[5], sizes[1]
    for field in range(sizes[2]):
        _spread(sizes, scratch, 0, field, means[field])
    first, second = 2 * worker * channels, (2 * worker + 1) * channels
    for start in _starts(sizes, worker):
        for c in range(channels):
            dy, offset = gradient[start + c], x[start + c] - scratch[c]
            sums[first + c] += dy
            sums[second + c] += dy * offset


def _write_gradients(job: Any, _: Any, scratch: Any, worker: int) -> None:
    sizes, sums, (x, dx, means, inverses, weight, gradient, d_weight, d_bias) = job[0]
    channels = sizes[1]
    for field in range(sizes[2]):
        level, along, count = _means(sizes, sums, field)
        inverse = inverses[field]
        _spread(sizes, scratch, 0, field, means[field])
        _spread(sizes, scratch, 1, field, along * inverse * inverse)
        _spread(sizes, scratch, 2, field, level)
        _spread(sizes, scratch, 3, field, inverse * weight[field])
        if worker == 0:
            d_weight[field], d_bias[field] = along * count * inverse, level * count
    for start in _starts(sizes, worker):
        for c in range(channels):
            fit = (x[start + c] - scratch[c]) * scratch[channels + c] + scratch[2 * channels + c]
            dx[start + c] = (gradient[start + c] - fit) * scratch[3 * channels + c]
