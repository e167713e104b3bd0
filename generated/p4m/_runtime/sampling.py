"""Padding and strides that keep the symmetry.

A stride takes ceil(size / stride) samples centred on each axis, and averages two pixels where a
sample falls between them. The average commutes with the convolution, so each tap can take it.
"""

import operator
from collections.abc import Sequence

import torch.nn.functional as F
from torch import Tensor

from .layouts import in_layout
from .modules import whole_number
from .plan import Feature
from .windows import Sizes, Window

PADDING_MODES = ("zeros", "reflect", "replicate", "circular")

_CHANNELS_TO_VECTORISE = 8

Setting = int | Sequence[int]


def symmetric_window(
    stencil: Sizes, feature: Feature, stride: Setting, padding: Setting | str, dilation: Setting
) -> Window:
    """Read a layer's settings, and refuse those that would break its symmetry."""

    def per_axis(name: str, value: Setting, least: int) -> Sizes:
        values = value if isinstance(value, tuple | list) else [value] * len(stencil)
        if len(values) != len(stencil):
            raise ValueError(f"{name} must be one number or {len(stencil)}, got {value!r}")
        sizes = tuple(whole_number(name, item, least) for item in values)
        rows = (pair for element in feature.listed() for pair in enumerate(element))
        if any(x and sizes[i] != sizes[j] for i, row in rows for j, x in enumerate(row)):
            raise ValueError(f"the group swaps axes, so {name} must be equal on them, got {value}")
        return sizes

    dilations = per_axis("dilation", dilation, 1)
    reaches = [step * (size - 1) for step, size in zip(dilations, stencil, strict=True)]
    if padding == "same":
        padding = [reach // 2 for reach in reaches]
        if any(reach % 2 for reach in reaches):
            raise ValueError(
                f"no symmetric padding keeps the size under an even stencil {stencil}. State it: "
                f"padding={tuple(padding)} shrinks the image, and one more grows it."
            )
    elif padding == "valid":
        padding = 0
    elif isinstance(padding, str):
        raise ValueError(f"padding must be 'same', 'valid' or a number, got {padding!r}")
    strides, paddings = per_axis("stride", stride, 1), per_axis("padding", padding, 0)
    return Window(stencil, strides, paddings, dilations, box=(1,) * len(stencil))


def is_ordinary(window: Window) -> bool:
    """Tell whether every image is large enough, and no sample of it is skipped."""
    return max(window.stride) == 1 and min(window.output_size((1,) * len(window.stride))) >= 1


def on_both_sides(pixels: Sequence[int]) -> list[int]:
    """Return what `F.pad` takes to add these pixels to both ends of each axis."""
    return [side for count in reversed(pixels) for side in (count, count)]


def centred(
    x: Tensor, window: Window, mode: str, user: str, through_centre: bool = False
) -> tuple[Tensor, Window]:
    """Return the input and the window that take this input's samples centred.

    With `through_centre`, the middle pixel of an odd size is always one of them.
    """
    slacks = []
    for size, extent, stride, padding, dilation, _ in zip(x.shape[2:], *window, strict=True):
        least = max(dilation * (extent - 1) + 1 - 2 * padding, 1)
        if mode in ("reflect", "circular"):
            least = max(least, padding + (mode == "reflect"))
        if size < least:
            raise ValueError(
                f"{user} needs at least {least} pixels on an axis with its stencil, dilation and "
                f"padding, got an image of {list(x.shape[2:])}"
            )
        if mode == "circular" and size % stride:
            raise ValueError(
                f"{user} with circular padding needs sizes that are multiples of its stride "
                f"{stride}, got {list(x.shape[2:])}. Resize the input, or use another padding_mode."
            )
        # index() makes a compiled graph specialise on the remainder, and not on the size.
        last = size + 2 * padding - dilation * (extent - 1) - 1
        slacks.append(operator.index(last % (stride * (1 + through_centre))))

    paddings = window.padding
    if mode != "zeros" and any(paddings):
        x = F.pad(x, on_both_sides(paddings), mode)
        paddings = (0,) * len(paddings)

    # Split the pixels past the last sample between both ends. An odd one widens the box.
    rest, boxes = [], []
    for axis, (padding, slack) in enumerate(zip(paddings, slacks, strict=True), start=2):
        trim = slack // 2
        if trim > padding:
            x = x.narrow(axis, trim - padding, x.shape[axis] - 2 * (trim - padding))
        rest.append(max(padding - trim, 0))
        boxes.append(1 + slack % 2)
    return x, Window(window.stencil, window.stride, tuple(rest), window.dilation, tuple(boxes))


def averaged(x: Tensor, window: Window) -> tuple[Tensor, Window]:
    """Take the box's average in a pass of its own, which leaves an ordinary convolution."""
    stencil, stride, padding, dilation, box = window
    if max(box) == 1:
        return x, window
    ones = (1,) * len(box)
    if max(stencil) == 1 and max(padding) == 0:
        return box_average(x, box, padding, stride), Window(stencil, ones, padding, dilation, ones)
    inner = tuple([min(size - 1, pixels) for size, pixels in zip(box, padding, strict=True)])
    outer = tuple([pixels - used for pixels, used in zip(padding, inner, strict=True)])
    return box_average(x, box, inner), Window(stencil, stride, outer, dilation, ones)


def box_average(x: Tensor, box: Sizes, padding: Sizes, stride: Sizes | None = None) -> Tensor:
    """Average one or two pixels along each axis, counting the padding as zeros."""
    if max(box) == 1:
        return x
    if x.is_mps:  # whose channels-last pooling has a wrong gradient
        x = x.contiguous()
    # Channels first, the CPU's pooling takes several times as long as the convolution.
    if x.is_cpu and x.shape[1] >= _CHANNELS_TO_VECTORISE and stride is None:
        x = in_layout(x, channels_last=True)
    # CUDA's channels-last pooling ignores its padding in the gradient.
    if any(padding) and not (x.is_cpu and len(box) == 2):
        x, padding = F.pad(x, on_both_sides(padding)), (0,) * len(box)
    if len(box) == 2:
        return F.avg_pool2d(x, box, stride or 1, padding)
    # torch's other poolings are slower than sums, and lack half precision on the CPU.
    for axis, (size, step) in enumerate(zip(box, stride or (1,) * len(box), strict=True), start=2):
        count, before = x.shape[axis] - size + 1, [slice(None)] * axis
        first, last = (x[(*before, slice(at, at + count, step))] for at in (0, size - 1))
        x = first.lerp(last, 0.5) if size > 1 else first
    return x
