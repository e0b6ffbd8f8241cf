"""Short vectors for compiled code, with a few of numpy's operators. Nothing checks bounds.

LLVM's own vectoriser wants long loops, and compiles each in several versions. These vectors it only
has to split among the registers of the processor at hand.
"""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

from llvmlite import ir  # type: ignore[import-untyped]
from numba import extending, types

# The sizes that vectors come in: one and four registers of AVX2.
NARROW, WIDE = 8, 32

Vector = Any

intrinsic: Callable[[Any], Callable[..., Any]] = extending.intrinsic(prefer_literal=True)
lower_builtin: Callable[..., Callable[[Any], Any]] = extending.lower_builtin
type_callable: Callable[..., Callable[[Any], Any]] = extending.type_callable


class _VectorType(types.Type):
    def __init__(self, element: Any, size: int) -> None:
        super().__init__(f"vector({element}, {size})")
        self.element, self.size = element, size
        self.machine = ir.VectorType(_ELEMENTS[element], size)


extending.register_model(_VectorType)(
    lambda models, vector: extending.models.PrimitiveModel(models, vector, vector.machine)
)

_INT32 = ir.IntType(32)
_ELEMENTS = {
    types.boolean: ir.IntType(1),
    types.int8: ir.IntType(8),
    types.int32: _INT32,
    types.uint32: _INT32,
    types.float32: ir.FloatType(),
}
_VECTORS = {(one, size): _VectorType(one, size) for one in _ELEMENTS for size in (NARROW, WIDE)}


@intrinsic
def splat(_: Any, value: Any, size: Any) -> Any:
    """np.full(size, value)"""
    vector, slots = (_VECTORS[one, size.literal_value] for one in (value, types.int32))

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(vector.machine(None), arguments[0], _INT32(0))
        return builder.shuffle_vector(first, first, slots.machine(None))

    return vector(value, size), generate


@intrinsic
def load(_: Any, array: Any, at: Any, size: Any) -> Any:
    """array.flat[at : at + size]"""
    vector = _VECTORS[array.dtype, size.literal_value]

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        start = builder.bitcast(builder.gep(data, [arguments[1]]), vector.machine.as_pointer())
        return builder.load(start, align=1)

    return vector(array, types.intp, size), generate


@intrinsic
def store(_: Any, array: Any, at: Any, values: Any) -> Any:
    """array.flat[at : at + len(values)] = values"""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        start = builder.bitcast(builder.gep(data, [arguments[1]]), values.machine.as_pointer())
        builder.store(arguments[2], start, align=1)

    return types.none(array, types.intp, values), generate


@intrinsic
def prefetch(_: Any, array: Any, at: Any) -> Any:
    """Ask for array.flat[at] to be cached. It may lie outside the array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        start = builder.bitcast(builder.gep(data, [arguments[1]]), ir.IntType(8).as_pointer())
        for_reading, into_every_cache, as_data = map(_INT32, (0, 3, 1))
        kind = ir.FunctionType(ir.VoidType(), [start.type, _INT32, _INT32, _INT32])
        function = builder.module.declare_intrinsic("llvm.prefetch", [start.type], kind)
        builder.call(function, [start, for_reading, into_every_cache, as_data])

    return types.none(array, types.intp), generate


@intrinsic
def slot_numbers(_: Any, size: Any) -> Any:
    """np.arange(size, dtype=np.uint32)"""
    vector = _VECTORS[types.uint32, size.literal_value]
    return vector(size), lambda *_: vector.machine(list(range(vector.size)))


@intrinsic
def spliced(_: Any, low: Any, high: Any, start: Any, step: Any) -> Any:
    """np.concatenate([low, high])[start::step][: len(low)]"""
    chosen = [start.literal_value + slot * step.literal_value for slot in range(low.size)]

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        slots = _VECTORS[types.int32, low.size].machine(chosen)
        return builder.shuffle_vector(arguments[0], arguments[1], slots)

    return low(low, high, start, step), generate


@intrinsic
def narrowed(_: Any, values: Any) -> Any:
    """values.reshape(-1, NARROW).sum(axis=0)"""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        slots, starts = _VECTORS[types.int32, NARROW].machine, range(0, values.size, NARROW)
        parts = [slots(list(range(start, start + NARROW))) for start in starts]
        return reduce(builder.fadd, [builder.shuffle_vector(*arguments * 2, one) for one in parts])

    return _VECTORS[values.element, NARROW](values), generate


@intrinsic
def total_of(_: Any, values: Any) -> Any:
    """values.sum()"""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sums, size = arguments[0], values.size
        while size := size // 2:
            upper = [size + slot % size for slot in range(values.size)]
            slots = _VECTORS[types.int32, values.size].machine(upper)
            sums = builder.fadd(sums, builder.shuffle_vector(sums, sums, slots))
        return builder.extract_element(sums, _INT32(0))

    return values.element(values), generate


@intrinsic
def converted(_: Any, values: Any, dtype: Any) -> Any:
    """values.astype(dtype), to or from int32."""
    vector = _VECTORS[dtype.dtype, values.size]
    widens = {types.int8: "sext", types.float32: "fptosi"}.get(values.element)
    name = widens or {types.int8: "trunc", types.float32: "sitofp"}[vector.element]

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, name)(arguments[0], vector.machine)

    return vector(values, dtype), generate


@intrinsic
def select(_: Any, mask: Any, chosen: Any, other: Any) -> Any:
    """np.where(mask, chosen, other)"""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(*arguments)

    return chosen(mask, chosen, other), generate


@intrinsic
def has_nan(_: Any, values: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits, nans = ir.IntType(values.size), builder.fcmp_unordered("uno", *arguments * 2)
        return builder.icmp_unsigned("!=", builder.bitcast(nans, bits), bits(0))

    return types.boolean(values), generate


def _define(operation: Any, for_floats: str, for_integers: str = "") -> None:
    """An operator between two vectors of one type, as the instruction that llvmlite builds."""

    @type_callable(operation)
    def typing(context: Any) -> Any:
        def result(one: Any, other: Any) -> Any:
            if not isinstance(one, _VectorType) or one != other:
                return None
            return _VECTORS[types.boolean, one.size] if "cmp" in for_floats else one

        return result

    @lower_builtin(operation, _VectorType, _VectorType)
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        is_float = signature.args[0].element == types.float32
        name, *condition = (for_floats if is_float else for_integers).split()
        return getattr(builder, name)(*condition, *arguments)


_define(operator.add, "fadd", "add")
_define(operator.sub, "fsub", "sub")
_define(operator.xor, "", "xor")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
_define(operator.gt, "fcmp_ordered >", "icmp_signed >")
_define(operator.ge, "fcmp_ordered >=")
