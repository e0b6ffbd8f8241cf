"""The part of the output in which all the wrong elements of a bug lie."""

from collections import defaultdict
from collections.abc import Sequence

from ...reports.finding_words import Region
from ..execution.symptoms import Span
from .failures import Failed

_ENOUGH_FAILURES = 20
_MOST_AT_AN_END = 16  # of the positions along an axis; a vector's tail is no longer


def region_of(failures: Sequence[Failed]) -> Region | None:
    """Return the region that leaves out the most, if enough failures had room to break it."""
    by_axis: dict[str, list[Span]] = defaultdict(list)
    for failed in failures:
        spans = failed.failure.spans
        if failed.case.layout:
            for axis, span in zip(failed.case.layout, spans, strict=False):
                by_axis[axis].append(span)
        elif spans:
            by_axis["first"].append(spans[0])
            by_axis["last"].append(spans[-1])
    support = {}
    for axis, along in by_axis.items():
        if len(along) < len(failures):
            continue
        start = min(span.first for span in along)
        tail = max(span.size - span.first for span in along)
        head = max(span.last + 1 for span in along)
        if tail <= _MOST_AT_AN_END:
            support[Region(axis, "last", tail)] = sum(span.size > 2 * tail for span in along)
        if head <= _MOST_AT_AN_END:
            support[Region(axis, "first", head)] = sum(span.size > 2 * head for span in along)
        if start:  # which says less than either end does
            support[Region(axis, "from", start)] = min(len(along), _ENOUGH_FAILURES)
    best = max(support, key=support.__getitem__, default=None)
    return best if best and support[best] >= _ENOUGH_FAILURES else None
