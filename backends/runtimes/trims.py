"""Restates the trims, which keep or drop one end of an axis, as the slice that runtimes have."""

from collections.abc import Sequence

from ...reference import Slice, Trim

TRIMS = ("slice_left", "slice_right", "ltrim", "rtrim")


def as_slice(op: str, p: Trim, shape: Sequence[int]) -> Slice:
    """Return the slice that `slice_left`, `slice_right`, `ltrim` or `rtrim` takes."""
    cut = p.count if op in ("slice_left", "ltrim") else p.rest_in(shape)
    start, stop = (0, cut) if op in ("slice_left", "rtrim") else (cut, p.length_in(shape))
    return Slice(start, stop, axis=p.axis)
