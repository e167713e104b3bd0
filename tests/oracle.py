"""The definition of a layer, written from the docs alone. It imports nothing from kernelgen."""

from functools import cache
from itertools import product

import numpy as np
import torch
import torch.nn.functional as F

TURN = np.array([[0, -1], [1, 0]])
LEFT_RIGHT, DIAGONAL = np.array([[1, 0], [0, -1]]), np.array([[0, 1], [1, 0]])
GROUPS = {  # the number of rotations, and the mirror
    "C1": (1, None),
    "C2": (2, None),
    "C4": (4, None),
    "D1": (1, LEFT_RIGHT),
    "D1_updown": (1, -LEFT_RIGHT),
    "D1_diagonal": (1, DIAGONAL),
    "D1_antidiagonal": (1, -DIAGONAL),
    "D2": (2, LEFT_RIGHT),
    "D2_diagonal": (2, DIAGONAL),
    "D4": (4, LEFT_RIGHT),
}


def elements(group):
    turns, mirror = GROUPS[group]
    rotations = [np.linalg.matrix_power(TURN, k * 4 // turns) for k in range(turns)]
    return rotations + ([] if mirror is None else [r @ mirror for r in rotations])


def irrep_names(group):
    turns, mirror = GROUPS[group]
    lines = product("AB"[: min(turns, 2)], [""] if mirror is None else "12")
    return [letter + digit for letter, digit in lines] + ["E"] * (turns == 4)


def _index(group, g):
    return [h.tolist() for h in elements(group)].index(g.tolist())


def representation(group, feature, g):
    if " + " in feature:
        parts = [torch.tensor(representation(group, part, g)) for part in feature.split(" + ")]
        return torch.block_diag(*parts).numpy()
    if feature == "regular":
        return np.eye(len(elements(group)))[:, [_index(group, g @ h) for h in elements(group)]]
    if feature in ("vector", "E"):
        return g.astype(float)
    mirrors, turns = divmod(_index(group, g), GROUPS[group][0])
    name = {"trivial": "A1", "pseudoscalar": "A2"}.get(feature, feature)
    return np.array([[(-1.0) ** (turns * ("B" in name) + mirrors * ("2" in name))]])


def transform(group, feature, x, g):
    """Act on an image with torch's own rot90 and flip."""
    mirrored = np.linalg.det(g) < 0
    rotation = g @ LEFT_RIGHT if mirrored else g
    moved = torch.rot90(x.flip(-1) if mirrored else x, _index("C4", rotation), (-2, -1))
    rho = torch.tensor(representation(group, feature, g)).to(x)
    return torch.einsum("ij,bfjhw->bfihw", rho, moved.unflatten(1, (-1, len(rho)))).flatten(1, 2)


def _echelon(rows):
    basis = []
    for column in range(rows.shape[1]):
        pivot = rows[np.abs(rows[:, column]).argmax()]
        if abs(pivot[column]) > 1e-9:
            pivot = pivot / pivot[column]
            rows = rows - np.outer(rows[:, column], pivot)
            basis = [row - row[column] * pivot for row in basis] + [pivot]
    return basis


def _offsets(stencil):
    return list(product(*(np.arange(size) - (size - 1) / 2 for size in stencil)))


def dimension(group, source, target, stencil):
    """Count the equivariant kernels by the character formula."""
    counts = [
        sum((g @ offset == offset).all() for offset in _offsets(stencil))
        * np.trace(representation(group, source, g))
        * np.trace(representation(group, target, g))
        for g in elements(group)
    ]
    return round(np.mean(counts))


@cache
def basis(group, source, target, stencil):
    """Return [weight, out, in, height, width], by averaging over each stabiliser."""
    offsets, kernels, seen = _offsets(stencil), [], set()
    actions = [
        (g, np.kron(representation(group, target, g), representation(group, source, g)))
        for g in elements(group)
    ]
    for offset in sorted(offsets, key=lambda o: (o[0] ** 2 + o[1] ** 2, -o[0], -o[1])):
        if offset not in seen:
            seen |= {tuple(g @ offset) for g, _ in actions}
            for kernel in _echelon(sum(a.T for g, a in actions if (g @ offset == offset).all())):
                taps = np.zeros((len(kernel), len(offsets)))
                for g, action in actions:
                    taps[:, offsets.index(tuple(g @ offset))] = action @ kernel
                kernels.append(taps)
    height = len(representation(group, target, elements(group)[0]))
    return torch.tensor(np.array(kernels)).unflatten(1, (height, -1)).unflatten(-1, stencil)


def convolve(kind, x, weight, bias, stride=(1, 1), padding=(0, 0), dilation=(1, 1), mode="zeros"):
    """Pad, sum the messages edge by edge, then sample centred. `kind` is `basis`'s arguments."""
    kernels = torch.einsum("oit,tabhw->hwoaib", weight, basis(*kind)).flatten(4).flatten(2, 3)
    sides = [padding[1], padding[1], padding[0], padding[0]]
    x = F.pad(x, sides, "constant" if mode == "zeros" else mode)
    height, width = (
        n - d * (k - 1) for n, d, k in zip(x.shape[2:], dilation, kind[3], strict=True)
    )
    y = sum(
        torch.einsum(
            "oi,bihw->bohw",
            kernels[i, j],
            x.narrow(2, i * dilation[0], height).narrow(3, j * dilation[1], width),
        )
        for i, j in product(*map(range, kind[3]))
    )
    if bias is not None:
        y = y + (bias @ basis(kind[0], "trivial", kind[2], (1, 1)).flatten(1)).view(-1, 1, 1)
    for axis, step in enumerate(stride, start=2):
        count = -(-y.shape[axis] // step)
        places = (y.shape[axis] - 1) / 2 + step * (torch.arange(count) - (count - 1) / 2)
        y = sum(y.index_select(axis, at.long()) for at in (places.floor(), places.ceil())) / 2
    return y
