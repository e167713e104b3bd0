"""Transposed convolution: the adjoint of padding, convolving and sampling centred."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from .expansion import Expansion, pair_expansion
from .modules import whole_number
from .plan import LayerPlan, Sparse
from .sampling import box_average, on_both_sides
from .windows import Sizes, Window

_CONVOLUTIONS = F.conv_transpose1d, F.conv_transpose2d, F.conv_transpose3d


class TransposedFilter(NamedTuple):
    """Expands weights as torch's transposed convolutions take them: [in, out / groups, ...]."""

    expand: Expansion
    groups: int
    shape: tuple[int, ...]

    @staticmethod
    def of(plan: LayerPlan, weight: Tensor, groups: int) -> "TransposedFilter":
        """Swap the basis's rows and columns, and reverse its taps."""
        (height, width), taps = plan.widths, plan.taps
        rows, columns, places = np.unravel_index(plan.basis.rows, (height, width, taps))
        entries = ((columns * height + rows) * taps + taps - 1 - places).tolist()
        basis = Sparse.of(zip(entries, *plan.basis[2:], strict=True), plan.basis.shape)
        like = swapped(weight, groups)
        expand = pair_expansion(basis, (width, height, taps), like, False)
        return TransposedFilter(expand, groups, (-1, like.shape[1] * height, *plan.stencil))

    def __call__(self, weight: Tensor) -> Tensor:
        """Return the filter of a layer's weight."""
        return self.expand.of_pairs(swapped(weight, self.groups)).view(self.shape)


def swapped(weight: Tensor, groups: int) -> Tensor:
    """Turn [out, in / groups, ...] into [in, out / groups, ...], or back."""
    if groups == 1:
        return weight.transpose(0, 1)
    return torch.unflatten(weight, 0, (groups, -1)).transpose(1, 2).flatten(0, 1)


def read_size(given: int | Sequence[int], axes: int, name: str = "output_size") -> Sizes:
    """Read an `output_size`. As in torch, it may be the whole shape."""
    sizes = tuple(given) if isinstance(given, Sequence) else (given,) * axes
    if len(sizes) not in (axes, axes + 1, axes + 2):
        raise ValueError(f"{name} must have {axes} numbers, got {given!r}")
    return tuple([whole_number(name, size, 1) for size in sizes[-axes:]])


def spare_pixels(
    size: Sizes, window: Window, wanted: Sizes | None, through_centre: bool, user: str
) -> Sizes:
    """Return, for each axis, how many pixels at stride 1 lie before and after the samples.

    By default a stride multiplies the size, or adds the fewest if it has to keep the centre.
    """
    spare = []
    for axis, (samples, extent, stride, padding, dilation, _) in enumerate(
        zip(size, *window, strict=True)
    ):
        least = (samples - 1) * stride + 1 + dilation * (extent - 1) - 2 * padding
        most = (stride - 1) * (1 + through_centre)
        spare.append((0 if through_centre else most) if wanted is None else wanted[axis] - least)
        if not 0 <= spare[-1] <= most or least + spare[-1] < 1 or samples < 1:
            asked = "has no output" if wanted is None else f"cannot give {list(wanted)}"
            raise ValueError(
                f"{user} {asked} from an image of {list(size)}: on axis {axis}, its stride, "
                f"stencil and padding allow {least} to {least + most} pixels."
            )
    return tuple(spare)


def spare_round_a_circle(size: Sizes, stride: Sizes, wanted: Sizes | None, user: str) -> Sizes:
    """The same, where samples are evenly spaced only if the stride multiplies the size."""
    whole = tuple([samples * step for samples, step in zip(size, stride, strict=True)])
    if wanted is not None and wanted != whole:
        raise ValueError(
            f"{user} with circular padding multiplies the size by its stride, so output_size can "
            f"only be {list(whole)}, got {list(wanted)}."
        )
    return tuple([step - 1 for step in stride])


def spread(x: Tensor, stride: Sizes, spare: Sizes) -> Tensor:
    """Put each sample back among zeros, or half of it on each of two pixels that it averaged."""
    if max(stride) == 1:
        return x
    box = [1 + pixels % 2 for pixels in spare]
    sizes = [(n - 1) * s + 1 + more for n, s, more in zip(x.shape[2:], stride, spare, strict=True)]
    cells = x.new_zeros(*x.shape[:2], *[n + b - 1 for n, b in zip(sizes, box, strict=True)])
    places = [
        slice(pixels // 2 + b - 1, n - pixels // 2, s)
        for n, s, pixels, b in zip(sizes, stride, spare, box, strict=True)
    ]
    cells[(slice(None), slice(None), *places)] = x
    return box_average(cells, tuple(box), (0,) * len(box))


def at_stride_one(window: Window) -> tuple[Window, list[int]]:
    """Return the convolution that follows `spread`, and the pixels to crop from its result."""
    paddings = [d * (k - 1) - p for k, _, p, d, _ in zip(*window, strict=True)]
    inner = window._replace(stride=window.box, padding=tuple([max(p, 0) for p in paddings]))
    return inner, [min(p, 0) for p in paddings]


def dense_transposed(
    x: Tensor, filters: Tensor, bias: Tensor | None, window: Window, spare: Sizes, groups: int
) -> Tensor:
    """Run torch's own transposed convolution, which skips the zeros between the samples."""
    box = tuple([1 + pixels % 2 for pixels in spare])
    # What the result lacks on each side if nothing is cropped, and the average shrinks it.
    lacks = [
        (pixels + 1) // 2 - padding for pixels, padding in zip(spare, window.padding, strict=True)
    ]
    crops = [max(-pixels, 0) for pixels in lacks]
    is_bare = max(lacks) > 0
    convolve = _CONVOLUTIONS[len(box) - 1]
    y = convolve(
        x, filters, None if is_bare else bias, window.stride, crops, 0, groups, window.dilation
    )
    if is_bare:
        y = F.pad(y, on_both_sides([max(pixels, 0) for pixels in lacks]))
    y = box_average(y, box, (0,) * len(box))
    return y + bias.to(y.dtype).view(-1, *[1] * len(box)) if is_bare and bias is not None else y
