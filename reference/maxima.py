"""Max pooling: which cells win a window, and what follows for values, indices and gradients.

A profile may accept several ways to treat NaN, subnormals and the value at which the maximum
starts. Each combination of them is a *reading*, and an answer is right if some reading gives it.
Each `expect_` function returns all the right answers, where the plain function returns one.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from .arrays import Array, is_float, lowest, lowest_finite, require_float
from .expected import Expected, or_clamped, same
from .mixtures import explained_by_rules
from .pool_params import Pool
from .profiles import Profile
from .rounding import Precision, precision
from .sums import division_error, expect_gradient
from .windows import NO_CELL, Arrays, Block, Windows, pool_windows


def max_pool(x: Array, p: Pool) -> Array:
    """Return the largest real cell of each window."""
    return expect_max_pool(x, p).answer()


def max_pool_indices(x: Array, p: Pool) -> Array:
    """Return each winner's row-major position in its (D, H, W) plane, or -1 for an empty window."""
    return expect_max_pool_indices(x, p).answer()


def max_pool_backward(x: Array, dy: Array, p: Pool) -> Array:
    """Return dx, for which each window gives its dy to its largest cell."""
    return expect_max_pool_backward(x, dy, p).answer()


def expect_max_pool(x: Array, p: Pool) -> Expected:
    return expect_max(x, pool_windows(x.shape, p), p.profile)


def expect_max_pool_indices(x: Array, p: Pool) -> Expected:
    return expect_winners(x, pool_windows(x.shape, p), p.profile)


def expect_max_pool_backward(x: Array, dy: Array, p: Pool) -> Expected:
    return expect_max_backward(x, dy, pool_windows(x.shape, p), p.profile)


def expect_max(x: Array, windows: Windows, profile: Profile) -> Expected:
    """Return all the right maxima of any windows: sliding, adaptive or over channels."""
    readings = _readings(x.dtype, profile)

    def largest(block: Block) -> Arrays:
        _, tied = readings[0].find_tied(block)
        return (block.values.max(-1, where=tied, initial=readings[0].start).astype(x.dtype),)

    def is_a_winner(block: Block, got: Array) -> Arrays:
        """Mark the windows whose value in `got` is the maximum under some reading."""
        right = _is_unjudged(block, profile)
        for reading in readings:
            cells, tied = reading.find_tied(block)
            holds = same(block.values, got[..., None]) | same(cells, got[..., None])
            right = right | np.where(tied.any(-1), (tied & holds).any(-1), got == reading.start)
        return (right,)

    with np.errstate(all="ignore"):
        (value,) = windows.reduce(x, largest)
    expected = Expected(value, x.dtype, also=lambda got: windows.reduce(x, is_a_winner, got)[0])
    return or_clamped(expected, profile)


def expect_winners(x: Array, windows: Windows, profile: Profile) -> Expected:
    """Return all the right positions of the maxima of any windows."""
    readings = _readings(x.dtype, profile)
    may_read_nan_as_neg_inf = any(reading.takes_nan_for_neg_inf for reading in readings)

    def position(block: Block) -> Arrays:
        _, tied = readings[0].find_tied(block)
        winner = _winners(tied, "last" if profile.ties == "last" else "first")
        return (np.where(winner, block.cells, NO_CELL).max(-1),)

    def is_a_winner(block: Block, got: Array) -> Arrays:
        """Mark the windows whose index in `got` names a winner under some reading."""
        right = _is_unjudged(block, profile)
        for reading in readings:
            cells, tied = reading.find_tied(block)
            # The rule for ties does not order NaNs.
            allowed = _winners(tied, profile.ties) | (tied & (cells != cells))
            holds = (allowed & (block.cells == got[..., None])).any(-1)
            right = right | np.where(tied.any(-1), holds, got == NO_CELL)
        if may_read_nan_as_neg_inf:
            # An argmax then sees a tie between all the cells of a window that has nothing larger.
            has_a_number = (block.real & (block.values > -np.inf)).any(-1, keepdims=True)
            allowed = _winners(block.real & ~has_a_number, profile.ties)
            right = right | (allowed & (block.cells == got[..., None])).any(-1)
        return (right,)

    with np.errstate(all="ignore"):
        (value,) = windows.reduce(x, position)
    return Expected(value, value.dtype, also=lambda got: windows.reduce(x, is_a_winner, got)[0])


