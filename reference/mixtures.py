"""Whether a gradient is right when each window may follow a rule of its own (`ties="any"`)."""

import itertools
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from .arrays import Array
from .profiles import Profile
from .rounding import Precision, precision
from .sums import expect_gradient, sum_bound
from .windows import Arrays, Block, Windows

Rule = Callable[[Block, Array, Precision], Arrays]

# The search is exponential at worst. A plane that it cannot decide in this many steps has every
# cell within reach of some mixture, and gets the benefit of the doubt.
_STEPS_PER_WINDOW, _STEPS_PER_CASE = 200, 10_000


def explains(
    x: Array, dy: Array, windows: Windows, rules: Sequence[Rule], profile: Profile, got: Array
) -> Array:
    """Marks the planes of `got` that some choice of one rule for each window gives."""
    planes, gradients, results = (windows.to_planes(array) for array in (x, dy, got))
    right = np.zeros(len(planes), bool)
    for rule in rules:
        wrong = expect_gradient(x, dy, windows, rule, profile).wrong(got)
        right |= ~windows.to_planes(wrong).any(-1)
        if right.all():
            return np.ones(x.shape, bool)

    rounding = precision(x.dtype, profile)
    low, high = map(windows.to_planes, _reach(x, dy, windows, rules, rounding))
    results = results.astype(np.float64)
    possible = right | ((low <= results) & (results <= high)).all(-1)
    search = _Search(windows, rules, rounding)
    for index in np.flatnonzero(~right):
        # One wrong plane decides the case, so the later ones are not searched.
        if search.steps > 0 and possible.all():
            plane = planes[index], gradients[index], low[index], high[index]
            possible[index] = search.can_give(results[index], *plane)
    return windows.from_planes(np.repeat(possible, planes.shape[1]), x.shape)


def _reach(
    x: Array, dy: Array, windows: Windows, rules: Sequence[Rule], rounding: Precision
) -> Arrays:
    """The least and the most that each cell may get."""

    def terms(block: Block, dy: Array) -> Arrays:
        shares, errors = np.array([rule(block, dy, rounding) for rule in rules]).swapaxes(0, 1)
        sizes = np.abs(shares)
        errors += sizes * (rounding.flushable(dy) | rounding.flushable(shares))
        return shares.min(0), shares.max(0), sizes.max(0), shares.any(0), errors.max(0)

    def finish(low: Array, high: Array, magnitude: Array, count: Array, error: Array) -> Arrays:
        reach = np.maximum(np.abs(low), np.abs(high))
        # Doubled, because the search's own running sums round too.
        bound = 2 * sum_bound(reach, magnitude, count, error, rounding)
        return low - bound, high + bound

    return windows.spread(x, dy, terms, finish)


class _Search:
    def __init__(self, windows: Windows, rules: Sequence[Rule], rounding: Precision) -> None:
        self.steps = _STEPS_PER_CASE
        self._windows, self._rules, self._rounding = windows, rules, rounding

    def can_give(self, got: Array, x: Array, dy: Array, low: Array, high: Array) -> bool:
        """Depth first, keeping each cell of a plane within the range that is still open to it."""
        choices = list(itertools.islice(self._choices(x, dy), self.steps))
        self.steps -= len(choices)
        taken: list[tuple[int, Array, Array]] = []
        option = 0
        for _ in range(min(_STEPS_PER_WINDOW * len(choices), self.steps)):
            if len(taken) == len(choices):
                break
            self.steps -= 1
            cells, options = choices[len(taken)]
            if option < len(options):
                new_low = low[cells] + (options[option] - options.min(0))
                new_high = high[cells] + (options[option] - options.max(0))
                if ((new_low <= got[cells]) & (got[cells] <= new_high)).all():
                    taken.append((option, low[cells], high[cells]))
                    low[cells], high[cells], option = new_low, new_high, -1
            elif taken:
                cells, _options = choices[len(taken) - 1]
                option, low[cells], high[cells] = taken.pop()
            else:
                return False
            option += 1
        return True

    def _choices(self, x: Array, dy: Array) -> Iterator[tuple[Array, Array]]:
        """For each tied window: its cells, and the distinct rows of shares that rules give them."""
        for block in self._windows.blocks(x[None]):
            gradient = dy[None, block.rows, None].astype(np.float64)
            shares = np.array([rule(block, gradient, self._rounding)[0][0] for rule in self._rules])
            for window in np.flatnonzero((shares != shares[0]).any((0, 2))):
                real = block.real[window]
                rows = dict.fromkeys(map(tuple, shares[:, window, real].tolist()))
                yield block.cells[window, real], np.array(list(rows))
