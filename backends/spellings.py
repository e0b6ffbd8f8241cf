"""What each library calls the broadcast ops and the reductions, for its adapter and for `--like`.

Where a cell is empty, the library has no function or operator that is just that op.
"""

from typing import NamedTuple

from ..reference.arrays import Shape


class Spelling(NamedTuple):
    numpy: str  # also jax.numpy's. If there are two, the second is the Array API's
    torch: str  # one or more
    onnx: str
    litert: str
    tosa: str


BROADCASTS = {
    "broadcast_add": Spelling("add", "add", "Add", "ADD", "Add"),
    "broadcast_sub": Spelling("subtract", "sub subtract", "Sub", "SUB", "Sub"),
    "broadcast_mul": Spelling("multiply", "mul multiply", "Mul", "MUL", "Mul"),
    "broadcast_div": Spelling("divide", "div divide", "Div", "DIV", ""),
    "broadcast_maximum": Spelling("maximum", "maximum", "Max", "MAXIMUM", "Maximum"),
    "broadcast_minimum": Spelling("minimum", "minimum", "Min", "MINIMUM", "Minimum"),
    "broadcast_where": Spelling("where", "where", "Where", "SELECT_V2", "Select"),
    "broadcast_pow": Spelling("power pow", "pow", "Pow", "POW", ""),
    "broadcast_prelu": Spelling("", "", "PRelu", "PRELU", ""),
    "broadcast_floor_div": Spelling("floor_divide", "floor_divide", "", "FLOOR_DIV", ""),
    "broadcast_remainder": Spelling("mod remainder", "remainder", "Mod", "FLOOR_MOD", ""),
    "broadcast_fmod": Spelling("fmod", "fmod", "Mod", "", ""),
    "broadcast_equal": Spelling("equal", "eq", "Equal", "EQUAL", "Equal"),
    "broadcast_not_equal": Spelling("not_equal", "ne not_equal", "", "NOT_EQUAL", ""),
    "broadcast_less": Spelling("less", "lt less", "Less", "LESS", ""),
    "broadcast_less_equal": Spelling(
        "less_equal", "le less_equal", "LessOrEqual", "LESS_EQUAL", ""
    ),
    "broadcast_greater": Spelling("greater", "gt greater", "Greater", "GREATER", "Greater"),
    "broadcast_greater_equal": Spelling(
        "greater_equal", "ge greater_equal", "GreaterOrEqual", "GREATER_EQUAL", "GreaterEqual"
    ),
    "broadcast_and": Spelling(
        "bitwise_and", "bitwise_and", "BitwiseAnd", "LOGICAL_AND", "BitwiseAnd"
    ),
    "broadcast_or": Spelling("bitwise_or", "bitwise_or", "BitwiseOr", "LOGICAL_OR", "BitwiseOr"),
    "broadcast_xor": Spelling(
        "bitwise_xor", "bitwise_xor", "BitwiseXor", "BITWISE_XOR", "BitwiseXor"
    ),
}
REDUCTIONS = {
    "sum_axes": Spelling("sum", "sum", "ReduceSum", "SUM", "ReduceSum"),
    "mean_axes": Spelling("mean", "mean", "ReduceMean", "MEAN", ""),
    "max_axes": Spelling("amax max", "amax", "ReduceMax", "REDUCE_MAX", "ReduceMax"),
    "min_axes": Spelling("amin min", "amin", "ReduceMin", "REDUCE_MIN", "ReduceMin"),
    "argmax_axis": Spelling("argmax", "argmax", "ArgMax", "ARG_MAX", "ArgMax"),
}


def names_in(library: str, table: dict[str, Spelling]) -> dict[str, str]:
    """Return one name for each op of the table that the library has."""
    spelled = {op: getattr(spelling, library).split() for op, spelling in table.items()}
    return {op: names[-1] for op, names in spelled.items() if names}


def is_per_channel(a: Shape, b: Shape) -> bool:
    """Return whether b has one value, or one for each position on a's second axis, as in torch."""
    sizes = (1,) * (len(a) - len(b)) + b
    return all(size == 1 for axis, size in enumerate(sizes) if axis != 1)
