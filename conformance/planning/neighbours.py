"""Cases near a shrunk one, whose outcomes show which of its settings the failure needs.

A step is a small change to a case's knobs, its named settings. A slot is one integer among the
knobs, and a knob's floor is its simplest value.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from ..generators.family import Dice, Knobs, View
from ..generators.knobs import Slot, filled, read, slots, with_axes_reversed, written
from ..ops.case import Case
from .declaration import Declaration
from .mutations import repaired
from .shrink_values import cropped

Step = Callable[[Knobs], Knobs]

_SMALL_WORK = 10_000  # A nearby case may always touch this many elements.
_MOST_LITERALS = 1_000  # A nearby case with literal values may have this many elements.
_PATTERNS = ("uniform", "integers", "negative", "ones", "ramp")  # the other values to try


class Neighbours:
    """Makes the cases near one case, each only once. Literal values are carried over to them."""

    def __init__(self, case: Case, declared: Declaration) -> None:
        self._case = case
        self._dice = Dice("neighbours")
        self._seen = {_recipe(case)}
        self._steps = [steps for steps in _steps_by_setting(case, declared) if steps]

    def one_step(self) -> Iterator[Case]:
        """Return the cases one step away, starting with the nearest value of every setting."""
        turns = itertools.chain.from_iterable(itertools.zip_longest(*self._steps))
        return filter(None, (self._after(self._case, step) for step in turns if step))

    def further(self, failing: Sequence[Case], tries: int) -> Iterator[Case]:
        """Yield cases that are one random step away from a failing one.

        Each setting is as likely to change, however many values it has.
        """
        dice = self._dice
        for _ in range(tries):
            if case := self._after(dice.pick(failing), dice.pick(dice.pick(self._steps))):
                yield case

    def _after(self, start: Case, step: Step) -> Case | None:
        """Return the case that a step leads to, if it is valid, cheap and new."""
        before = start.knobs()
        try:
            knobs = step(before)
        except IndexError:  # An earlier step has taken away that axis.
            return None
        case = repaired(start, knobs)
        if case is None or case.effort > most_work_near(self._case):
            return None
        if start.values is not None and knobs["pattern"] == before["pattern"]:
            case = next(cropped(start, case), None) if case.size <= _MOST_LITERALS else None
        if case is None or _recipe(case) in self._seen:
            return None
        self._seen.add(_recipe(case))
        return case


def most_work_near(case: Case) -> int:
    """Return how many elements a case near this one may touch, so that it stays cheap to run."""
    return max(3 * case.effort, _SMALL_WORK)


def _recipe(case: Case) -> object:
    """Return a key that is the same for cases that differ only in their seed or literals."""
    return case.p, case.shapes, case.dtype, case.pattern, case.view, case.form


def _steps_by_setting(case: Case, declared: Declaration) -> Iterator[list[Step]]:
    """Yield, for each setting of the case, the steps that change it."""
    knobs = case.knobs()
    family = case.family
    options = {
        **family.options,
        "dtype": declared.dtypes_of(case.op),
        "profile": declared.profiles_of(case.op),
        "pattern": _PATTERNS,
        "layout": declared.layouts_of(case.op),
        "view": (None, *(View(kind, 0) for kind in declared.views[:2])),
        "form": (None, *declared.forms.get(case.op, ())),
    }
    for name, values in options.items():
        yield [partial(_set, name, value) for value in values if value != knobs.get(name)]
    places = list(slots(knobs, family))
    for slot in places:
        yield [
            partial(_write, [slot], nearby)
            for nearby in values_near(read(knobs, slot), family.floors[slot[0]])
        ]
    for name, floor in family.floors.items():
        if not isinstance(entries := knobs[name], tuple):
            continue
        if case.layout:
            yield [partial(_fill, name, max(entries) + extra) for extra in (0, 1, 2, 3)]
        elif len(entries) <= 4:
            yield [partial(_set, name, (*entries, *extra)) for extra in ((floor,), (2,), (2, 3))]
    if case.layout:
        yield [with_axes_reversed]
    # Two equal slots also grow together, since the failure may need them to be equal.
    raised = [slot for slot in places if read(knobs, slot) > family.floors[slot[0]]]
    for pair in itertools.combinations(raised[:6], 2):
        if (value := read(knobs, pair[0])) == read(knobs, pair[1]):
            yield [partial(_write, pair, value + extra) for extra in (1, 2, 5)]


def values_near(value: int, floor: int) -> list[int]:
    """Return other values for an integer knob, near ones first, none further below `floor`."""
    near = (value - 1, value + 1, value + 2, 2 * value, value + 3, value - 2, value + 4, value // 2)
    far = (value + 7, 3 * value, value + 16, value + 32)
    return [
        number
        for number in dict.fromkeys((*near, floor, *far))
        if number != value and number >= min(floor, value)
    ]


def _set(name: str, value: object, knobs: Knobs) -> Knobs:
    return {**knobs, name: value}


def _fill(name: str, value: int, knobs: Knobs) -> Knobs:
    return filled(knobs, name, value)


def _write(places: Sequence[Slot], value: int, knobs: Knobs) -> Knobs:
    for slot in places:
        knobs = written(knobs, slot, value)
    return knobs
