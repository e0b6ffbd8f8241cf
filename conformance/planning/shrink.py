"""Shrinks a failing case to the simplest one that fails in the same way.

Shrinking changes the case's knobs, its named settings. An integer knob moves towards its floor,
which is its simplest value, and any other knob towards its first option. A slot is one integer
among the knobs. Last, the values in the arrays are simplified.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from ...reference.arrays import ALL_DTYPES, LAYOUTS
from ...reference.profiles import PROFILES
from ..generators.family import Dice, Knobs
from ..generators.knobs import read, slots, with_axes_reversed, written
from ..generators.seed_bits import SeedBits
from ..ops.case import Case
from .declaration import Declaration
from .scope import Scope, build
from .shrink_values import MOST_LITERALS, cropped, with_simpler_values

# Such a function returns the first of the given cases that is in scope and fails, or None.
FirstFailing = Callable[[Sequence[Case]], Case | None]

_PLAIN_PATTERNS = ("ramp", "descending", "integers", "ones")  # the easiest to read first
_BATCH = 24  # Candidates are handed over to be run this many at a time.
_MOST_CALLS = 5_000  # No shrink costs more than about this many calls of a small case.
_WORK_PER_CALL = 8_000  # Touching this many elements takes as long as a small call does.


def shrink(
    case: Case,
    declared: Declaration,
    first_failing: FirstFailing,
    steps: int,
    calls: float = _MOST_CALLS,
    leaps: bool = True,
) -> Case:
    """Return the simplest case found that still fails.

    At most `steps` of the cases that are tried will fail, and together they cost about `calls` at
    most. With `leaps`, the first tries reset nearly all knobs at once.
    """
    return _Shrinker(case, declared, first_failing, steps, min(calls, _MOST_CALLS)).run(leaps)


def cost(cases: Iterable[Case]) -> float:
    """Return the cost of the cases, in calls of a small case. Unlike time, it is reproducible."""
    return sum(
        1 + case.effort / _WORK_PER_CALL + case.family.overhead(case.shapes) for case in cases
    )


def simplest_in(scope: Scope, case: Case) -> Case:
    """Return the simplest case in scope that this one can be shrunk to."""
    return shrink(case, scope.declared, lambda cases: next(filter(scope.allows, cases), None), 100)


class _Shrinker:
    """One greedy search. `best` is the simplest failing case so far."""

    def __init__(
        self,
        case: Case,
        declared: Declaration,
        first_failing: FirstFailing,
        steps: int,
        calls: float,
    ) -> None:
        self.best = case
        self.family = case.family
        self._first_failing = first_failing
        self._steps_left = steps
        self._calls_left = calls
        # For a plain callable, some bits of the seed say how it is called.
        self._is_callable = bool(declared.callables)
        self._tried: set[object] = set()
        self._options: dict[str, Sequence[Any]] = {
            "view": [None],
            "form": [None],
            "dtype": declared.dtypes_of(case.op),
            "profile": sorted(
                declared.profiles_of(case.op), key=lambda profile: len(profile.differences())
            ),
            "pattern": _PLAIN_PATTERNS,
            **({"layout": declared.layouts_of(case.op)} if self.family.has_layout else {}),
            **self.family.options,
        }

    def run(self, leaps: bool) -> Case:
        """Shrink the knobs, then the values, then the way in which a plain callable is called."""
        if leaps:
            self._adopt_first_failing(self._simpler_cases(self._leaps(), seeds=1))
        kept_for_values = self._calls_left / 5
        self._calls_left -= kept_for_values
        self._descend()
        self._calls_left = max(self._calls_left, 0) + kept_for_values
        if sum(math.prod(operand.shape) for operand in self.best.operands) <= MOST_LITERALS:
            # Literal values are cropped with the shape, where a pattern would be laid out anew.
            self.best = self.best.with_arrays(self.best.arrays())
            self._calls_left -= kept_for_values / 2
            self._descend()
            self._calls_left = max(self._calls_left, 0) + kept_for_values / 2
            while self._adopt_first_failing(with_simpler_values(self.best)):
                pass
        if self._is_callable:
            self._steps_left = 1
            self._calls_left = math.inf
            plain_call = replace(self.best, seed=SeedBits.USAGE.cleared(self.best.seed))
            self._adopt_first_failing([plain_call])
        return self.best

    def _descend(self) -> None:
        """Simplify the knobs until no simpler case fails, trying the cheaper moves first."""
        while (
            self._adopt_first_failing(self._simpler_cases(self._steps_down(), seeds=1))
            or self._adopt_first_failing(self._simpler_cases(self._steps_down(), seeds=5))
            or self._adopt_first_failing(self._simpler_cases(self._joint_steps(), seeds=1))
        ):
            pass

    def _adopt_first_failing(self, candidates: Iterable[Case]) -> bool:
        """Make the first candidate that fails the best case, and return whether there was one."""
        untried = filter(self._is_new, candidates)
        while self._steps_left > 0 and (batch := self._next_batch(untried)):
            failing = self._first_failing(batch)
            ran = batch if failing is None else batch[: [*map(id, batch)].index(id(failing)) + 1]
            self._tried.update(map(_recipe, ran))
            self._calls_left -= cost(ran)
            if failing is not None:
                self.best = failing
                self._steps_left -= 1
                return True
        return False

    def _next_batch(self, candidates: Iterator[Case]) -> list[Case]:
        """Take as many candidates as a batch holds and the remaining calls pay for."""
        batch: list[Case] = []
        while len(batch) < _BATCH and cost(batch) < self._calls_left:
            if (case := next(candidates, None)) is None:
                break
            batch.append(case)
        return batch

    def _is_new(self, case: Case) -> bool:
        return _recipe(case) not in self._tried

    def _simpler_cases(self, changes: Iterable[Knobs], seeds: int) -> Iterator[Case]:
        """Yield the cases of these knobs that are simpler than the best one.

        A new shape moves the values that the failure may need, so each case is tried with up to
        `seeds` seeds, or with literal values cropped from either end.
        """
        best = self.best
        limit = _complexity(best)
        seen = set()
        for knobs in changes:
            case = build(best.op, knobs, best.is_degenerate)
            if case is None or _recipe(case) in seen or case.effort > max(4 * best.effort, 30_000):
                continue
            seen.add(_recipe(case))
            if best.values is not None:
                variants = list(cropped(best, case))
            else:
                count = 1 if case.pattern in ("ramp", "ones") or case.work > 5_000 else seeds
                variant_seeds = (
                    SeedBits.VARIANT.advanced(case.seed, step) for step in range(count)
                )
                variants = [replace(case, seed=seed) for seed in variant_seeds]
            if variants and _complexity(variants[0]) < limit:
                yield from variants

    def _simplest(self, knobs: Knobs) -> Knobs:
        """Return the knobs with each at its floor or its first option."""
        floors = {
            name: (floor,) * len(knobs[name]) if isinstance(knobs[name], tuple) else floor
            for name, floor in self.family.floors.items()
        }
        return {**knobs, **floors, **{name: values[0] for name, values in self._options.items()}}

    def _leaps(self) -> Iterator[Knobs]:
        """Yield the simplest knobs, with up to two of them left as they are.

        This saves steps, which matters for a crash, where each failing step ends a process.
        """
        knobs = self.best.knobs()
        simplest = self._simplest(knobs)
        differing = [name for name in knobs if knobs[name] != simplest[name]]
        for count in range(3):
            for kept in itertools.combinations(differing, count):
                yield {**simplest, **{name: knobs[name] for name in kept}}

    def _steps_down(self) -> Iterator[Knobs]:
        """Yield the best case's knobs with one simplification each."""
        knobs = self.best.knobs()
        simplest = self._simplest(knobs)
        yield from ({**knobs, name: simplest[name]} for name in simplest)
        yield from _with_entries_dropped(knobs, self.family.floors)
        for slot in slots(knobs, self.family):
            for value in _towards(self.family.floors[slot[0]], read(knobs, slot)):
                yield written(knobs, slot, value)
        for name, options in self._options.items():
            yield from ({**knobs, name: option} for option in options)
        if self.family.has_layout:
            yield with_axes_reversed(knobs)

    def _joint_steps(self) -> Iterator[Knobs]:
        """Yield changes to several slots at once, such as a size and the kernel that fits it."""
        knobs = self.best.knobs()
        floors = self.family.floors
        raised = [
            slot for slot in slots(knobs, self.family) if read(knobs, slot) != floors[slot[0]]
        ]
        for pair in itertools.combinations(raised, 2):
            distances = [read(knobs, slot) - floors[slot[0]] for slot in pair]
            most = min(map(abs, distances))
            cuts = [(cut, cut) for cut in (most, *(most >> n for n in range(1, most.bit_length())))]
            for cut in (tuple(map(abs, distances)), *cuts, (1, 2), (2, 1)):
                moved = knobs
                for slot, distance, step in zip(pair, distances, cut, strict=True):
                    step = min(step, abs(distance)) * (1 if distance > 0 else -1)
                    moved = written(moved, slot, read(knobs, slot) - step)
                yield moved
        if len(raised) <= 2:
            return
        dice = Dice("shrink")
        for _ in range(150):
            moved = knobs
            for slot in raised:
                floor = floors[slot[0]]
                value = read(knobs, slot)
                moved = written(moved, slot, dice.pick([*_towards(floor, value)[:4], value]))
            yield moved


