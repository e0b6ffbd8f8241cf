"""Short SIMD vectors for the numba kernels, with a few of numpy's operators.

LLVM's own vectoriser wants long loops, and compiles each in several versions. With explicit vectors
it only has to split them among the registers of the processor at hand. Nothing here checks bounds.

Each intrinsic is called with the numba types of its arguments, after a typing context that it
ignores. It returns its signature and a function that generates its LLVM code. A `size`, `start` or
`step` must be a constant.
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
    """numba's type for a vector of `size` elements."""

    def __init__(self, element: Any, size: int) -> None:
        super().__init__(f"vector({element}, {size})")
        self.element = element
        self.size = size
        self.llvm_type = ir.VectorType(_ELEMENTS[element], size)


extending.register_model(_VectorType)(
    lambda models, vector: extending.models.PrimitiveModel(models, vector, vector.llvm_type)
)

_INT32 = ir.IntType(32)
_ELEMENTS = {
    types.boolean: ir.IntType(1),
    types.int8: ir.IntType(8),
    types.int32: _INT32,
    types.uint32: _INT32,
    types.float32: ir.FloatType(),
}
_VECTORS = {
    (element, size): _VectorType(element, size) for element in _ELEMENTS for size in (NARROW, WIDE)
}


@intrinsic
def splat(_: Any, value: Any, size: Any) -> Any:
    """Return np.full(size, value)."""
    vector = _VECTORS[value, size.literal_value]
    slots = _VECTORS[types.int32, size.literal_value]

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(vector.llvm_type(None), arguments[0], _INT32(0))
        return builder.shuffle_vector(first, first, slots.llvm_type(None))

    return vector(value, size), generate


@intrinsic
def load(_: Any, array: Any, at: Any, size: Any) -> Any:
    """Return array.flat[at : at + size]."""
    vector = _VECTORS[array.dtype, size.literal_value]

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        start = builder.bitcast(builder.gep(data, [arguments[1]]), vector.llvm_type.as_pointer())
        return builder.load(start, align=1)

    return vector(array, types.intp, size), generate


@intrinsic
def store(_: Any, array: Any, at: Any, values: Any) -> Any:
    """Set array.flat[at : at + len(values)] = values."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        start = builder.bitcast(builder.gep(data, [arguments[1]]), values.llvm_type.as_pointer())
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
    """Return np.arange(size, dtype=np.uint32)."""
    vector = _VECTORS[types.uint32, size.literal_value]
    return vector(size), lambda *_: vector.llvm_type(list(range(vector.size)))


@intrinsic
def spliced(_: Any, low: Any, high: Any, start: Any, step: Any) -> Any:
    """Return np.concatenate([low, high])[start::step][: len(low)]."""
    chosen = [start.literal_value + slot * step.literal_value for slot in range(low.size)]

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        slots = _VECTORS[types.int32, low.size].llvm_type(chosen)
        return builder.shuffle_vector(arguments[0], arguments[1], slots)

    return low(low, high, start, step), generate


@intrinsic
def transpose_square(
    _: Any, source: Any, at: Any, step: Any, target: Any, to: Any, target_step: Any
) -> Any:
    """Copy NARROW vectors that lie `step` apart in `source`, transposed, into `target`.

    The vectors of the result are written in order, `target_step` apart.
    """
    vector = _VECTORS[source.dtype, NARROW].llvm_type
    slots = _VECTORS[types.int32, NARROW].llvm_type

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def pointers(kind: Any, array: Any, first: Any, stride: Any) -> list[Any]:
            data = context.make_array(kind)(context, builder, array).data
            starts = (
                builder.add(first, builder.mul(stride, stride.type(n))) for n in range(NARROW)
            )
            return [builder.bitcast(builder.gep(data, [n]), vector.as_pointer()) for n in starts]

        rows = [builder.load(start, align=1) for start in pointers(source, *arguments[:3])]
        # Each round swaps one bit of the row's number with that bit of the slot's.
        for bit in (1, 2, 4):
            low = [slot + NARROW - bit if slot & bit else slot for slot in range(NARROW)]
            masks = slots(low), slots([slot + bit for slot in low])
            rows = [
                builder.shuffle_vector(rows[n & ~bit], rows[n | bit], masks[bool(n & bit)])
                for n in range(NARROW)
            ]
        for row, start in zip(rows, pointers(target, *arguments[3:]), strict=True):
            builder.store(row, start, align=1)

    return types.none(source, types.intp, types.intp, target, types.intp, types.intp), generate


@intrinsic
def narrowed(_: Any, values: Any) -> Any:
    """Return values.reshape(-1, NARROW).sum(axis=0)."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        slots = _VECTORS[types.int32, NARROW].llvm_type
        starts = range(0, values.size, NARROW)
        parts = [slots(list(range(start, start + NARROW))) for start in starts]
        (whole,) = arguments
        return reduce(builder.fadd, [builder.shuffle_vector(whole, whole, part) for part in parts])

    return _VECTORS[values.element, NARROW](values), generate


