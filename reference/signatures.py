"""Which dtype each op returns, for code that makes room for a result before it is computed."""

from .broadcasts import COMBINATIONS, Kind

# These ops return positions in their input.
POSITIONS = ("max_pool_indices", "adaptive_max_pool_indices", "argmax_axis")


def result_dtype(op: str, dtype: str) -> str:
    """Return the dtype of an op's result, given that of its values."""
    if op in POSITIONS:
        return "int64"
    compares = op in COMBINATIONS and COMBINATIONS[op].kind is Kind.COMPARISON
    return "bool" if compares else dtype
