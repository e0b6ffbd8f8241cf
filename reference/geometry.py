"""Where the windows lie along one axis."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from .arrays import Array, Shape
from .errors import invalid
from .profiles import Profile

# What a tap holds in place of a cell's position.
PADDING = -1
OVERHANG = -2


class Axis(NamedTuple):
    """Tap j of window o is at o * stride - before + j * dilation, in the uncropped input."""

    size: int
    kernel: int
    stride: int
    dilation: int
    before: int
    after: int
    outputs: int

    @property
    def start(self) -> int:
        """The first real cell. A negative pad crops."""
        return max(-self.before, 0)

    @property
    def stop(self) -> int:
        """One past the last real cell."""
        return self.size + min(self.after, 0)

    @property
    def padded_stop(self) -> int:
        """Taps from here on are overhang."""
        return self.size + self.after

    def has_empty_window(self) -> bool:
        # A window that starts on a real cell has one, so only those that start before it can miss.
        for first in range(-self.before, self.start, self.stride)[: self.outputs]:
            skipped = -((first - self.start) // self.dilation)
            if skipped >= self.kernel or first + skipped * self.dilation >= self.stop:
                return True
        return (self.outputs - 1) * self.stride - self.before >= self.stop

    def taps(self) -> Array:
        """For each window and tap: the position of a real cell, PADDING or OVERHANG."""
        return (_cached_taps if self.outputs * self.kernel <= 64 else _taps)(self)


def _taps(axis: Axis) -> Array:
    first = np.arange(axis.outputs) * axis.stride - axis.before
    position = first[:, None] + np.arange(axis.kernel) * axis.dilation
    taps = np.where((position >= axis.start) & (position < axis.stop), position, PADDING)
    taps[position >= axis.padded_stop] = OVERHANG
    taps.flags.writeable = False
    return taps


_cached_taps = lru_cache(maxsize=8192)(_taps)


def span(kernel: int, dilation: int) -> int:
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
    """Count the windows that fit along an axis."""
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
        # The windows that start after the last real cell.
        late = max(outputs - 1 - (max(before, 0) + cells - 1) // stride, 0)
        most = {"drop": 1, "drop_if_padded": int(any_axis_padded), "keep": 0, "drop_all": late}
        outputs -= min(late, most[profile.last_window])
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
    """`slide` along each axis. Cached, since one case asks for its geometry many times."""
    padded = max(map(max, pads)) > 0
    return tuple(
        slide(*axis, profile, ceil_mode=ceil_mode, any_axis_padded=padded)
        for axis in zip(size, kernel, stride, dilation, pads, strict=True)
    )


def same_pads(size: int, kernel: int, stride: int, dilation: int, rule: str) -> tuple[int, int]:
    """The pads that give ceil(size / stride) outputs."""
    outputs = -(-size // stride)
    total = max((outputs - 1) * stride + span(kernel, dilation) - size, 0)
    less, more = total // 2, total - total // 2
    return (less, more) if rule == "same_upper" else (more, less)
