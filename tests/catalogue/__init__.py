"""Faulty and correct backends, to measure what the suite can tell apart."""

from . import (
    arithmetic,
    broadcasts,
    correct,
    geometry,
    holes,
    memory,
    moves,
    other_pools,
    quantized,
    real_systems,
    reported,
    sizes,
    whole_arrays,
    winners,
)
from .entries import CORRECT, FAULTS

__all__ = [
    "CORRECT",
    "FAULTS",
    "arithmetic",
    "broadcasts",
    "correct",
    "geometry",
    "holes",
    "memory",
    "moves",
    "other_pools",
    "quantized",
    "real_systems",
    "reported",
    "sizes",
    "whole_arrays",
    "winners",
]
