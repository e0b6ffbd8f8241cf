"""Cases near a shrunk one, whose outcomes show which of its settings the failure needs."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from ..generators.family import Dice, Knobs
from ..generators.knobs import Slot, filled, read, slots, with_axes_reversed, written
from ..ops.case import Case, View
from .declaration import Declaration
from .mutations import repaired
from .shrink_values import cropped

Step = Callable[[Knobs], Knobs]

_SMALL_WORK = 10_000
_MOST_LITERALS = 1_000
_PATTERNS = ("uniform", "integers", "negative", "ones", "ramp")


class Neighbours:
    def __init__(self, case: Case, declared: Declaration) -> None:
        """The neighbours of a case with literal values repeat those values."""
        self._case, self._dice = case, Dice("neighbours")
        self._seen = {_recipe(case)}
        self._steps = [steps for steps in _steps_by_setting(case, declared) if steps]

    def one_step(self) -> Iterator[Case]:
        """The nearest values of every setting come first."""
        turns = itertools.chain.from_iterable(itertools.zip_longest(*self._steps))
        return filter(None, (self._after(self._case, step) for step in turns if step))

    def further(self, failing: Sequence[Case], tries: int) -> Iterator[Case]:
        """A step from those that fail. Each setting is as likely, however many values it has."""
        dice = self._dice
        for _ in range(tries):
            if case := self._after(dice.pick(failing), dice.pick(dice.pick(self._steps))):
                yield case

    def _after(self, start: Case, step: Step) -> Case | None:
        try:
            knobs = step(before := start.knobs())
        except IndexError:  # an earlier step has taken away that axis
            return None
        case = repaired(start, knobs)
        if case is None or case.work > most_work_near(self._case):
            return None
        if start.values is not None and knobs["pattern"] == before["pattern"]:
            case = next(cropped(start, case), None) if case.size <= _MOST_LITERALS else None
        if case is None or _recipe(case) in self._seen:
            return None
        self._seen.add(_recipe(case))
        return case


def most_work_near(case: Case) -> int:
    return max(3 * case.work, _SMALL_WORK)


def _recipe(case: Case) -> object:
    return case.p, case.shapes, case.dtype, case.pattern, case.view


def _steps_by_setting(case: Case, declared: Declaration) -> Iterator[list[Step]]:
    knobs, family = case.knobs(), case.family
    options = {
        **family.options,
        "dtype": declared.dtypes_of(case.op),
        "profile": declared.profiles,
        "pattern": _PATTERNS,
        "layout": declared.layouts if case.layout else (),
        "view": (None, View("stepped", 0), View("transposed", 0)) if declared.strided else (),
    }
    for name, values in options.items():
        yield [partial(_set, name, value) for value in values if value != knobs.get(name)]
    places = list(slots(knobs, family))
    for slot in places:
        yield [
            partial(_write, [slot], n)
            for n in values_near(read(knobs, slot), family.floors[slot[0]])
        ]
    for name, floor in family.floors.items():
        if not isinstance(entries := knobs[name], tuple):
            continue
        if case.layout:
            yield [partial(_fill, name, max(entries) + more) for more in (0, 1, 2, 3)]
        elif len(entries) <= 4:
            yield [partial(_set, name, (*entries, *more)) for more in ((floor,), (2,), (2, 3))]
    if case.layout:
        yield [with_axes_reversed]
    raised = [slot for slot in places if read(knobs, slot) > family.floors[slot[0]]]
    for pair in itertools.combinations(raised[:6], 2):
        if (value := read(knobs, pair[0])) == read(knobs, pair[1]):
            yield [partial(_write, pair, value + more) for more in (1, 2, 5)]


def values_near(value: int, floor: int) -> list[int]:
    near = (value - 1, value + 1, value + 2, 2 * value, value + 3, value - 2, value + 4, value // 2)
    far = (value + 7, 3 * value, value + 16, value + 32)
    return [n for n in dict.fromkeys((*near, floor, *far)) if n != value and n >= min(floor, value)]


def _set(name: str, value: object, knobs: Knobs) -> Knobs:
    return {**knobs, name: value}


def _fill(name: str, value: int, knobs: Knobs) -> Knobs:
    return filled(knobs, name, value)


def _write(places: Sequence[Slot], value: int, knobs: Knobs) -> Knobs:
    for slot in places:
        knobs = written(knobs, slot, value)
    return knobs
