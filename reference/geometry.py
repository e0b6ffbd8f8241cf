"""Works out how many sliding windows an axis has, and where they lie.

A *tap* is one position of a window. It falls on a real *cell* of the input, on *padding*, or on
*overhang*: past the end of the padding, as the last window may be in ceil mode.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from .arrays import Array, Shape
from .errors import invalid
from .profiles import Profile

# In a table of taps, these stand in place of a cell's position.
PADDING = -1
OVERHANG = -2

# Only tables of at most this many taps are cached, so that the cache stays small.
_MOST_CACHED_TAPS = 64


class Axis(NamedTuple):
    """The geometry of the windows along one axis, whose pads are `before` and `after`.

    Tap j of window o is at o * stride - before + j * dilation, in the uncropped input.
    """

    size: int
    kernel: int
    stride: int
    dilation: int
    before: int
    after: int
    outputs: int

    @property
    def start(self) -> int:
        """Return the position of the first real cell, which is above 0 if a negative pad crops."""
        return max(-self.before, 0)

    @property
    def stop(self) -> int:
        """Return the position just past the last real cell."""
        return self.size + min(self.after, 0)

    @property
    def padded_stop(self) -> int:
        """Return the position just past the padding, where overhang begins."""
        return self.size + self.after

    def has_empty_window(self) -> bool:
        """Return whether some window has no tap on a real cell."""
        # A window that starts on a real cell is not empty. That leaves the windows that start
        # before the first cell, and the last window, which may start after the last cell.
        for first_tap in range(-self.before, self.start, self.stride)[: self.outputs]:
            taps_before_start = -((first_tap - self.start) // self.dilation)
            if (
                taps_before_start >= self.kernel
                or first_tap + taps_before_start * self.dilation >= self.stop
            ):
                return True
        return (self.outputs - 1) * self.stride - self.before >= self.stop

    def taps(self) -> Array:
        """Return a read-only (window, tap) table of cell positions, PADDING and OVERHANG."""
        if self.outputs * self.kernel <= _MOST_CACHED_TAPS:
            return _cached_taps(self)
        return _taps(self)

    def taps_of(self, windows: Array) -> Array:
        """Return the rows of `taps` for these windows."""
        first = windows * self.stride - self.before
        position = first[:, None] + np.arange(self.kernel) * self.dilation
        taps = np.where((position >= self.start) & (position < self.stop), position, PADDING)
        taps[position >= self.padded_stop] = OVERHANG
        return taps


def _taps(axis: Axis) -> Array:
    taps = axis.taps_of(np.arange(axis.outputs))
    taps.flags.writeable = False
    return taps


_cached_taps = lru_cache(maxsize=8192)(_taps)


def span(kernel: int, dilation: int) -> int:
    """Return the number of positions from a window's first tap to its last, inclusive."""
    return (kernel - 1) * dilation + 1


def slide(
    size: int,
    kernel: int,
    stride: int,
    dilation: int,
    pads: tuple[int, int],
    profile: Profile,
    *,
    ceil_mode: bool = False,
    any_axis_padded: bool = False,
) -> Axis:
    """Return an axis's geometry with its windows counted, or raise if no window fits."""
    for name, value in (("kernel", kernel), ("stride", stride), ("dilation", dilation)):
        if value < 1:
            raise invalid(name, value, "must be at least 1")
    before, after = pads
    cells = size + min(before, 0) + min(after, 0)
    if cells < 1:
        raise invalid("pads", pads, f"must leave at least one cell of an axis of size {size}")

    room = size + before + after - span(kernel, dilation)
    if profile.short_input == "one_window":
        room = max(room, 0)
    outputs = (-(-room // stride) if ceil_mode else room // stride) + 1

    if ceil_mode:
        # Ceil mode may add windows that start after the last real cell. The profile says how many
        # of them are dropped.
        late_windows = max(outputs - 1 - (max(before, 0) + cells - 1) // stride, 0)
        most_dropped = {
            "drop": 1,
            "drop_if_padded": int(any_axis_padded),
            "keep": 0,
            "drop_all": late_windows,
        }
        outputs -= min(late_windows, most_dropped[profile.last_window])
    if outputs < 1:
        rule = f"spans {span(kernel, dilation)} cells and must fit size {size} with pads {pads}"
        raise invalid("kernel", kernel, rule)
    return Axis(size, kernel, stride, dilation, before, after, outputs)


@lru_cache(maxsize=256)
def slide_all(
    size: Shape,
    kernel: Shape,
    stride: Shape,
    dilation: Shape,
    pads: tuple[tuple[int, int], ...],
    profile: Profile,
    ceil_mode: bool,
) -> tuple[Axis, ...]:
    """Return `slide` for each axis. It is cached, as one case asks for its geometry many times."""
    padded = max(map(max, pads)) > 0
    return tuple(
        slide(*axis, profile, ceil_mode=ceil_mode, any_axis_padded=padded)
        for axis in zip(size, kernel, stride, dilation, pads, strict=True)
    )


def same_pads(size: int, kernel: int, stride: int, dilation: int, rule: str) -> tuple[int, int]:
    """Return the (before, after) pads that give ceil(size / stride) outputs.

    An odd pad goes after the input under `same_upper`, and before it under `same_lower`.
    """
    outputs = -(-size // stride)
    total = max((outputs - 1) * stride + span(kernel, dilation) - size, 0)
    less = total // 2
    more = total - less
    return (less, more) if rule == "same_upper" else (more, less)