def _recipe(case: Case) -> object:
    """Return a hashable key that tells cases apart, so that none is tried twice."""
    values = case.values and repr(case.values)
    return case.p, case.shapes, case.dtype, case.pattern, case.seed, case.view, case.form, values


def _complexity(case: Case) -> tuple[object, ...]:
    """Return a key by which simpler cases sort first.

    The number of elements counts most, then how many knobs are not at their simplest, and then how
    far from it they are.
    """
    knobs = case.knobs()
    family = case.family
    distances = [
        abs(value - floor)
        for name, floor in family.floors.items()
        for value in (knobs[name] if isinstance(knobs[name], tuple) else [knobs[name] or 0])
    ]
    option_ranks = [
        options.index(knobs[name]) if knobs[name] in options else len(options)
        for name, options in family.options.items()
    ]
    profile = case.p.profile
    return (
        sum(max(math.prod(shape), 1) for shape in case.shapes),
        sum(map(bool, [*distances, *option_ranks])),
        sum(distances) + sum(option_ranks),
        case.view is not None,
        case.form is not None,
        LAYOUTS.index(case.layout) if case.layout else len(distances),
        ALL_DTYPES.index(case.dtype),
        (len(profile.differences()), [*PROFILES, profile.name].index(profile.name)),
        [*_PLAIN_PATTERNS, case.pattern].index(case.pattern),
        distances,
    )