def _by_halves(is_sum: bool) -> Callable[..., Any]:
    """Return an intrinsic that joins a vector's upper half to its lower, down to one element."""

    @intrinsic
    def reduced(_: Any, values: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            low = arguments[0]
            size = values.size
            while size := size // 2:
                upper = [size + slot % size for slot in range(values.size)]
                slots = _VECTORS[types.int32, values.size].llvm_type(upper)
                high = builder.shuffle_vector(low, low, slots)
                if is_sum:
                    low = builder.fadd(low, high)
                else:
                    low = builder.select(builder.fcmp_ordered(">", low, high), low, high)
            return builder.extract_element(low, _INT32(0))

        return values.element(values), generate

    return reduced


total_of = _by_halves(is_sum=True)  # values.sum()
largest_of = _by_halves(is_sum=False)  # values.max(), if there is no NaN


@intrinsic
def first_true(_: Any, mask: Any) -> Any:
    """Return the first slot in which the mask is true, or its size if there is none."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = builder.bitcast(arguments[0], ir.IntType(mask.size))
        return builder.zext(builder.cttz(bits, ir.IntType(1)(0)), ir.IntType(64))

    return types.int64(mask), generate


@intrinsic
def converted(_: Any, values: Any, dtype: Any) -> Any:
    """Return values.astype(dtype). Either the values or `dtype` must be int32."""
    vector = _VECTORS[dtype.dtype, values.size]
    to_int32 = {types.int8: "sext", types.float32: "fptosi"}.get(values.element)
    instruction = to_int32 or {types.int8: "trunc", types.float32: "sitofp"}[vector.element]

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(arguments[0], vector.llvm_type)

    return vector(values, dtype), generate


@intrinsic
def select(_: Any, mask: Any, chosen: Any, other: Any) -> Any:
    """Return np.where(mask, chosen, other)."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(*arguments)

    return chosen(mask, chosen, other), generate


@intrinsic
def has_nan(_: Any, values: Any) -> Any:
    """Return np.isnan(values).any()."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = ir.IntType(values.size)
        nans = builder.fcmp_unordered("uno", arguments[0], arguments[0])
        return builder.icmp_unsigned("!=", builder.bitcast(nans, bits), bits(0))

    return types.boolean(values), generate


def _define_operator(operation: Any, for_floats: str, for_integers: str = "") -> None:
    """Teach numba an operator between two vectors of one type.

    `for_floats` and `for_integers` each name a method of llvmlite's builder, followed for a
    comparison by its condition. An empty string means that no kernel needs the operator for that
    type.
    """

    @type_callable(operation)
    def typing(context: Any) -> Any:
        def result(left: Any, right: Any) -> Any:
            if not isinstance(left, _VectorType) or left != right:
                return None
            return _VECTORS[types.boolean, left.size] if "cmp" in for_floats else left

        return result

    @lower_builtin(operation, _VectorType, _VectorType)
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        is_float = signature.args[0].element == types.float32
        name, *condition = (for_floats if is_float else for_integers).split()
        return getattr(builder, name)(*condition, *arguments)


_define_operator(operator.add, "fadd", "add")
_define_operator(operator.sub, "fsub", "sub")
_define_operator(operator.xor, "", "xor")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")
_define_operator(operator.gt, "fcmp_ordered >", "icmp_signed >")
_define_operator(operator.ge, "fcmp_ordered >=")
