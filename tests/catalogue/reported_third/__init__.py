"""Reported faults of the reductions, the later broadcasts and the ROI pools, and right kernels.

All were written without sight of the case generators. Each fault keeps the trigger of its report.
Where a report gives no cause, or leaves a constant open, the docstring says what is assumed.
"""

from ..entries import FAULTS
from . import broadcasts, quantized, reductions, regions, variants

__all__ = ["REPORTED_THIRD", "broadcasts", "quantized", "reductions", "regions", "variants"]

REPORTED_THIRD = [
    name for name, entry in FAULTS.items() if entry.__module__.startswith(f"{__name__}.")
]
