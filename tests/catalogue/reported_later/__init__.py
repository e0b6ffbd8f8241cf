"""A second set of faults from public bug reports, written without sight of the case generators.

Each keeps the trigger of its report. Where a report gives no cause, or leaves a constant open, the
docstring says what is assumed.
"""

from ..entries import FAULTS
from . import broadcasts, gathers, moves, quantized, windows

__all__ = ["REPORTED_LATER", "broadcasts", "gathers", "moves", "quantized", "windows"]

REPORTED_LATER = [
    name for name, entry in FAULTS.items() if entry.__module__.startswith(f"{__name__}.")
]
