"""From a failing case to the simplest one that fails in the same way."""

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

# The first of these cases that is in scope and fails.
FirstFailing = Callable[[Sequence[Case]], Case | None]

_PLAIN_PATTERNS = ("ramp", "descending", "integers", "ones")
_BATCH = 24
_MOST_CALLS = 5_000
_WORK_PER_CALL = 8_000  # touching this many elements takes as long as any call does
_INPUTS_PER_CALL = 30


def shrink(
    case: Case,
    declared: Declaration,
    first_failing: FirstFailing,
    steps: int,
    calls: float = _MOST_CALLS,
    leaps: bool = True,
) -> Case:
    """At most `steps` of the cases that are tried will fail, and all cost about `calls` at most."""
    return _Shrinker(case, declared, first_failing, steps, min(calls, _MOST_CALLS)).run(leaps)


def cost(cases: Iterable[Case]) -> float:
    """In calls of a small case. Unlike time, this is the same on any machine."""
    return sum(
        1 + case.work / _WORK_PER_CALL + len(case.shapes) // _INPUTS_PER_CALL for case in cases
    )


def simplest_in(scope: Scope, case: Case) -> Case:
    """The simplest case in scope that this one leads to."""
    return shrink(case, scope.declared, lambda some: next(filter(scope.allows, some), None), 100)


class _Shrinker:
    def __init__(
        self,
        case: Case,
        declared: Declaration,
        first_failing: FirstFailing,
        steps: int,
        calls: float,
    ) -> None:
        self.best, self.family = case, case.family
        self._first_failing, self._steps, self._effort = first_failing, steps, calls
        self._is_callable = bool(declared.callables)  # then the seed also says how it is called
        self._tried: set[object] = set()
        self._options: dict[str, Sequence[Any]] = {
            "view": [None],
            "dtype": declared.dtypes_of(case.op),
            "profile": sorted(declared.profiles, key=lambda one: len(one.differences())),
            "pattern": _PLAIN_PATTERNS,
            **({"layout": declared.layouts} if self.family.has_layout else {}),
            **self.family.options,
        }

    def run(self, leaps: bool) -> Case:
        self._try(self._cases(self._leaps() if leaps else (), seeds=1))
        # The rest is kept for the values.
        self._effort -= (kept := self._effort / 5)
        self._descend()
        self._effort = max(self._effort, 0) + kept
        if sum(array.size for array in self.best.arrays()) <= MOST_LITERALS:
            self.best = self.best.with_arrays(self.best.arrays())
            self._effort -= kept / 2
            self._descend()
            self._effort = max(self._effort, 0) + kept / 2
            while self._try(with_simpler_values(self.best)):
                pass
        if self._is_callable:
            self._steps, self._effort = 1, math.inf
            self._try([replace(self.best, seed=SeedBits.USAGE.cleared(self.best.seed))])
        return self.best

    def _descend(self) -> None:
        while (
            self._try(self._cases(self._steps_down(), seeds=1))
            or self._try(self._cases(self._steps_down(), seeds=5))
            or self._try(self._cases(self._joint_steps(), seeds=1))
        ):
            pass

    def _try(self, candidates: Iterable[Case]) -> bool:
        """Adopt the first candidate that fails."""
        fresh = filter(self._is_new, candidates)
        while self._steps > 0 and (some := self._next_batch(fresh)):
            found = self._first_failing(some)
            ran = some if found is None else some[: [*map(id, some)].index(id(found)) + 1]
            self._tried.update(map(_recipe, ran))
            self._effort -= cost(ran)
            if found is not None:
                self.best, self._steps = found, self._steps - 1
                return True
        return False

    def _next_batch(self, candidates: Iterator[Case]) -> list[Case]:
        batch: list[Case] = []
        while len(batch) < _BATCH and cost(batch) < self._effort:
            if (case := next(candidates, None)) is None:
                break
            batch.append(case)
        return batch

    def _is_new(self, case: Case) -> bool:
        return _recipe(case) not in self._tried

    def _cases(self, changes: Iterable[Knobs], seeds: int) -> Iterator[Case]:
        """The simpler ones among these knobs. Values move with a shape, so each has variants."""
        best, limit, seen = self.best, _complexity(self.best), set()
        for knobs in changes:
            case = build(best.op, knobs, best.is_degenerate)
            if case is None or _recipe(case) in seen or case.work > max(4 * best.work, 30_000):
                continue
            seen.add(_recipe(case))
            if best.values is not None:
                variants = list(cropped(best, case))
            else:
                count = 1 if case.pattern in ("ramp", "ones") or case.work > 5_000 else seeds
                later = (SeedBits.VARIANT.advanced(case.seed, n) for n in range(count))
                variants = [replace(case, seed=seed) for seed in later]
            if variants and _complexity(variants[0]) < limit:
                yield from variants

    def _simplest(self, knobs: Knobs) -> Knobs:
        floors = {
            name: (floor,) * len(knobs[name]) if isinstance(knobs[name], tuple) else floor
            for name, floor in self.family.floors.items()
        }
        return {**knobs, **floors, **{name: some[0] for name, some in self._options.items()}}

    def _leaps(self) -> Iterator[Knobs]:
        """The simplest case, with up to two knobs as they were. Few steps matter for a crash."""
        knobs = self.best.knobs()
        simplest = self._simplest(knobs)
        differing = [name for name in knobs if knobs[name] != simplest[name]]
        for count in range(3):
            for kept in itertools.combinations(differing, count):
                yield {**simplest, **{name: knobs[name] for name in kept}}

    def _steps_down(self) -> Iterator[Knobs]:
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
        """Knobs that only move together, such as a size and the kernel that must fit it."""
        knobs, floors = self.best.knobs(), self.family.floors
        raised = [
            slot for slot in slots(knobs, self.family) if read(knobs, slot) != floors[slot[0]]
        ]
        for pair in itertools.combinations(raised, 2):
            room = [read(knobs, slot) - floors[slot[0]] for slot in pair]
            most = min(map(abs, room))
            cuts = [(cut, cut) for cut in (most, *(most >> n for n in range(1, most.bit_length())))]
            for cut in (tuple(map(abs, room)), *cuts, (1, 2), (2, 1)):
                moved = knobs
                for slot, left, by in zip(pair, room, cut, strict=True):
                    by = min(by, abs(left)) * (1 if left > 0 else -1)
                    moved = written(moved, slot, read(knobs, slot) - by)
                yield moved
        dice = Dice("shrink")
        for _ in range(150 if len(raised) > 2 else 0):
            moved = knobs
            for slot in raised:
                floor, value = floors[slot[0]], read(knobs, slot)
                moved = written(moved, slot, dice.pick([*_towards(floor, value)[:4], value]))
            yield moved


