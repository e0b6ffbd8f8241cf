"""Faulty and correct backends, to measure what the suite can tell apart."""

from . import (
    arithmetic,
    broadcasts,
    calls,
    correct,
    geometry,
    holes,
    huge,
    memory,
    moves,
    other_pools,
    quantized,
    real_systems,
    reported,
    reported_later,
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
    "calls",
    "correct",
    "geometry",
    "holes",
    "huge",
    "memory",
    "moves",
    "other_pools",
    "quantized",
    "real_systems",
    "reported",
    "reported_later",
    "sizes",
    "whole_arrays",
    "winners",
]
