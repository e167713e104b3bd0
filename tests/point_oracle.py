"""Layers of points by their definition, from e3nn's Wigner matrices. It uses nothing of ours."""

from functools import cache
from itertools import product

import numpy as np
import torch
from e3nn import o3

from .oracle import _echelon


def irreps(feature):
    """Return (degree, parity) for each summand."""
    words = feature.split(" + ")
    degrees = [int(word.rstrip("eo")) for word in words]
    signs = {"e": 1, "o": -1}
    return [(n, signs.get(word[-1], (-1) ** n)) for n, word in zip(degrees, words, strict=True)]


@cache
def _samples(degree):
    points = torch.randn(40 * degree + 1, 3, generator=torch.Generator().manual_seed(0)).double()
    return points, o3.spherical_harmonics(degree, points, True).pinverse()


def matrix(irrep, g):
    """Return D(g). In space it is fitted to e3nn's harmonics, which keeps it differentiable."""
    degree, parity = irrep
    sign = torch.linalg.det(g.detach()).sign() ** (parity != (-1) ** degree)
    if not degree:
        return sign.view(1, 1)
    if len(g) == 2:
        mirror = torch.stack([sign, torch.linalg.det(g.detach()).sign()]).diag()
        return torch.linalg.matrix_power(g @ mirror, degree) @ mirror
    points, inverse = _samples(degree)
    return sign * (inverse @ o3.spherical_harmonics(degree, points @ g.T, True)).T


def whole(feature, g):
    return torch.block_diag(*(matrix(irrep, g) for irrep in irreps(feature)))


def random_element(group, mirrored=None):
    axes = int(group[-1])
    g = torch.linalg.matrix_exp((lambda a: a - a.T)(2 * torch.randn(axes, axes).double()))
    if group[0] == "O" and mirrored is not False:
        g = g @ torch.tensor([-1.0] + [1] * (axes - 1)).double().diag()
    return g


def _stabiliser(group):
    """Enough of an edge's symmetries that the mean over them is the mean over all."""
    if group[-1] == "2":
        turns = [torch.eye(2).double()]
    else:
        angles = torch.arange(19).double() * 2 * torch.pi / 19
        turns = list(o3.matrix_y(angles))
    mirror = torch.tensor([1.0] * (int(group[-1]) - 1) + [-1]).double().diag()
    return turns + [g @ mirror for g in turns if group[0] == "O"]


@cache
def basis(group, source, target):
    """Return [weight, out, in] for an edge along axis 1 in space, or along axis 0 in the plane."""
    mean = sum(torch.kron(whole(target, g), whole(source, g)) for g in _stabiliser(group))
    height = len(whole(target, torch.eye(int(group[-1])).double()))
    return torch.tensor(np.array(_echelon(mean.numpy()))).unflatten(1, (height, -1))


def _frame(vector):
    """Any rotation that takes the edge's axis to its direction."""
    along = vector / vector.norm()
    if len(vector) == 2:
        return torch.stack([along, torch.stack([-along[1], along[0]])], 1)
    side = torch.linalg.cross(along, along.new_tensor([0.3, -0.5, 0.8]))
    side = side / side.norm()
    return torch.stack([side, along, torch.linalg.cross(side, along)], 1)


def sizes(group, feature):
    return [2 * n + 1 if group[-1] == "3" else 1 + bool(n) for n, _ in irreps(feature)]


def stacked(group, feature, x):
    """From e3nn's layout with equal widths to [nodes, fields, components]."""
    each = sizes(group, feature)
    fields = x.shape[1] // sum(each)
    parts = x.split([fields * size for size in each], 1)
    return torch.cat([part.unflatten(1, (fields, -1)) for part in parts], 2)


def transform(group, feature, widths, x, g):
    pairs = zip(irreps(feature), widths, strict=True)
    blocks = [matrix(irrep, g) for irrep, width in pairs for _ in range(width)]
    return x @ torch.block_diag(*blocks).T.to(x)


def convolve(kind, x, edge_index, vectors, radial, weight):
    """Sum dense kernels edge by edge. `kind` is (group, source, target)."""
    group, source, target = kind
    rows = stacked(group, source, x)
    y = x.new_zeros(len(x), weight.shape[-1], sum(sizes(group, target)))
    for (start, end), vector, features in zip(edge_index.T, vectors, radial, strict=True):
        g = _frame(vector)
        kernels = whole(target, g) @ basis(*kind) @ whole(source, g).T
        how = "r,wrc,wab,cb->ca" if weight.dim() == 3 else "r,wrio,wab,ib->oa"
        y = y.index_add(
            0, end[None], torch.einsum(how, features, weight, kernels, rows[start])[None]
        )
    return torch.cat([part.flatten(1) for part in y.split(sizes(group, target), 2)], 1)


def dimension(group, source, target):
    """Count by the closed forms for one pair of irreps."""
    total = 0
    for (a, p), (b, q) in product(irreps(source), irreps(target)):
        is_even = p * q == (-1) ** (a + b)
        if group[-1] == "3":
            total += min(a, b) + is_even if group == "O3" else 2 * min(a, b) + 1
        elif group == "SO2":
            total += (1 + bool(a)) * (1 + bool(b))
        else:
            total += 1 + bool(a and b) if a or b else is_even
    return total