def expect_max_backward(x: Array, dy: Array, windows: Windows, profile: Profile) -> Expected:
    """Return all the right gradients of a maximum over any windows."""

    def shares(
        reading: _Reading, ties: str, block: Block, dy: Array, rounding: Precision
    ) -> Arrays:
        """Return each tap's share of dy under one reading and one tie rule, and its error."""
        _, tied = reading.find_tied(block)
        winners = _winners(tied, ties)
        if ties != "split":
            return np.where(winners, dy, 0), np.zeros(winners.shape)
        count = winners.sum(-1, keepdims=True)
        share = np.where(winners, dy / count, 0)
        return share, division_error(share, count, rounding)

    require_float("x", x)
    if not may_not_win(x).any():
        # Every choice of `nan` and `max_start` then has the same winners, so one is enough. A
        # single rule is judged cell by cell, whereas several rules need a search.
        profile = replace(profile, nan="propagate", max_start="identity")
    readings = _readings(x.dtype, profile)
    rules = [
        partial(shares, reading, ties) for reading in readings for ties in profile.accepted("ties")
    ]
    expected = expect_gradient(x, dy, windows, rules[0], profile)
    if len(rules) == 1:
        return expected
    return Expected(
        expected.value,
        x.dtype,
        expected.bound,
        partial(explained_by_rules, x, dy, windows, rules, profile),
    )


def may_not_win(x: Array) -> Array:
    """Mark the cells that some profile passes over: NaN, -inf and the lowest finite value."""
    with np.errstate(all="ignore"):
        return np.asarray(~(x > lowest_finite(x.dtype)))


class _Reading(NamedTuple):
    """One way in which a profile lets a kernel look for a window's winner."""

    flushing: Precision | None  # given if subnormal cells are read as zero
    nan: str  # "propagate" or "ignore"
    start: float  # the maximum of a window that no cell wins
    # This marks the numbers that displace the start. With None, every number does.
    beats_start: Callable[[Array, float], Array] | None

    @property
    def takes_nan_for_neg_inf(self) -> bool:
        """Return whether a window of NaN alone has the maximum -inf."""
        return self.nan == "ignore" and self.start == -np.inf and self.beats_start is not None

    def find_tied(self, block: Block) -> tuple[Array, Array]:
        """Return the cells as they are read, and a mask of the tied winners of each window."""
        cells = block.values
        if self.flushing:
            cells = np.where(self.flushing.flushable(cells), 0, cells)
        is_nan = cells != cells
        can_win = self.beats_start(cells, self.start) if self.beats_start else ~is_nan
        contenders = block.real & can_win
        best = cells.max(-1, keepdims=True, where=contenders, initial=self.start)
        if self.nan == "propagate":
            nan_wins = is_nan.any(-1)
        else:
            nan_wins = ~contenders.any(-1) & (self.beats_start is None)
        return cells, np.where(nan_wins[..., None], is_nan, contenders & (cells == best))


@cache
def _readings(dtype: np.dtype[Any], profile: Profile) -> tuple[_Reading, ...]:
    """Return the readings that a profile accepts. The reference's own answer follows the first."""
    flushings: list[Precision | None] = [None]
    if is_float(dtype) and profile.subnormals == "flush":
        flushings.append(precision(dtype, profile))
    starts: dict[str, list[tuple[float, Callable[[Array, float], Array] | None]]] = {
        "identity": [(lowest(dtype), None)],
        # A cell that equals the start loses to it in Caffe, and gets the gradient in mshadow.
        "lowest": [
            (lowest_finite(dtype), beats_start) for beats_start in (np.greater, np.greater_equal)
        ],
        "neg_inf": [(lowest(dtype), beats_start) for beats_start in (np.greater, np.greater_equal)],
    }
    return tuple(
        _Reading(flushing, nan, *start)
        for flushing in flushings
        for nan in profile.accepted("nan")
        for choice in profile.accepted("max_start")
        for start in starts[choice]
    )


def _winners(tied: Array, ties: str) -> Array:
    """Narrow a mask of tied taps to each window's first or last, if the rule for ties says so."""
    if ties not in ("first", "last"):
        return tied
    order = np.arange(1, tied.shape[-1] + 1)
    rank = tied * (order[::-1] if ties == "first" else order)
    winner: Array = tied & (rank == rank.max(-1, keepdims=True))
    return winner


def _is_unjudged(block: Block, profile: Profile) -> Array:
    """Mark the windows that have no real cell, if the profile leaves their value unspecified."""
    return np.asarray(~block.real.any(-1) & (profile.empty_window == "unspecified"))
