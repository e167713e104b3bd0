"""Padding and strides that keep the symmetry.

A stride takes ceil(size / stride) samples centred on each axis, and averages two pixels where a
sample falls between them. The average commutes with the convolution, so it is taken first, and
what remains is an ordinary strided convolution.
"""

import operator
from collections.abc import Sequence
from typing import Any

import torch.nn.functional as F
from torch import Tensor

from .plan import Feature
from .windows import Sizes, Window

PADDING_MODES = ("zeros", "reflect", "replicate", "circular")

Setting = int | Sequence[int]


def whole_number(name: str, value: Any, least: int) -> int:
    """Return `value` as an int, or refuse it."""
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be a whole number, got {value!r}")
    if value < least:
        raise ValueError(f"{name} must be at least {least}, got {value}")
    return operator.index(value)


def symmetric_window(
    stencil: Sizes, feature: Feature, stride: Setting, padding: Setting | str, dilation: Setting
) -> Window:
    """Read a layer's settings, and refuse those that would break its symmetry."""

    def per_axis(name: str, value: Setting, least: int) -> Sizes:
        values = value if isinstance(value, tuple | list) else [value] * len(stencil)
        if len(values) != len(stencil):
            raise ValueError(f"{name} must be one number or {len(stencil)}, got {value!r}")
        sizes = tuple(whole_number(name, item, least) for item in values)
        rows = (pair for element in feature.elements for pair in enumerate(element))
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
    return Window(
        stencil, per_axis("stride", stride, 1), per_axis("padding", padding, 0), dilations
    )


def centred(x: Tensor, window: Window, mode: str, user: str) -> tuple[Tensor, Sizes]:
    """Return the input and zero padding for which an ordinary convolution samples centred."""
    slacks = []
    for size, extent, stride, padding, dilation in zip(x.shape[2:], *window, strict=True):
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
        slacks.append((size + 2 * padding - dilation * (extent - 1) - 1) % stride)

    paddings = window.padding
    if mode != "zeros" and any(paddings):
        x = F.pad(x, [side for padding in reversed(paddings) for side in (padding, padding)], mode)
        paddings = (0,) * len(paddings)
    return _take_up_slack(x, paddings, slacks) if any(slacks) else (x, paddings)


def _take_up_slack(x: Tensor, paddings: Sizes, slacks: list[int]) -> tuple[Tensor, Sizes]:
    """Split the pixels past the last sample between both ends. An odd one is averaged away."""
    boxes, box_paddings, rest = [], [], []
    for axis, (padding, slack) in enumerate(zip(paddings, slacks, strict=True), start=2):
        trim, odd = int(slack // 2), int(slack % 2)
        if trim > padding:
            x = x.narrow(axis, trim - padding, x.shape[axis] - 2 * (trim - padding))
        padding = max(padding - trim, 0)
        boxes.append(1 + odd)
        box_paddings.append(min(odd, padding))
        rest.append(padding - box_paddings[-1])
    if max(boxes) > 1:
        x = F.avg_pool2d(x, boxes, stride=1, padding=box_paddings)
    return x, tuple(rest)
