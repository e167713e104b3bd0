"""The two memory layouts that layers keep: channels first and channels last."""

import torch
from torch import Tensor

from .backends import is_transformed
from .windows import Sizes


def is_channels_last(x: Tensor) -> bool:
    """Tell whether a pixel's channels are adjacent in memory. torch has no such 1-D layout."""
    strides = x.stride()
    # Branching makes a plain bool of symbolic sizes.
    if strides[1] != 1 or len(strides) == 3:
        return False
    return True if strides[-1] == x.shape[1] or x.shape[2:].numel() == 1 else False  # noqa: SIM210


def allocate(like: Tensor, channels: int, size: Sizes, channels_last: bool) -> Tensor:
    """Return an empty tensor with the batch size, dtype and device of `like`."""
    return torch.empty(
        (like.shape[0], channels, *size),
        dtype=like.dtype,
        device=like.device,
        memory_format=_memory_format(like, channels_last),
    )


def in_layout(x: Tensor, channels_last: bool) -> Tensor:
    """Return `x` in a layout, copying only if it is in another."""
    if channels_last and is_transformed():  # vmap knows only the default memory format
        return x.movedim(1, -1).contiguous().movedim(-1, 1)
    return x.contiguous(memory_format=_memory_format(x, channels_last))


def packed(x: Tensor) -> Tensor:
    """Return `x` without gaps, in the layout that it is nearest to."""
    return in_layout(x, is_channels_last(x))


def node_strides(x: Tensor) -> tuple[int, int, int]:
    """Return a packed tensor's strides between samples, channels and nodes."""
    if is_channels_last(x):
        return x.stride(0), 1, x.shape[1]
    return x.stride(0), x.shape[2:].numel(), 1


def _memory_format(x: Tensor, channels_last: bool) -> torch.memory_format:
    if not channels_last or x.dim() < 4:
        return torch.contiguous_format
    return torch.channels_last if x.dim() == 4 else torch.channels_last_3d
