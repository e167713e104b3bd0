from functools import cache

import torch

from . import point_oracle
from .helpers import error, load_sharing_runtime

KINDS = [
    ("O3", "0e + 1o + 2e", "0e + 1o + 2e"),
    ("O3", "1e + 0o + 1o", "3o + 0e + 1e"),
    ("SO3", "0e + 1o + 1o", "2e + 0e"),
    ("O2", "0 + 0o + 1 + 3", "2 + 0o + 0"),
    ("SO2", "0 + 1 + 2", "0 + 1 + 2"),
]
CONV = KINDS[0]


def point_spec(group, source, target, **keys):
    layers = {"L": {"in": source, "out": target, **keys}}
    return {"domain": {"type": "points", "group": group}, "layers": layers}


@cache
def package(kind, **keys):
    return load_sharing_runtime(point_spec(*kind, **keys))


def make(kind, *sizes, **options):
    return package(kind).L(*sizes, **{"dtype": torch.float64} | options)


def cloud(layer, nodes=5, edges=11):
    """Return (x, edge_index, vectors, radial). The last node has no edges."""
    like, axes = layer.weight, layer.plan.space.axes
    shapes = (nodes, layer.in_type.size), (edges, axes), (edges, layer.radial_features)
    x, vectors, radial = (torch.randn(shape, dtype=torch.float64).to(like) for shape in shapes)
    return x, torch.randint(nodes - 1, (2, edges)).to(like.device), vectors, radial


def derivatives(function, operands, seed=0):
    """Return the value, the gradients, and second derivatives, along fixed random directions."""
    generator = torch.Generator().manual_seed(seed)

    def like(x):
        return torch.randn(x.shape, generator=generator, dtype=torch.float64).to(x)

    operands = [x.detach().requires_grad_() for x in operands]
    y = function(*operands)
    gradient = like(y).requires_grad_()
    plain = torch.autograd.grad(y, operands, gradient, retain_graph=True)
    first = torch.autograd.grad(y, operands, gradient, create_graph=True)
    second = torch.autograd.grad(first, [gradient, *operands], [*map(like, first)])
    return [y, *plain, *first, *second]


def oracle_errors(kind, layer, inputs):
    """Compare a layer without mixing on the nodes, to second order in all its operands."""
    x, edge_index, vectors, radial = inputs

    def ours(x, vectors, radial, weight):
        arguments = x, edge_index, vectors, radial
        return torch.func.functional_call(layer, {"weight": weight}, arguments)

    def exact(x, vectors, radial, weight):
        return point_oracle.convolve(kind, x, edge_index.cpu(), vectors, radial, weight)

    operands = x, vectors, radial, layer.weight
    found = derivatives(ours, operands)
    wanted = derivatives(exact, [operand.cpu().double() for operand in operands])
    return torch.tensor([*map(error, found, wanted)])


def symmetry_error(kind, layer, inputs):
    """Turn, and if the group can also mirror, the input and its edges."""
    (group, source, target), (x, edge_index, vectors, radial) = kind, inputs
    y, errors = layer(*inputs), []
    for mirrored in (False, True):
        g = point_oracle.random_element(group, mirrored)
        moved = point_oracle.transform(group, source, layer.in_type.fields, x, g)
        found = layer(moved, edge_index, vectors @ g.T.to(x), radial)
        errors.append(
            error(found, point_oracle.transform(group, target, layer.out_type.fields, y, g))
        )
    return torch.tensor(errors).max()
