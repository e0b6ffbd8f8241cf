"""The table of ops, and a case: one call of one op."""

from .registry import register
from .table import OPS, Op, move

__all__ = ["OPS", "Op", "move", "register"]
