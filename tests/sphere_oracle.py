"""The icosahedral grid from its coordinates alone, and the definition of a layer on it."""

from functools import cache

import numpy as np
import torch


@cache
def rings(package, level):
    """Each vertex's neighbours, anticlockwise from the one nearest to its first tangent."""
    points, frames = package.vertices(level), package.frames(level)
    distances, nearest = torch.cdist(points, points).topk(7, largest=False)
    found = []
    for vertex, (far, near) in enumerate(zip(distances, nearest, strict=True)):
        near = near[1:][far[1:] < 1.35 * far[1]]
        x, y = (points[near] @ frames[vertex].T).T
        found.append(near[((torch.atan2(y, x) + 0.5) % (2 * np.pi)).argsort()].tolist())
    return found


@cache
def symmetries(package):
    """The orthogonal matrices that permute the twelve corners, rotations first."""
    points = package.vertices(0)
    edges = [(a, b) for a, ring in enumerate(rings(package, 0)) for b in ring]

    def basis(a, b, sign=1):
        return torch.stack([points[a], points[b], sign * points[a].cross(points[b], 0)], 1)

    first = basis(*edges[0]).inverse()
    return [basis(*edge, sign) @ first for sign in (1, -1) for edge in edges]


def permutation(package, level, symmetry):
    """Where each vertex goes."""
    points = package.vertices(level)
    distances, images = torch.cdist(points @ symmetry.T, points).min(1)
    assert distances.max() < 1e-6
    return images


def action(names, mirrors, sides, turns, mirrored=False):
    """The matrix of r^turns m^mirrored on a sum of features, as the manual describes them."""
    return torch.block_diag(*(_action(name, mirrors, sides, turns, mirrored) for name in names))


def _action(name, mirrors, sides, turns, mirrored):
    sign = -1 if mirrored else 1
    if name in ("vector", "E1", "E2"):
        angle = 2 * np.pi * turns / sides * (2 if name == "E2" else 1)
        c, s = np.cos(angle), np.sin(angle)
        return torch.tensor([[c, -s * sign], [s, c * sign]])
    if name != "regular" and "(" not in name:
        value = (sign if name in ("pseudoscalar", "A2", "B2") else 1.0) * (
            (-1) ** turns * (sides == 6) if name[0] == "B" else 1
        )
        return torch.tensor([[value]], dtype=torch.float64)
    kind = "C1" if name == "regular" else name[len("quotient(") : -1]

    def cosets(sides):
        step = sides if kind[1] == "1" else 6 // int(kind[1]) if sides == 6 else 1
        subgroup = [(k, 0) for k in range(0, sides, step)]
        subgroup += [(k + ("face" in kind), 1) for k, _ in subgroup] * (kind[0] == "D")
        elements = [(k, b) for b in range(1 + mirrors) for k in range(sides)]
        found = [
            frozenset(((k + (-1) ** b * j) % sides, b ^ c) for j, c in subgroup)
            for k, b in elements
        ]
        return list(dict.fromkeys(found))

    own, matrix = cosets(sides), torch.eye(len(cosets(6)), dtype=torch.float64)
    for column, coset in enumerate(own):
        moved = frozenset(((turns + sign * k) % sides, b ^ mirrored) for k, b in coset)
        matrix[:, column] = 0
        matrix[own.index(moved), column] = 1
    return matrix


def transform(package, names, x, symmetry):
    """Move a signal [batch, channels, vertices], with zeros for what a corner lacks."""
    level = round(np.log((x.shape[2] - 2) / 10) / np.log(4))
    ring, images = rings(package, level), permutation(package, level, symmetry).tolist()
    mirrors, mirrored = has_mirrors(package), bool(symmetry.det() < 0)
    matrix = cache(lambda sides, turns: action(names, mirrors, sides, turns, mirrored))
    matrices = torch.stack(
        [matrix(len(ring[v]), ring[to].index(images[ring[v][0]])) for v, to in enumerate(images)]
    )
    fields = x.unflatten(1, (-1, matrices.shape[1]))
    moved = torch.empty_like(x)
    moved[..., images] = torch.einsum("vij,bfjv->bfiv", matrices, fields).flatten(1, 2)
    return moved


