"""Finds the part of the output that has all of a bug's wrong elements, for its headline."""

from collections import defaultdict
from collections.abc import Sequence

from ...reports.finding_words import Region
from ..execution.symptoms import Span
from .failures import Failed

_ENOUGH_FAILURES = 20  # fewer could share a region by chance
_MOST_AT_AN_END = 16  # positions along an axis; the tail of a vectorised loop is no longer


def region_of(failures: Sequence[Failed]) -> Region | None:
    """Return the region of one axis that has every wrong element, or None.

    A failure supports a region at an end only if its axis is over twice as long, so that the error
    had room to show elsewhere. The region with the most support wins.
    """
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
    for axis, axis_spans in by_axis.items():
        if len(axis_spans) < len(failures):
            continue
        start = min(span.first for span in axis_spans)
        tail = max(span.size - span.first for span in axis_spans)
        head = max(span.last + 1 for span in axis_spans)
        if tail <= _MOST_AT_AN_END:
            support[Region(axis, "last", tail)] = sum(span.size > 2 * tail for span in axis_spans)
        if head <= _MOST_AT_AN_END:
            support[Region(axis, "first", head)] = sum(span.size > 2 * head for span in axis_spans)
        if start:  # This says less than an end does, so its support is capped.
            support[Region(axis, "from", start)] = min(len(axis_spans), _ENOUGH_FAILURES)
    best = max(support, key=support.__getitem__, default=None)
    return best if best and support[best] >= _ENOUGH_FAILURES else None
