"""The table of ops, and what describes a case (one call of one op): its id, values and traits."""

from .registry import register
from .table import OPS, Op, move

__all__ = ["OPS", "Op", "move", "register"]
