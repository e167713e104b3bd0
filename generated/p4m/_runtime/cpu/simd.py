"""Pointers and vector registers for numba, whose own vectoriser cannot hold a tile in registers.

Nothing here checks bounds. Offsets count scalars.
"""

import operator
from collections.abc import Callable
from itertools import zip_longest
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from .machine import VECTOR_BYTES

Pointer = Any
"""A numba pointer. To scalars it moves whole registers; to a `Vector`, that many lanes."""

INDEX = ir.IntType(64)
LANE = ir.IntType(32)


class Vector(types.Type):
    """Floats side by side in a register."""

    def __init__(self, scalar: Any, lanes: int) -> None:
        self.scalar, self.lanes = scalar, lanes
        super().__init__(name=f"Vector({scalar} x {lanes})")

    @property
    def llvm(self) -> ir.VectorType:
        """The type in LLVM."""
        element = ir.FloatType() if self.scalar.bitwidth == 32 else ir.DoubleType()
        return ir.VectorType(element, self.lanes)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, vector.llvm)


def vector_of(pointer: Any) -> Vector:
    """Return the register type that a pointer type loads."""
    if isinstance(pointer.dtype, Vector):
        return pointer.dtype
    return Vector(pointer.dtype, 8 * VECTOR_BYTES // pointer.dtype.bitwidth)


class Emitter:
    """Writes the LLVM instructions for one type of register."""

    def __init__(self, builder: ir.IRBuilder, vector: Vector) -> None:
        self.builder, self.type, self.lanes = builder, vector.llvm, vector.lanes
        self.zero = ir.Constant(self.type, None)
        self._suffix = f"v{vector.lanes}f{vector.scalar.bitwidth}"

    def scalar_at(self, pointer: ir.Value, offset: ir.Value) -> ir.Value:
        """Return a pointer to the scalar at an offset."""
        scalars = self.builder.bitcast(pointer, self.type.element.as_pointer())
        return self.builder.gep(scalars, [offset])

    def load(self, pointer: ir.Value, offset: ir.Value, mask: ir.Value = None) -> ir.Value:
        """Load a register. Lanes outside the mask are zero, and their memory is not touched."""
        address = self._vector_at(pointer, offset)
        if mask is None:
            return self.builder.load(address, align=1)
        return self.call("masked.load", self.type, address, LANE(1), mask, self.zero, memory=True)

    def store(
        self, pointer: ir.Value, offset: ir.Value, value: ir.Value, mask: ir.Value = None
    ) -> None:
        """Store a register, or only its lanes inside the mask."""
        address = self._vector_at(pointer, offset)
        if mask is None:
            self.builder.store(value, address, align=1)
        else:
            self.call("masked.store", ir.VoidType(), value, address, LANE(1), mask, memory=True)

    def broadcast(self, scalar: ir.Value) -> ir.Value:
        """Copy a scalar to every lane."""
        empty = ir.Constant(ir.VectorType(scalar.type, self.lanes), ir.Undefined)
        first = self.builder.insert_element(empty, scalar, LANE(0))
        return self.shuffle(first, empty, [0] * self.lanes)

    def load_repeated(self, address: ir.Value, count: int) -> ir.Value:
        """Load `count` scalars, and fill an equal share of the lanes with each."""
        kind = ir.VectorType(self.type.element, count)
        scalars = self.builder.load(self.builder.bitcast(address, kind.as_pointer()), align=1)
        return self.shuffle(scalars, scalars, [i * count // self.lanes for i in range(self.lanes)])

    def shuffle(self, left: ir.Value, right: ir.Value, lanes: list[int]) -> ir.Value:
        """Pick lanes from two registers laid end to end."""
        return self.builder.shuffle_vector(left, right, ir.VectorType(LANE, len(lanes))(lanes))

    def first_lanes(self, count: ir.Value) -> ir.Value:
        """Return the mask of the first `count` lanes."""
        numbers = ir.VectorType(LANE, self.lanes)(list(range(self.lanes)))
        return self.builder.icmp_signed(
            "<", numbers, self.broadcast(self.builder.trunc(count, LANE))
        )

    def sums_of_lanes(self, values: list[ir.Value]) -> ir.Value:
        """Return a register whose lane i is the sum of the lanes of `values[i]`."""
        halves = [list(range(start, 2 * self.lanes, 2)) for start in range(2)]
        for _ in range(self.lanes.bit_length() - 1):
            pairs = zip_longest(values[::2], values[1::2], fillvalue=self.zero)
            values = [
                self.builder.fadd(*(self.shuffle(*p, half) for half in halves)) for p in pairs
            ]
        return values[0]

    def call(self, name: str, result: ir.Type, *values: ir.Value, memory: bool = False) -> ir.Value:
        """Call the LLVM intrinsic of this name for this type."""
        kind = ir.FunctionType(result, [value.type for value in values])
        name = f"llvm.{name}.{self._suffix}" + (".p0" if memory else "")
        return self.builder.call(
            cgutils.get_or_insert_function(self.builder.module, kind, name), values
        )

    def _vector_at(self, pointer: ir.Value, offset: ir.Value) -> ir.Value:
        return self.builder.bitcast(self.scalar_at(pointer, offset), self.type.as_pointer())


def instruction(signature: Any, vector: Vector, emit: Callable[..., ir.Value]) -> Any:
    """Return what an `@intrinsic` must: its signature, and code from `emit(emitter, *values)`."""
    return signature, lambda _, builder, __, values: emit(Emitter(builder, vector), *values)


@intrinsic
def lanes(_: Any, pointer: Any) -> Any:
    """Return the number of scalars that one `load` reads."""
    vector = vector_of(pointer)
    return instruction(types.int64(pointer), vector, lambda *_: INDEX(vector.lanes))


@intrinsic
def at(_: Any, pointer: Any, offset: Any) -> Any:
    """Return a pointer moved on by `offset` scalars."""
    return instruction(
        pointer(pointer, types.int64),
        vector_of(pointer),
        lambda emit, base, by: emit.builder.bitcast(emit.scalar_at(base, by), base.type),
    )


@intrinsic
def load(_: Any, pointer: Any, offset: Any) -> Any:
    """Load a register."""
    return instruction(vector_of(pointer)(pointer, types.int64), vector_of(pointer), Emitter.load)


@intrinsic
def store(_: Any, pointer: Any, offset: Any, value: Any) -> Any:
    """Store a register."""
    return instruction(types.void(pointer, types.int64, value), value, Emitter.store)


@intrinsic
def load_first(_: Any, pointer: Any, offset: Any, count: Any) -> Any:
    """Load no more than the first `count` lanes of a register. The others are zero."""
    return instruction(
        vector_of(pointer)(pointer, types.int64, types.int64),
        vector_of(pointer),
        lambda emit, base, by, count: emit.load(base, by, emit.first_lanes(count)),
    )


@intrinsic
def store_first(_: Any, pointer: Any, offset: Any, value: Any, count: Any) -> Any:
    """Store no more than the first `count` lanes of a register."""
    return instruction(
        types.void(pointer, types.int64, value, types.int64),
        value,
        lambda emit, base, by, lanes, count: emit.store(base, by, lanes, emit.first_lanes(count)),
    )


@intrinsic
def splat(_: Any, pointer: Any, number: Any) -> Any:
    """Return a register of the pointer's type with `number` in every lane."""
    vector = vector_of(pointer)
    return instruction(vector(pointer, vector.scalar), vector, lambda emit, _, x: emit.broadcast(x))


@intrinsic
def total(_: Any, value: Any) -> Any:
    """Return the sum of a register's lanes."""
    return instruction(
        value.scalar(value),
        value,
        lambda emit, x: emit.builder.extract_element(emit.sums_of_lanes([x]), LANE(0)),
    )


@intrinsic
def address_of(_: Any, pointer: Any) -> Any:
    """Return a pointer as an integer."""
    return types.int64(pointer), lambda _, builder, __, values: builder.ptrtoint(values[0], INDEX)


def _from_address(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
    return builder.inttoptr(values[0], context.get_value_type(signature.return_type))


@intrinsic
def floats(_: Any, address: Any, like: Any) -> Any:
    """Return an address as a pointer of the same type as `like`."""
    return like(types.int64, like), _from_address


@intrinsic
def integers(_: Any, address: Any) -> Any:
    """Return an address as a pointer to int64."""
    return types.CPointer(types.int64)(types.int64), _from_address


@intrinsic
def indices(_: Any, address: Any) -> Any:
    """Return an address as a pointer to int32."""
    return types.CPointer(types.int32)(types.int64), _from_address


@intrinsic(prefer_literal=True)
def records(_: Any, address: Any, width: Any) -> Any:
    """Return an address as a pointer to tuples of `width` integers."""
    record = types.UniTuple(types.int64, width.literal_value)
    return types.CPointer(record)(types.int64, width), _from_address


@intrinsic
def call(_: Any, address: Any, arguments: Any) -> Any:
    """Call the C function at an address with a tuple of integers and pointers."""

    def generate(_: Any, builder: ir.IRBuilder, __: Any, values: Any) -> None:
        unpacked = cgutils.unpack_tuple(builder, values[1])
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in unpacked])
        builder.call(builder.inttoptr(values[0], kind.as_pointer()), unpacked)

    return types.void(types.int64, arguments), generate


@intrinsic
def next_number(_: Any, counter: Any) -> Any:
    """Return the integer at a pointer and add one to it, atomically."""

    def generate(_: Any, builder: ir.IRBuilder, __: Any, values: Any) -> ir.Value:
        return builder.atomic_rmw("add", values[0], INDEX(1), "monotonic")

    return types.int64(counter), generate


def _define_arithmetic(operation: Callable[..., Any], opcode: str) -> None:
    """Emit the instruction in place. An overload would link a function in at each use."""

    @type_callable(operation)
    def _(_: Any) -> Any:
        return lambda left, right: left if isinstance(left, Vector) and left == right else None

    lower_builtin(operation, Vector, Vector)(
        lambda _, builder, __, values: getattr(builder, opcode)(*values)
    )


_define_arithmetic(operator.add, "fadd")
_define_arithmetic(operator.sub, "fsub")
_define_arithmetic(operator.mul, "fmul")
