"""Compile all that a layer launches for a GPU that need not be present, and print what came out.

A stand-in driver answers Triton's questions, so its own JIT specialises and compiles as usual.
Run with TRITON_INTERPRET unset:

    python -m tests.offline_compiler TARGET '[[kind, fields, dtype, channels_last], ...]'
"""

import json
import re
import subprocess
import sys
import tempfile
from types import SimpleNamespace

import torch
import triton
from torch.utils._pytree import tree_map_only
from triton.backends.compiler import GPUTarget
from triton.runtime import driver

from generated import globe

from .helpers import image, load_sharing_runtime, make_layer, runtime_of

TARGETS = {  # with the shared memory that a block may use
    "sm_80": (GPUTarget("cuda", 80, 32), 166912),
    "sm_90": (GPUTarget("cuda", 90, 32), 232448),
    "gfx942": (GPUTarget("hip", "gfx942", 64), 65536),
}


class RecordingDriver:
    def __init__(self, name):
        self.name, self.launches, self.calls = name, [], []
        self.target, shared = TARGETS[name]
        self.utils = SimpleNamespace(
            get_device_properties=lambda device: {"max_shared_mem": shared},
            # The launcher is later handed the "function", so make that the binary.
            load_binary=lambda name, binary, shared, device: (name, binary, 0, 0, 1024),
            unload_module=lambda module: None,
        )

    def get_current_device(self):
        return self.name

    def get_current_stream(self, device):
        return 0

    def get_current_target(self):
        return self.target

    def launcher_cls(self, source, metadata):
        def launch(x, y, z, stream, binary, *arguments):
            self.launches.append((source, metadata, binary))
            values = arguments[-len(source.fn.arg_names) :]
            self.calls.append((x, y, z, binary, tree_map_only(torch.Tensor, torch.numel, values)))

        return launch


def _nvidia(binary):
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(binary)
        file.flush()
        tools = triton.knobs.nvidia
        usage = subprocess.check_output([tools.cuobjdump.path, "-res-usage", file.name], text=True)
        code = subprocess.check_output(
            [tools.nvdisasm.path, "-c", file.name], text=True, stderr=subprocess.DEVNULL
        )
    figures = {name: int(value) for name, value in re.findall(r"(\w+):(\d+)", usage)}
    return figures["REG"], figures["STACK"] + figures["LOCAL"], code


def _amd(metadata):
    cache = triton.runtime.cache.get_cache_manager(metadata.hash)
    with open(cache.get_file(f"{metadata.name}.amdgcn")) as file:
        code = file.read()
    figures = {name: int(value) for name, value in re.findall(r"\.(\w+):\s+(\d+)", code)}
    return figures["vgpr_count"], figures["private_segment_fixed_size"], code


def describe(source, metadata, binary):
    registers, spilled, code = (
        _amd(metadata) if metadata.target.backend == "hip" else _nvidia(binary)
    )
    return {
        "kernel": metadata.name,
        "registers": registers,
        "spilled": spilled,
        "shared": metadata.shared,
        "multiplies": "tl.dot(" in source.fn.src,
        "matrix_instructions": sorted(set(re.findall(r"\b(HGMMA|HMMA|v_mfma)", code))),
        "atomics": bool(re.search(r"\b(ATOMG|REDG?)\.|_atomic_", code)),
    }


def _layer_and_input(kind, fields, channels_last):
    """A kind is a square grid's, "C6" for the globe's, or a spec with the one layer `L0`."""
    if isinstance(kind, dict):
        layer = load_sharing_runtime(kind).L0(*fields)
        size = (9,) * len(layer.plan.stencil)
        window = layer._window if size else runtime_of(layer)("linear").point_window()
        return layer, window, image(layer, 32, size or (1, 1), channels_last)
    if kind[0] == "C6":
        layer = globe.Conv(*fields)
        window = runtime_of(layer)("icosahedral.charts").ChartWindow((7,), (1,))
        return layer, window, image(layer, 2, (1, 162), channels_last)
    layer = make_layer((*kind[:3], tuple(kind[3])), *fields)
    size = (15, 13) if fields[0] % 16 else (16, 16)
    return layer, layer._window, image(layer, 2, size, channels_last)


def compile_layer(recorder, kind, fields, dtype, channels_last):
    torch.backends.cudnn.conv.fp32_precision = "tf32" if dtype == "tf32" else "ieee"
    layer, window, x = _layer_and_input(kind, fields, channels_last)
    x = x.to(getattr(torch, dtype.replace("tf32", "float32")))
    plan, weight, bias = layer.plan, layer.weight.detach(), layer.dense_bias()
    if restricted := layer._restricted("triton"):
        plan, (x, weight, bias) = restricted.plan, restricted.operands(x, weight, bias)
    conv = runtime_of(layer)("contraction").Convolution(plan, window, channels_last)
    # Between equal features, the forward program's gradient repeats the adjoint's code.
    are_equal = layer.plan.source.name == layer.plan.target.name
    all_needs = [(True, True, True)] + [(False, True, False)] * (not are_equal)
    for number, backend in enumerate(layer.operators.backend("triton").candidates(x)):
        passes = []
        for _ in range(2):
            recorder.calls = []
            y = backend.forward(conv, x, weight, bias)
            for needs in all_needs:
                backend.backward(conv, y, x, weight, needs)
            passes.append(recorder.calls)
        assert passes[0] == passes[1], "a repeated launch differs from Triton's own"
        for launch in {launch[1].hash: launch for launch in recorder.launches}.values():
            yield describe(*launch) | {"tiling": number}
        recorder.launches.clear()


if __name__ == "__main__":
    recorder = RecordingDriver(sys.argv[1])
    driver.set_active(recorder)
    for case in json.loads(sys.argv[2]):
        for kernel in compile_layer(recorder, *case):
            print(json.dumps(kernel | {"case": case}), flush=True)