def _towards(floor: int, value: int) -> list[int]:
    """Return values to try in place of `value`, starting at `floor` and ending next to `value`."""
    distance = abs(value - floor)
    sign = 1 if value > floor else -1
    closer = (distance - (distance >> n) for n in range(1, distance.bit_length()))
    powers = (2**n + extra - floor for n in range(3, distance.bit_length()) for extra in (0, 1))
    steps = {*range(min(distance, 6)), *closer, *powers, *range(max(distance - 4, 0), distance)}
    return [floor + sign * step for step in sorted(steps) if step < distance]


def _with_entries_dropped(knobs: Knobs, names: Iterable[str]) -> Iterator[Knobs]:
    """Yield the knobs with a run of entries cut from one tuple, or from all of one length."""
    tuples = [name for name in names if isinstance(knobs[name], tuple)]
    for length in sorted({len(knobs[name]) for name in tuples} - {0}):
        alike = [name for name in tuples if len(knobs[name]) == length]
        widths = sorted({max(length >> n, 1) for n in range(length.bit_length())}, reverse=True)
        for width in widths:
            starts = range(0, length, width)
            for start in sorted({*starts[:4], *starts[-4:]}):
                for group in [alike, *([name] for name in alike if len(alike) > 1)]:
                    cut = {
                        name: knobs[name][:start] + knobs[name][start + width :] for name in group
                    }
                    yield {**knobs, **cut}
