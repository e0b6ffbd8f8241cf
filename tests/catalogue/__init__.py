"""Faulty and correct backends, to measure what the suite can tell apart."""

from . import arithmetic, correct, geometry, memory, moves, other_pools, sizes, winners
from .entries import CORRECT, FAULTS

__all__ = [
    "CORRECT",
    "FAULTS",
    "arithmetic",
    "correct",
    "geometry",
    "memory",
    "moves",
    "other_pools",
    "sizes",
    "winners",
]
