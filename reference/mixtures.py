"""Judges the gradient of a maximum when each window may follow a different rule.

A *rule* says how a window shares dy among its cells. A profile such as `ties="any"` accepts several
rules, and a *mixture* is a choice of one rule for each window. Overlapping windows add up, so no
cell can be judged alone: each plane (one channel of one batch item) is judged as a whole.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from .arrays import Array
from .profiles import Profile
from .rounding import Precision, precision
from .sums import expect_gradient, sum_bound
from .windows import Arrays, Block, Windows

# A rule takes a block of windows and their dy, and returns each tap's share and its error.
Rule = Callable[[Block, Array, Precision], Arrays]

# The search is exponential at worst. A plane that it cannot decide in this many steps has every
# cell within reach of some mixture, and gets the benefit of the doubt.
_STEPS_PER_WINDOW = 200
_STEPS_PER_CASE = 10_000


def explained_by_rules(
    x: Array, dy: Array, windows: Windows, rules: Sequence[Rule], profile: Profile, got: Array
) -> Array:
    """Return a mask, shaped like x, of the planes of `got` that some mixture of rules gives.

    The cheap tests come first: whether one rule gives a whole plane, and then whether each cell is
    within the range that the rules allow. Only the planes that remain are searched.
    """
    planes, gradients, results = (windows.to_planes(array) for array in (x, dy, got))
    fits_one_rule = np.zeros(len(planes), bool)
    for rule in rules:
        wrong = expect_gradient(x, dy, windows, rule, profile).wrong(got)
        fits_one_rule |= ~windows.to_planes(wrong).any(-1)
        if fits_one_rule.all():
            return np.ones(x.shape, bool)

    rounding = precision(x.dtype, profile)
    low, high = map(windows.to_planes, _reachable_range(x, dy, windows, rules, rounding))
    results = results.astype(np.float64)
    possible = fits_one_rule | ((low <= results) & (results <= high)).all(-1)
    search = _MixtureSearch(windows, rules, rounding)
    for index in np.flatnonzero(~fits_one_rule):
        # One wrong plane decides the case, so the later ones are not searched.
        if search.steps_left > 0 and possible.all():
            plane = planes[index], gradients[index], low[index], high[index]
            possible[index] = search.can_give(results[index], *plane)
    return windows.from_planes(np.repeat(possible, planes.shape[1]), x.shape)


def _reachable_range(
    x: Array, dy: Array, windows: Windows, rules: Sequence[Rule], rounding: Precision
) -> Arrays:
    """Return the least and the most that each cell may get under any mixture, with rounding."""

    def terms(block: Block, dy: Array) -> Arrays:
        shares, errors = np.array([rule(block, dy, rounding) for rule in rules]).swapaxes(0, 1)
        sizes = np.abs(shares)
        errors += sizes * (rounding.flushable(dy) | rounding.flushable(shares))
        return shares.min(0), shares.max(0), sizes.max(0), shares.any(0), errors.max(0)

    def finish(low: Array, high: Array, magnitude: Array, count: Array, error: Array) -> Arrays:
        reach = np.maximum(np.abs(low), np.abs(high))
        # The bound is doubled, because the search's own running sums round too.
        bound = 2 * sum_bound(reach, magnitude, count, error, rounding)
        return low - bound, high + bound

    return windows.spread(x, dy, terms, finish)


class _MixtureSearch:
    """Searches for mixtures, within a budget of steps that all the planes of a case share."""

    def __init__(self, windows: Windows, rules: Sequence[Rule], rounding: Precision) -> None:
        self.steps_left = _STEPS_PER_CASE
        self._windows = windows
        self._rules = rules
        self._rounding = rounding

    def can_give(self, got: Array, x: Array, dy: Array, low: Array, high: Array) -> bool:
        """Return False if no mixture gives the plane `got`, and True if one does or steps run out.

        The search is depth first, over the windows on which the rules disagree. `low` and `high`
        hold the range that each cell can still reach. Choosing a window's shares narrows them in
        place, and the search backtracks when `got` falls outside.
        """
        choices = list(itertools.islice(self._choices(x, dy), self.steps_left))
        self.steps_left -= len(choices)
        # For each window that is decided: its option, and its cells' ranges before that.
        decided: list[tuple[int, Array, Array]] = []
        option = 0
        for _ in range(min(_STEPS_PER_WINDOW * len(choices), self.steps_left)):
            if len(decided) == len(choices):
                break
            self.steps_left -= 1
            cells, options = choices[len(decided)]
            if option < len(options):
                new_low = low[cells] + (options[option] - options.min(0))
                new_high = high[cells] + (options[option] - options.max(0))
                if ((new_low <= got[cells]) & (got[cells] <= new_high)).all():
                    decided.append((option, low[cells], high[cells]))
                    low[cells] = new_low
                    high[cells] = new_high
                    option = 0
                else:
                    option += 1
            elif decided:
                # No option fits this window, so the search goes back to the previous window's next
                # option.
                cells, _options = choices[len(decided) - 1]
                option, low[cells], high[cells] = decided.pop()
                option += 1
            else:
                return False
        return True

    def _choices(self, x: Array, dy: Array) -> Iterator[tuple[Array, Array]]:
        """Yield the cells of each window on which the rules disagree, and its distinct options.

        An option is a row with a share of dy for each of those cells.
        """
        for block in self._windows.blocks(x[None]):
            gradient = dy[None, block.rows, None].astype(np.float64)
            shares = np.array([rule(block, gradient, self._rounding)[0][0] for rule in self._rules])
            for window in np.flatnonzero((shares != shares[0]).any((0, 2))):
                real = block.real[window]
                rows = dict.fromkeys(map(tuple, shares[:, window, real].tolist()))
                yield block.cells[window, real], np.array(list(rows))
