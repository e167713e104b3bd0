"""Run compiled workers on torch's own threads.

torch's OpenMP threads spin for a while after each operation. A second pool, such as numba's,
competes with them for the cores, and the layers then take over twice as long.
"""

import ctypes
from array import array
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import torch
from numba import types

from .jit import compiled
from .simd import Pointer, address_of, call, next_number, records

_Task = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


def _take_turns(team: Pointer) -> None:
    """Run workers until none is left, since OpenMP may grant fewer threads than were asked for."""
    _, function, job, setup, scratch, pitch, workers = records(address_of(team), 7)[0]
    worker = next_number(team)
    while worker < workers:
        call(function, (job, setup, scratch + worker * pitch, worker))
        worker = next_number(team)


@cache
def _task() -> Any:
    return _Task(compiled(_take_turns, types.CPointer(types.int64)))


@cache
def _parallel_region() -> Any:
    """Return the entry to the OpenMP that torch has loaded. Its Windows builds have none."""
    region = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)
    if region is not None:
        region.argtypes = _Task, ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint
        region.restype = None
    return region


def run_workers(function: int, job: int, setup: int, scratch: int, pitch: int, count: int) -> None:
    """Run a compiled worker `count` times, each with its own `pitch` bytes of scratch."""
    team = array("q", (0, function, job, setup, scratch, pitch, count))
    address = team.buffer_info()[0]
    if count == 1:
        _task()(address)
    elif region := _parallel_region():
        # A smaller team than torch's would make OpenMP end threads and start them again.
        region(_task(), address, torch.get_num_threads(), 0)
    else:
        with ThreadPoolExecutor(count) as pool:
            list(pool.map(_task(), [address] * count))
