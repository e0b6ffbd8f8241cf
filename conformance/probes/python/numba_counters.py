"""Teaches numba to compile the functions of `counters.py`, so that jitted code counts too.

The machine code reaches the arrays through named symbols, because it is cached, and an address
would be stale in the next process. `builder` is always llvmlite's builder of LLVM instructions.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import binding, ir  # type: ignore[import-untyped]
from numba.core import imputils, types
from numba.extending import lower_builtin, type_callable

from . import counters

_type_callable: Any = type_callable
_INT64 = ir.IntType(64)
_ARRAYS = {"counts": counters.counts, "tracing": counters.tracing, "operands": counters.operands}
_has_threads = True  # whether several threads may run the compiled code at once


def link(has_threads: bool) -> None:
    """Bind the symbols that compiled code uses to this process's arrays."""
    global _has_threads
    _has_threads = has_threads
    for name, array in _ARRAYS.items():
        binding.add_symbol(f"poolcert_{name}", array.ctypes.data)


def _item(builder: Any, array: str, index: Any) -> Any:
    """Return a pointer to one element of the named array."""
    name = f"poolcert_{array}"
    symbol = builder.module.globals.get(name)
    if symbol is None:
        symbol = ir.GlobalVariable(builder.module, ir.ArrayType(_INT64, _ARRAYS[array].size), name)
    return builder.gep(symbol, [_INT64(0), index])


def _cell(builder: Any, row: Any, column: int) -> Any:
    """Return a pointer to `counters.operands[row, column]`."""
    start = builder.mul(row, _INT64(len(counters.COLUMNS)))
    return _item(builder, "operands", builder.add(start, _INT64(column)))


def _add(builder: Any, counter: Any, amount: int) -> None:
    count = _item(builder, "counts", counter)
    if _has_threads:
        builder.atomic_rmw("add", count, _INT64(amount), "monotonic")
    else:  # This is several times as fast.
        builder.store(builder.add(builder.load(count), _INT64(amount)), count)


def _while_tracing(builder: Any) -> Any:
    """Return a context whose instructions run only while comparisons are traced."""
    enabled = builder.trunc(builder.load(_item(builder, "tracing", _INT64(0))), ir.IntType(1))
    return builder.if_then(enabled, likely=False)


def _exhaust(builder: Any, counter: Any, _: Any) -> None:
    # A compiled comprehension runs out unless it raises, so its end is counted in advance.
    _add(builder, counter, 1)


def _left(builder: Any, row: Any, number: Any) -> None:
    """Emit `counters.left`, which holds a comparison's left operand. None is a non-integer."""
    if number is not None:
        with _while_tracing(builder):
            builder.store(_INT64(1), _cell(builder, row, counters.PENDING))
            builder.store(number, _cell(builder, row, counters.HELD))


def _right(builder: Any, row: Any, number: Any) -> None:
    """Emit `counters.right`, which keeps the closest pair of operands. None is a non-integer."""
    if number is None:
        return
    cell = partial(_cell, builder, row)
    with _while_tracing(builder):
        held = builder.load(cell(counters.HELD))
        pending = builder.load(cell(counters.PENDING))
        builder.store(_INT64(0), cell(counters.PENDING))
        below = builder.icmp_signed("<", held, number)
        distance = builder.select(below, builder.sub(number, held), builder.sub(held, number))
        closeness = builder.mul(builder.sub(_INT64(counters.FAR), distance), pending)
        # Threads may race here. That can only misguide the search, never change a count.
        best = builder.load(cell(counters.CLOSENESS))
        with builder.if_then(builder.icmp_signed(">", closeness, best)):
            builder.store(closeness, cell(counters.CLOSENESS))
            builder.store(held, cell(counters.LEFT))
            builder.store(number, cell(counters.RIGHT))


def _define_counter(function: Callable[..., object], amount: int) -> None:
    """Compile `function(counter)` to add `amount` to the counter and return False."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        _add(builder, context.cast(builder, arguments[0], signature.args[0], types.int64), amount)
        return context.get_constant(types.boolean, False)

    _type_callable(function)(lambda context: lambda counter: types.boolean)
    lower_builtin(function, types.Integer)(lower)


def _define_identity(function: Callable[..., object], effect: Callable[..., None]) -> None:
    """Compile `function(index, value)` to run what `effect` emits and return `value`.

    `effect` is given None in place of a value that is not an integer.
    """

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        index, number = (
            context.cast(builder, value, kind, types.int64)
            if isinstance(kind, types.Integer)
            else None
            for value, kind in zip(arguments, signature.args, strict=True)
        )
        effect(builder, index, number)
        return imputils.impl_ret_borrowed(context, builder, signature.return_type, arguments[1])

    _type_callable(function)(lambda context: lambda index, value: value)
    lower_builtin(function, types.Integer, types.Any)(lower)


_define_counter(counters.hit, 1)
_define_counter(counters.unhit, -1)
_define_identity(counters.exhaust, _exhaust)
_define_identity(counters.left, _left)
_define_identity(counters.right, _right)
