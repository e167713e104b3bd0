from functools import cache

import torch

from kernelgen.trials.plain_mesh import icosphere

from .helpers import load_sharing_runtime

CONV = ("SO2", "0 + 1 + 2", "0 + 1 + 2")
MIRRORED = ("O2", "0 + 0o + 1 + 3", "1 + 0o + 2 + 0 + 1")
LARGE = ("SO2", "1 + 5 + 1", "0 + 1 + 2 + 3 + 5 + 0")
UNEVEN = ("O2", "0o + 2", "0")  # with no self kernel, and slots that nothing uses


def mesh_spec(group, source, target):
    return {
        "domain": {"type": "mesh", "group": group},
        "layers": {"L": {"in": source, "out": target}},
    }


@cache
def package(kind):
    return load_sharing_runtime(mesh_spec(*kind))


def make(kind, *fields, **options):
    return package(kind).L(*fields, **{"dtype": torch.float64, "backend": "torch"} | options)


def noise(*shape):
    return torch.randn(*shape, dtype=torch.float64)


def bowl():
    """A dented icosahedron with a hole."""
    vertices, faces = icosphere(0)
    return vertices + noise(12, 3) / 20, faces[1:]


def moebius(count=9):
    turns = torch.arange(count).double().repeat_interleave(2) * 2 * torch.pi / count
    across = torch.tensor([-0.3, 0.3]).double().repeat(count)
    radii = 1 + across * (turns / 2).cos()
    vertices = torch.stack(
        [radii * turns.cos(), radii * turns.sin(), across * (turns / 2).sin()], 1
    )
    rungs = [(2 * i, 2 * i + 1) for i in range(count)]
    quads = zip(rungs, [*rungs[1:], (1, 0)], strict=True)
    return vertices, torch.tensor([f for (a, b), (c, d) in quads for f in ([a, c, b], [b, c, d])])


def _given(vertices, faces):
    return lambda: (torch.tensor(vertices).double().view(-1, 3), torch.tensor(faces).view(-1, 3))


_SQUARE = [[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]]
AWKWARD = {
    "bowl": bowl,
    "flat, along the axes": _given(_SQUARE, [[0, 1, 2], [0, 2, 3]]),
    "isolated vertex": _given([*_SQUARE, [0, 0, 0]], [[0, 1, 2], [0, 2, 3]]),
    "no faces": _given(_SQUARE, []),
    "empty": _given([], []),
    "bow tie": _given([*_SQUARE[:3], [-1, 0, 1], [-1, -1, 0]], [[0, 1, 2], [0, 3, 4]]),
    "vanishing normal": _given([*_SQUARE[:3], [0, 1, 0]], [[0, 1, 2], [1, 0, 3]]),
    "opposite normals": _given([*_SQUARE[:3], [0, 2, 0]], [[0, 1, 2], [1, 0, 3]]),
    # The two upright faces cancel at vertex 0, which leaves the normal along its edge to vertex 1.
    "edge along the normal": _given(
        [[0, 0, 0], [0, 0, 1], [1, 0, 0], [1, 0, 2], [0, 1, 0], [0, 2, 0]],
        [[0, 3, 1], [0, 1, 2], [0, 2, 4]],
    ),
}
