"""Max pooling: which cells win a window, and what follows for values, indices and gradients."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from .arrays import Array, is_float, lowest
from .expected import Expected, same
from .mixtures import explains
from .pool_params import Pool
from .profiles import Profile
from .rounding import Precision, precision
from .sums import division_error, expect_gradient
from .windows import NO_CELL, Arrays, Block, Windows, pool_windows


def max_pool(x: Array, p: Pool) -> Array:
    """The largest real cell of each window."""
    return expect_max_pool(x, p).answer()


def max_pool_indices(x: Array, p: Pool) -> Array:
    """Each winner's row-major position in its own (D, H, W) plane, or -1 for an empty window."""
    return expect_max_pool_indices(x, p).answer()


def max_pool_backward(x: Array, dy: Array, p: Pool) -> Array:
    """Each window gives dy to its winner."""
    return expect_max_pool_backward(x, dy, p).answer()


def expect_max_pool(x: Array, p: Pool) -> Expected:
    return expect_max(x, pool_windows(x.shape, p), p.profile)


def expect_max_pool_backward(x: Array, dy: Array, p: Pool) -> Expected:
    return expect_max_backward(x, dy, pool_windows(x.shape, p), p.profile)


def expect_max(x: Array, windows: Windows, profile: Profile) -> Expected:
    def largest(block: Block) -> Arrays:
        tied = _tied(block.values, block.real, profile.accepted("nan")[0])
        return (block.values.max(-1, where=tied, initial=lowest(x.dtype)).astype(x.dtype),)

    def is_a_winner(block: Block, got: Array) -> Arrays:
        right = _is_free(block, profile)
        for cells, tied in _readings(block, x, profile):
            holds = same(block.values, got[..., None]) | same(cells, got[..., None])
            right = right | (tied & holds).any(-1)
        return (right,)

    with np.errstate(all="ignore"):
        (value,) = windows.reduce(x, largest)
    return Expected(value, x.dtype, also=lambda got: windows.reduce(x, is_a_winner, got)[0])


def expect_max_pool_indices(x: Array, p: Pool) -> Expected:
    windows, profile = pool_windows(x.shape, p), p.profile

    def position(block: Block) -> Arrays:
        tied = _tied(block.values, block.real, profile.accepted("nan")[0])
        winner = _winners(tied, "last" if profile.ties == "last" else "first")
        return (np.where(winner, block.cells, NO_CELL).max(-1),)

    def is_a_winner(block: Block, got: Array) -> Arrays:
        right = _is_free(block, profile)
        for cells, tied in _readings(block, x, profile):
            # The rule for ties does not order NaNs.
            allowed = _winners(tied, profile.ties) | (tied & (cells != cells))
            right = right | (allowed & (block.cells == got[..., None])).any(-1)
        return (right,)

    with np.errstate(all="ignore"):
        (value,) = windows.reduce(x, position)
    return Expected(value, value.dtype, also=lambda got: windows.reduce(x, is_a_winner, got)[0])


def expect_max_backward(x: Array, dy: Array, windows: Windows, profile: Profile) -> Expected:
    def shares(reading: int, ties: str, block: Block, dy: Array, rounding: Precision) -> Arrays:
        _, tied = list(_readings(block, x, profile))[reading]
        winners = _winners(tied, ties)
        if ties != "split":
            return np.where(winners, dy, 0), np.zeros(winners.shape)
        count = winners.sum(-1, keepdims=True)
        share = np.where(winners, dy / count, 0)
        return share, division_error(share, count, rounding)

    readings = len(profile.accepted("nan")) * (2 if profile.subnormals == "flush" else 1)
    rules = [partial(shares, i, ties) for i in range(readings) for ties in profile.accepted("ties")]
    expected = expect_gradient(x, dy, windows, rules[0], profile)
    if len(rules) == 1:
        return expected
    return Expected(
        expected.value, x.dtype, expected.bound, partial(explains, x, dy, windows, rules, profile)
    )


def _tied(cells: Array, real: Array, nan: str) -> Array:
    """Marks the real cells that share the win of their window."""
    is_nan = cells != cells
    numbers = real & ~is_nan
    best = cells.max(-1, keepdims=True, where=numbers, initial=lowest(cells.dtype))
    nan_wins = is_nan.any(-1) if nan == "propagate" else ~numbers.any(-1)
    return np.asarray(np.where(nan_wins[..., None], is_nan, numbers & (cells == best)))


def _winners(tied: Array, ties: str) -> Array:
    if ties not in ("first", "last"):
        return tied
    order = np.arange(1, tied.shape[-1] + 1)
    rank = tied * (order[::-1] if ties == "first" else order)
    winner: Array = tied & (rank == rank.max(-1, keepdims=True))
    return winner


def _readings(block: Block, x: Array, profile: Profile) -> Iterator[tuple[Array, Array]]:
    """The cells, and those among them that tie, in each way that the profile lets them be read."""
    readings = [block.values]
    if is_float(x.dtype) and profile.subnormals == "flush":
        readings.append(
            np.where(precision(x.dtype, profile).flushable(block.values), 0, block.values)
        )
    for cells in readings:
        for nan in profile.accepted("nan"):
            yield cells, _tied(cells, block.real, nan)


def _is_free(block: Block, profile: Profile) -> Array:
    return np.asarray(~block.real.any(-1) & (profile.empty_window == "unspecified"))
