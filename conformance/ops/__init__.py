"""The table of ops, and a case: one call of one op."""

from .registry import import_installed, register
from .table import OPS, Op, move

__all__ = ["OPS", "Op", "move", "register"]

# Last, since those packages import this one.
import_installed()