def has_mirrors(package):
    return "under D6" in package.__doc__


def _basis(constraints, rows, columns):
    """The reduced echelon basis of the K with K a = b K, by elimination in floats."""
    system = [np.kron(np.eye(rows), a.T) - np.kron(b, np.eye(columns)) for a, b in constraints]
    _, values, vectors = np.linalg.svd(np.concatenate([*system, np.zeros((1, rows * columns))]))
    basis, done = vectors[(values > 1e-9).sum() :], 0
    for column in range(rows * columns):
        if done < len(basis) and abs(basis[done:, column]).max() > 1e-9:
            best = done + abs(basis[done:, column]).argmax()
            basis[[done, best]] = basis[[best, done]]
            pivot = basis[done] / basis[done, column]
            basis -= np.outer(basis[:, column], pivot)
            basis[done], done = pivot, done + 1
    return torch.tensor(basis).view(-1, rows, columns)


def convolve(package, layer, x, weight, bias, corners):
    """Apply the definition, edge by edge."""
    level = round(np.log((x.shape[2] - 2) / 10) / np.log(4))
    ring, mirrors = rings(package, level), has_mirrors(package)
    ins, outs = (feature.name.split(" + ") for feature in (layer.plan.source, layer.plan.target))
    rho = cache(lambda is_out, *element: action(outs if is_out else ins, mirrors, *element))
    classes = [(6, 6, True), (6, 6, False), (5, 5, True), (6, 5, False), (5, 6, False)]
    kernels, used = {}, 0
    for source, target, is_own in classes[: 5 if corners == "solved" else 2]:
        if is_own or layer.plan.taps > 1:
            moves = [(0, False)] + [(1, False)] * is_own + [(0, True)] * mirrors
            pairs = [(rho(0, source, *g), rho(1, target, *g)) for g in moves]
            columns, rows = (matrix.diagonal().nonzero()[:, 0] for matrix in pairs[0])
            live = [(a[columns][:, columns].numpy(), b[rows][:, rows].numpy()) for a, b in pairs]
            part = _basis(live, len(rows), len(columns)) if len(rows) * len(columns) else None
            if part is not None:
                basis = x.new_zeros(len(part), len(pairs[0][1]), len(pairs[0][0]))
                basis[:, rows[:, None], columns] = part
                own, used = weight[..., used : used + len(part)], used + len(part)
                kernels[source, target, is_own] = torch.einsum("gfw,wij->gifj", own, basis)
    assert used == weight.shape[2]
    fields, outputs = x.unflatten(1, (weight.shape[1], -1)), []
    points = package.vertices(level)
    for q in torch.cdist(package.vertices(level + 1 - layer.stride), points).argmin(1).tolist():
        y = x.new_zeros(len(x), len(weight), len(rho(1, 6, 0, False)))
        if bias is not None and (len(ring[q]) == 6 or corners == "solved"):
            y = y + bias.view(len(weight), -1)
        for k, p in [(0, q), *enumerate(ring[q])]:
            if (key := (len(ring[p]), len(ring[q]), p == q)) in kernels:
                # Flat ends share a frame. At a corner, each end is the other's neighbour 0.
                back = 0 if p == q else ring[p].index(q) - 3 * (key[:2] == (6, 6))
                source = fields[..., p] @ rho(0, key[0], back % key[0], False)
                y = (
                    y
                    + torch.einsum("gifj,bfj->bgi", kernels[key], source)
                    @ rho(1, key[1], k, False).T
                )
        outputs.append(y.flatten(1))
    return torch.stack(outputs, 2)
