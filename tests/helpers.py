import importlib
import os
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import torch

from kernelgen.pipeline import compile_spec

from . import oracle

ROOT = Path(__file__).parent.parent
P4M = ROOT / "examples" / "p4m.yaml"
TRITON_DEVICE = "cuda" if torch.cuda.is_available() else "cpu"

LIFT = "D4", "trivial", "regular", (3, 3)
CONV = "D4", "regular", "regular", (3, 3)
HEAD = "D4", "regular", "trivial", (1, 1)


def grid_spec(group, **layers):
    """Take each layer as (in, out, size)."""
    keys = ("in", "out", "size")
    return {
        "domain": {"type": "grid", "group": group},
        "layers": {name: dict(zip(keys, layer, strict=True)) for name, layer in layers.items()},
    }


def kinds(group):
    """Layers that between them use every feature, and odd, even and oblong stencils."""
    irreps = " + ".join(oracle.irrep_names(group))
    swaps_axes = any(g[0, 0] == 0 for g in oracle.elements(group))
    return [
        (group, "regular", "regular", (3, 3)),
        (group, "trivial", "regular", (5, 5) if swaps_axes else (2, 5)),
        (group, "regular", "trivial", (1, 1)),
        (group, "vector", "vector", (2, 2)),
        (group, "trivial", "vector + pseudoscalar + vector", (3, 3)),
        (group, "pseudoscalar + vector + regular", irreps, (4, 4)),
        (group, irreps, "trivial + regular", (1, 1)),
    ]


def load_sharing_runtime(spec):
    """As `kernelgen.load`, but on kernelgen's own runtime, which numba then compiles only once."""
    package = compile_spec(spec).package()
    name = f"package_{package.digest}"
    folder = Path(os.environ["KERNELGEN_CACHE"]) / f"shared-{os.getpid()}" / name
    if name not in sys.modules:
        folder.mkdir(parents=True)
        for path, text in package.files.items():
            if "/" not in path:
                (folder / path).write_text(text.replace("from ._runtime", "from kernelgen.runtime"))
        sys.path.append(str(folder.parent))
        importlib.invalidate_caches()
    return importlib.import_module(name)


@cache
def _package(group):
    layers = {f"L{i}": kind[1:] for i, kind in enumerate(kinds(group))}
    return load_sharing_runtime(grid_spec(group, **layers))


def layer_class(kind):
    if kind in (LIFT, CONV, HEAD):
        from generated import p4m

        return {LIFT: p4m.Lift, CONV: p4m.Conv, HEAD: p4m.Head}[kind]
    return getattr(_package(kind[0]), f"L{kinds(kind[0]).index(kind)}")


def make_layer(kind, in_fields, out_fields, **options):
    """Return a layer whose bias is not zero."""
    options.setdefault("padding", [size // 2 for size in kind[3]])
    layer = layer_class(kind)(in_fields, out_fields, **options)
    if layer.bias is not None:
        torch.nn.init.normal_(layer.bias)
    return layer


def image(layer, batch, size, channels_last=False):
    x = torch.randn(batch, layer.in_type.size, *size, dtype=torch.float64).to(layer.weight)
    return x.movedim(1, -1).contiguous().movedim(-1, 1) if channels_last else x


def error(found, exact):
    assert found.shape == exact.shape
    found, exact = found.detach().cpu().double(), exact.detach().cpu().double()
    return float((found - exact).norm() / (exact.norm() or 1))


def symmetry_error(kind, layer, x):
    group, source, target, _ = kind
    y = layer(x)
    errors = [
        error(layer(oracle.transform(group, source, x, g)), oracle.transform(group, target, y, g))
        for g in map(np.array, getattr(group, "generators", None) or oracle.elements(group))
    ]
    return torch.tensor(errors).max()


def oracle_errors(kind, layer, x, x_needs_gradient=True):
    """Return the relative errors of the output and of each gradient."""
    x = x.detach().requires_grad_(x_needs_gradient)
    operands = [x, layer.weight, layer.bias]
    exact = [t if t is None else t.detach().cpu().double().requires_grad_() for t in operands]
    y = layer(x)
    settings = (layer.stride, layer.padding, layer.dilation, layer.padding_mode) if kind[3] else ()
    expected = oracle.convolve(kind, *exact, *settings)
    gradient = torch.randn_like(y)
    used = [i for i, t in enumerate(operands) if t is not None and t.requires_grad]
    found = torch.autograd.grad(y, [operands[i] for i in used], gradient)
    wanted = torch.autograd.grad(expected, [exact[i] for i in used], gradient.cpu().double())
    return torch.tensor(list(map(error, [y, *found], [expected, *wanted])))


def python(*arguments, cwd=ROOT, check=True, **environment):
    """Run Python in a new process. A variable set to None is removed."""
    variables = os.environ | {"PYTHONPATH": str(ROOT)} | environment
    result = subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=cwd,
        env={name: str(value) for name, value in variables.items() if value is not None},
        capture_output=True,
        text=True,
    )
    assert not check or result.returncode == 0, result.stdout + result.stderr
    return result


def runtime_of(layer):
    """Return a function that imports a module from the runtime in this layer's own package."""
    runtime = type(layer).__base__.__module__.rpartition("runtime")[0] + "runtime"
    return lambda name: importlib.import_module(f"{runtime}.{name}")
