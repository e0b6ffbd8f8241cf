"""Measures how often each line and branch of a backend's code runs.

A probe adds counters to the code of one language: see `python/`, `glsl/` and `gcov/`.
`find_sources` picks the files to measure, a `Meter` counts in each counting worker, and `Coverage`
adds up the workers' counts in the parent process.
"""

from .meter import Meter
from .model import Gap, Tally
from .sources import Sources, find_sources
from .totals import Coverage

__all__ = ["Coverage", "Gap", "Meter", "Sources", "Tally", "find_sources"]
