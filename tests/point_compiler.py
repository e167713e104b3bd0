"""Compile the kernels of points for a GPU that need not be present. See `offline_compiler`.

python -m tests.point_compiler TARGET '[[kind, fields, radial features, precision, holes], ...]'

One number of fields is for weights on each field alone, and two for weights that mix them.
"""

import json
import sys

import torch
from triton.runtime import driver

from .offline_compiler import RecordingDriver, describe
from .point_helpers import package
from .point_work import random_work


def compile_layer(recorder, kind, fields, features, precision, holes):
    torch.set_float32_matmul_precision(precision)
    layer = package(tuple(kind)).L
    for hole in holes:
        passes = []
        for _ in range(2):
            recorder.calls = []
            work = random_work(layer.plan, layer.plan.kernel, fields, features, [hole])
            layer.backends["triton"](work)
            passes.append(recorder.calls)
        assert passes[0] == passes[1], "a repeated launch differs from Triton's own"
        for launch in {launch[1].hash: launch for launch in recorder.launches}.values():
            yield describe(*launch)
        recorder.launches.clear()


if __name__ == "__main__":
    recorder = RecordingDriver(sys.argv[1])
    driver.set_active(recorder)
    for case in json.loads(sys.argv[2]):
        for kernel in compile_layer(recorder, *case):
            print(json.dumps(kernel | {"case": case}), flush=True)
