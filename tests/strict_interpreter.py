"""Make Triton's interpreter check bounds and races, and round as a GPU does. Uses private names."""

from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import numpy as np
import torch
import triton.language as tl
from torch.utils._pytree import tree_leaves
from triton.runtime import interpreter
from triton.runtime.interpreter import GridExecutor, InterpreterBuilder, TensorHandle

NOBODY, SEVERAL = 0, -1


class Memory:
    """The elements of a launch's tensors, and which program has read or written each."""

    def __init__(self, tensors):
        self.addresses = np.unique(np.concatenate([_addresses(tensor) for tensor in tensors]))
        self.writer = np.full(len(self.addresses), NOBODY)
        self.reader = np.full(len(self.addresses), NOBODY)

    def read(self, pointers, mask, program):
        cells = self._cells(pointers, mask, "load")
        if _others(self.writer[cells], program).any():
            raise RuntimeError("race: a program loads what another stores")
        self.reader[cells] = np.where(_others(self.reader[cells], program), SEVERAL, program)

    def write(self, pointers, mask, program):
        cells = self._cells(pointers, mask, "store")
        if len(np.unique(cells)) < len(cells) or _others(self.writer[cells], program).any():
            raise RuntimeError("race: two lanes or programs store to one address")
        if _others(self.reader[cells], program).any():
            raise RuntimeError("race: a program stores what another loads")
        self.writer[cells] = program

    def _cells(self, pointers, mask, action):
        active = np.broadcast_to(mask.data, pointers.data.shape).astype(bool)
        wanted = pointers.data[active].astype(np.int64)
        cells = np.searchsorted(self.addresses, wanted).clip(max=len(self.addresses) - 1)
        if (self.addresses[cells] != wanted).any():
            raise IndexError(f"out-of-bounds {action}")
        return cells


def _others(owners, program):
    return (owners != NOBODY) & (owners != program)


def _addresses(tensor):
    at = np.array(tensor.data_ptr(), np.int64)
    for size, stride in zip(tensor.shape, tensor.stride(), strict=True):
        at = at[..., None] + np.arange(size) * stride * tensor.element_size()
    return at.ravel()


def _program(builder):
    x, y, z = builder.grid_idx
    return 1 + x + (y << 31) + (z << 47)


def _as_multiplied(handle, precision):
    """Return an operand as tensor cores see it: bfloat16 widened, TF32 truncated."""
    if handle.dtype.scalar == tl.bfloat16:
        return TensorHandle((handle.data.astype(np.uint32) << 16).view(np.float32), tl.float32)
    if handle.dtype.scalar == tl.float32 and precision.name == "TF32":
        bits = np.ascontiguousarray(handle.data).view(np.uint32) & np.uint32(0xFFFFE000)
        return TensorHandle(bits.view(np.float32), tl.float32)
    return handle


@contextmanager
def strict():
    """Yield the list of kernels that the block launches."""
    launched, memories = [], []
    load, store = InterpreterBuilder.create_masked_load, InterpreterBuilder.create_masked_store
    dot, cast = InterpreterBuilder.create_dot, InterpreterBuilder.cast_impl
    start, patch_tensor = GridExecutor._init_args_hst, interpreter._patch_lang_tensor

    def checked_start(self, args, kwargs):
        launched.append(self.fn.__name__)
        memories[:] = [Memory(list(filter(torch.is_tensor, tree_leaves((args, kwargs)))))]
        return start(self, args, kwargs)

    def checked_load(self, pointers, mask, *args, **kwargs):
        memories[0].read(pointers, mask, _program(self))
        return load(self, pointers, mask, *args, **kwargs)

    def checked_store(self, pointers, value, mask, *args, **kwargs):
        memories[0].write(pointers, mask, _program(self))
        return store(self, pointers, value, mask, *args, **kwargs)

    def faithful_dot(self, a, b, total, precision, *args):
        a, b = _as_multiplied(a, precision), _as_multiplied(b, precision)
        return dot(self, a, b, total, precision, *args)

    def rounding_cast(self, source, kind):
        if kind.scalar == tl.bfloat16 and source.dtype.scalar == tl.float32:
            bits = torch.tensor(source.data).bfloat16().view(torch.uint16).numpy()
            return TensorHandle(bits, tl.bfloat16)
        return cast(self, source, kind)

    def with_index(tensor, scope):  # Triton 3.6 cannot loop to a run-time bound on numpy 2.4
        patch_tensor(tensor, scope)
        scope.set_attr(tensor, "__index__", lambda self: self.handle.data.item())

    with ExitStack() as stack:
        for owner, name, replacement in [
            (GridExecutor, "_init_args_hst", checked_start),
            (InterpreterBuilder, "create_masked_load", checked_load),
            (InterpreterBuilder, "create_masked_store", checked_store),
            (InterpreterBuilder, "create_dot", faithful_dot),
            (InterpreterBuilder, "cast_impl", rounding_cast),
            (interpreter, "_patch_lang_tensor", with_index),
        ]:
            stack.enter_context(patch.object(owner, name, replacement))
        yield launched
