"""Turn plain arithmetic into instructions on registers, by running it once on stand-ins.

numba would type and lower each operation, which for a butterfly of 60 inputs takes ten seconds.
"""

import hashlib
import marshal
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir

from .simd import Emitter

Arithmetic = Callable[..., Sequence[Any]]
"""A function of numbers, with only +, - and *, that returns several."""


class Register:
    """A value that compiled code will hold. Floats that meet it fill every lane."""

    def __init__(self, emit: Emitter, value: ir.Value) -> None:
        self.emit, self.value = emit, value

    def _combined(self, opcode: str, left: Any, right: Any) -> "Register":
        operands = (as_value(self.emit, operand) for operand in (left, right))
        return Register(
            self.emit, getattr(self.emit.builder, opcode)(*operands, flags=["contract"])
        )

    def __add__(self, other: Any) -> "Register":
        return self._combined("fadd", self, other)

    def __sub__(self, other: Any) -> "Register":
        return self._combined("fsub", self, other)

    def __rsub__(self, other: float) -> "Register":
        return self._combined("fsub", other, self)

    def __mul__(self, other: Any) -> "Register":
        return self._combined("fmul", self, other)

    def __neg__(self) -> "Register":
        return Register(self.emit, self.emit.builder.fneg(self.value))

    __radd__, __rmul__ = __add__, __mul__


def as_value(emit: Emitter, number: Register | float) -> ir.Value:
    """Return what holds a register or a constant."""
    return number.value if isinstance(number, Register) else emit.type([float(number)] * emit.lanes)


def identity_of(function: Arithmetic) -> str:
    """Name what a function computes, for the cache of compiled code."""
    code = function.__code__
    parts = code.co_code, code.co_consts, code.co_argcount
    return hashlib.sha256(marshal.dumps(parts, 0)).hexdigest()
