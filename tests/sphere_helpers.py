from functools import cache

import torch

from . import sphere_oracle
from .helpers import ROOT, error, load_sharing_runtime

GLOBE = ROOT / "examples" / "globe.yaml"
MIXED = {
    "C6": "vector + quotient(C2) + B + E2 + quotient(C3)",
    "D6": "B2 + quotient(D1_face) + E2 + pseudoscalar + quotient(C2) + quotient(D3)",
}


def sphere_spec(group="C6", corners="solved", **layers):
    """Take each layer as (in, out) or (in, out, size)."""
    keys = ("in", "out", "size")
    return {
        "domain": {"type": "icosahedral", "group": group, "corners": corners},
        "layers": {name: dict(zip(keys, layer, strict=False)) for name, layer in layers.items()},
    }


@cache
def sphere(group="C6", corners="solved"):
    layers = {
        "Lift": ("trivial", "regular"),
        "Conv": ("regular", "regular"),
        "Head": ("regular", "trivial", 1),
        "Wind": ("vector", "vector + trivial"),
        "Mix": ("trivial + vector", MIXED[group]),
        "Unmix": (MIXED[group], "regular + vector", 1),
    }
    return load_sharing_runtime(sphere_spec(group, corners, **layers))


def with_bias(layer):
    if layer.bias is not None:
        torch.nn.init.normal_(layer.bias)
    return layer


def noise(layer, batch, level, channels_last=False):
    x = torch.randn(batch, layer.in_type.size, 10 * 4**level + 2, dtype=torch.float64)
    return (x.mT.contiguous().mT if channels_last else x).to(layer.weight)


def oracle_errors(package, layer, x, corners="solved"):
    """Return the relative errors of the output and of each gradient."""
    operands = [x.requires_grad_(), layer.weight, *[layer.bias] * (layer.bias is not None)]
    exact = [t.detach().cpu().double().requires_grad_() for t in operands]
    invariants = layer.plan.target.invariants()
    matrix = torch.zeros(invariants.shape, dtype=torch.float64)
    matrix[invariants.rows, invariants.columns] = 1
    bias = None if layer.bias is None else exact[2] @ matrix.T
    y, expected = layer(x), sphere_oracle.convolve(package, layer, *exact[:2], bias, corners)
    gradient = torch.randn_like(y)
    found = torch.autograd.grad(y, operands, gradient)
    wanted = torch.autograd.grad(expected, exact, gradient.cpu().double())
    return torch.tensor(list(map(error, [y, *found], [expected, *wanted])))
