"""Exact line and branch counts: one model, filled by a probe for each language."""

from .meter import Meter
from .model import Gap, Tally
from .sources import Sources, find_sources
from .totals import Coverage

__all__ = ["Coverage", "Gap", "Meter", "Sources", "Tally", "find_sources"]