def _recipe(case: Case) -> object:
    values = case.values and repr(case.values)
    return case.p, case.shapes, case.dtype, case.pattern, case.seed, case.view, values


def _complexity(case: Case) -> tuple[object, ...]:
    knobs, family = case.knobs(), case.family
    entries = [
        abs(value - floor)
        for name, floor in family.floors.items()
        for value in (knobs[name] if isinstance(knobs[name], tuple) else [knobs[name] or 0])
    ]
    chosen = [
        options.index(knobs[name]) if knobs[name] in options else len(options)
        for name, options in family.options.items()
    ]
    profile = case.p.profile
    return (
        sum(max(math.prod(shape), 1) for shape in case.shapes),
        sum(map(bool, [*entries, *chosen])),
        sum(entries) + sum(chosen),
        case.view is not None,
        LAYOUTS.index(case.layout) if case.layout else len(entries),
        ALL_DTYPES.index(case.dtype),
        (len(profile.differences()), [*PROFILES, profile.name].index(profile.name)),
        [*_PLAIN_PATTERNS, case.pattern].index(case.pattern),
        entries,
    )


def _towards(floor: int, value: int) -> list[int]:
    """Values from `floor` up to `value`: the first few, then ever closer to it."""
    distance, sign = abs(value - floor), 1 if value > floor else -1
    closer = (distance - (distance >> n) for n in range(1, distance.bit_length()))
    powers = (2**n + extra - floor for n in range(3, distance.bit_length()) for extra in (0, 1))
    steps = {*range(min(distance, 6)), *closer, *powers, *range(max(distance - 4, 0), distance)}
    return [floor + sign * step for step in sorted(steps) if step < distance]


def _with_entries_dropped(knobs: Knobs, names: Iterable[str]) -> Iterator[Knobs]:
    """A stretch cut from one tuple, or from all that have the same length."""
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
