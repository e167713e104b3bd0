"""Tables of frames, from directions. Everything here is smooth where it is used."""

from functools import lru_cache

import torch
from torch import Tensor

from .plan import Space, table_width


def frames_along(space: Space, directions: Tensor) -> Tensor:
    """Return the frames in which each unit vector lies along axis 1 in space, or 0 in the plane."""
    if space.axes == 2:
        return plane_frames(space.degree, directions[:, 0], -directions[:, 1])
    polynomials, half_turn = _constants(space, directions.dtype, directions.device)
    x, y, z = directions.T
    # The shortest turn to the axis is undefined opposite it, so those first take a half turn.
    is_opposite = y < 0
    signs = 1 - 2 * is_opposite.to(y.dtype)
    first = 1 + signs * y
    w, a, b = torch.stack([first, -signs * z, x]) * (2 * first).rsqrt()
    monomials = torch.ones_like(w)[None]
    for degree in range(1, 2 * space.degree + 1):
        monomials = torch.cat([monomials * w, monomials[-degree:] * a, monomials[-1:] * b])
    return (monomials.T @ polynomials) * torch.where(is_opposite[:, None], half_turn, 1)


def plane_frames(degree: int, cos: Tensor, sin: Tensor, mirrored: Tensor | None = None) -> Tensor:
    """Return the frames that turn by an angle, after they flip axis 1 where `mirrored`."""
    sign = torch.ones_like(cos) if mirrored is None else 1 - 2 * mirrored.to(cos.dtype)
    columns, c, s = [torch.ones_like(cos), sign], cos, sin
    for each in range(degree):
        if each:
            c, s = c * cos - s * sin, s * cos + c * sin
        columns += [c, -s * sign, s, c * sign]
    return torch.stack(columns, 1)


def identity_frames(space: Space, count: int, like: Tensor) -> Tensor:
    """Return frames that turn nothing."""
    degrees = range(space.degree + 1)
    sizes = [1, 1, *[2] * space.degree] if space.axes == 2 else [2 * each + 1 for each in degrees]
    row = like.new_tensor([i == j for size in sizes for i in range(size) for j in range(size)])
    return row.expand(count, table_width(space.axes, space.degree))


@lru_cache(maxsize=32)
def _constants(space: Space, dtype: torch.dtype, device: torch.device) -> tuple[Tensor, Tensor]:
    assert space.polynomials is not None
    shape, rows, columns, values = space.polynomials
    with torch.inference_mode(False):
        matrix = torch.zeros(shape, dtype=torch.float64, device="cpu")
        matrix[list(rows), list(columns)] = matrix.new_tensor(values)
        return matrix.to(device, dtype), matrix.new_tensor(space.half_turn).to(device, dtype)
