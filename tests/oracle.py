"""The definition of a layer, written from the docs alone. It imports nothing from kernelgen."""

from dataclasses import dataclass, field
from functools import cache, reduce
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


@dataclass(frozen=True, eq=False)
class Generated:
    """Stands for a group's name. `own` has a function from an element to a matrix, by feature."""

    generators: list
    hexagonal: bool = False
    own: dict = field(default_factory=dict)


def _key(g):
    return (np.round(g, 8) + 0.0).tobytes()


@cache
def elements(group):
    if isinstance(group, Generated):
        return _cosets([np.array(g) for g in group.generators])
    turns, mirror = GROUPS[group]
    rotations = [np.linalg.matrix_power(TURN, k * 4 // turns) for k in range(turns)]
    return rotations + ([] if mirror is None else [r @ mirror for r in rotations])


def _cosets(generators):
    found = [np.linalg.matrix_power(generators[0], 0)]
    for count in range(1, len(generators) + 1):
        subgroup, representatives = list(found), found[:1]
        for candidate in (r @ g for r in representatives for g in generators[:count]):
            if _key(candidate) not in map(_key, found):
                representatives.append(candidate)
                found += [h @ candidate for h in subgroup]
    return found


def irrep_names(group):
    turns, mirror = GROUPS[group]
    lines = product("AB"[: min(turns, 2)], [""] if mirror is None else "12")
    return [letter + digit for letter, digit in lines] + ["E"] * (turns == 4)


@cache
def _places(group):
    return {_key(g): place for place, g in enumerate(elements(group))}


def _index(group, g):
    return _places(group)[_key(g)]


def representation(group, feature, g):
    return _representation(group, feature, _index(group, g))


@cache
def _representation(group, feature, index):
    g = elements(group)[index]
    if " + " in feature:
        parts = [torch.tensor(representation(group, part, g)) for part in feature.split(" + ")]
        return torch.block_diag(*parts).numpy()
    if " * " in feature:
        return reduce(np.kron, [representation(group, part, g) for part in feature.split(" * ")])
    if feature in getattr(group, "own", ()):
        return np.array(group.own[feature](g), float)
    if feature == "regular":
        return np.eye(len(elements(group)))[:, [_index(group, g @ h) for h in elements(group)]]
    if feature in ("vector", "E"):
        return g.astype(float)
    if feature in ("trivial", "pseudoscalar"):
        return np.array([[1.0 if feature == "trivial" else round(np.linalg.det(g))]], float)
    mirrors, turns = divmod(index, GROUPS[group][0])
    return np.array([[(-1.0) ** (turns * ("B" in feature) + mirrors * ("2" in feature))]])


def transform(group, feature, x, g):
    """Act on an image with torch's own rot90 and flip, or by moving each pixel."""
    if x.dim() == 2:
        moved = x
    elif isinstance(group, Generated):
        moved = _moved(x, g)
    else:
        mirrored = np.linalg.det(g) < 0
        rotation = g @ LEFT_RIGHT if mirrored else g
        moved = torch.rot90(x.flip(-1) if mirrored else x, _index("C4", rotation), (-2, -1))
    rho = torch.tensor(representation(group, feature, g)).to(x)
    return torch.einsum("ij,bfj...->bfi...", rho, moved.unflatten(1, (-1, len(rho)))).flatten(1, 2)


def _moved(x, g):
    size = np.array([x.shape[2:][abs(row).argmax()] for row in g])
    places = (np.array(_offsets(x.shape[2:])) @ g.T + (size - 1) / 2).round().astype(int) % size
    order = np.ravel_multi_index(places.T, size).argsort()
    return x.flatten(2)[..., order].unflatten(2, size.tolist())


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


def _taps(group, stencil):
    is_hexagonal = getattr(group, "hexagonal", False)
    return [at for at in _offsets(stencil) if not is_hexagonal or abs(sum(at)) <= stencil[0] // 2]


def _image(g, offset):
    return tuple(g @ offset) if offset else ()


def dimension(group, source, target, stencil):
    """Count the equivariant kernels by the character formula."""
    counts = [
        sum(_image(g, offset) == offset for offset in _taps(group, stencil))
        * np.trace(representation(group, source, g))
        * np.trace(representation(group, target, g))
        for g in elements(group)
    ]
    return round(np.mean(counts))


@cache
def basis(group, source, target, stencil):
    """Return [weight, out, in, *stencil], by averaging over each stabiliser."""
    offsets, kernels, seen = _offsets(stencil), [], set()
    actions = [
        (g, representation(group, target, g), np.linalg.inv(representation(group, source, g)))
        for g in elements(group)
    ]
    shape = len(actions[0][1]), len(actions[0][2])

    def precedence(at):
        skew = at[0] * at[1] if getattr(group, "hexagonal", False) else 0
        return sum(x * x for x in at) + skew, [-x for x in at]

    for offset in sorted(_taps(group, stencil), key=precedence):
        if offset not in seen:
            seen |= {_image(g, offset) for g, *_ in actions}
            mean = sum(np.kron(a.T, b) for g, a, b in actions if _image(g, offset) == offset)
            for kernel in _echelon(mean):
                taps = np.zeros((*shape, len(offsets)))
                for g, a, b in actions:
                    taps[..., offsets.index(_image(g, offset))] = a @ kernel.reshape(shape) @ b
                kernels.append(taps)
    return torch.tensor(np.array(kernels)).reshape(-1, *shape, *stencil)


def hexagon(x):
    return x * torch.tensor([abs(sum(at)) <= x.shape[2] // 2 for at in _offsets(x.shape[2:])]).view(
        x.shape[2:]
    )


def dense_filter(kind, weight):
    """Return [out channels, in channels, *stencil]. `kind` is `basis`'s arguments."""
    return torch.einsum("oit,tab...->oaib...", weight, basis(*kind)).flatten(2, 3).flatten(0, 1)


def with_bias(kind, y, bias):
    if bias is None:
        return y
    invariants = basis(kind[0], "trivial", kind[2], (1,) * len(kind[3])).flatten(1)
    return y + (bias @ invariants).view(-1, *[1] * len(kind[3]))


def convolve(kind, x, weight, bias, stride=(), padding=(), dilation=(), mode="zeros"):
    """Apply a layer by its definition."""
    is_hexagonal = getattr(kind[0], "hexagonal", False)
    mask = hexagon if is_hexagonal and mode != "circular" else torch.clone
    y = correlate(
        mask(x), dense_filter(kind, weight), stride, padding, dilation, mode, is_hexagonal
    )
    return mask(with_bias(kind, y, bias))


def correlate(x, dense, stride, padding, dilation, mode, through_centre):
    """Pad, sum the messages edge by edge, then sample centred."""
    stencil = dense.shape[2:]
    if stencil:
        sides = [pixels for pixels in reversed(padding) for _ in range(2)]
        x = F.pad(x, sides, "constant" if mode == "zeros" else mode)
    y = 0
    for tap in product(*map(range, stencil)):
        axes = zip(tap, dilation, stencil, x.shape[2:], strict=True)
        sources = x[:, :, *(slice(i * d, n - (k - 1 - i) * d) for i, d, k, n in axes)]
        y = y + torch.einsum("oi,bi...->bo...", dense[:, :, *tap], sources)
    for axis, step in enumerate(stride, start=2):
        size = y.shape[axis]
        count = size // 2 // step * 2 + 1 if through_centre else -(-size // step)
        places = (size - 1) / 2 + step * (torch.arange(count) - (count - 1) / 2)
        y = sum(y.index_select(axis, at.long()) for at in (places.floor(), places.ceil())) / 2
    return y
