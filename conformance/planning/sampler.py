"""Draws random cases inside a backend's scope, however narrow that is.

The scope is the set of cases that the backend declares and supports. A case is built from knobs,
its named settings, and its work is about how many elements it touches. `find_anchors` first
searches for a few cases in scope, the anchors. Where fresh draws then mostly miss the scope,
`Sampler` grafts: it copies some fresh knobs onto an anchor.
"""

from collections.abc import Sequence
from typing import Any

from ..generators.family import Dice, Family, Knobs, View
from ..generators.knobs import filled, with_integer
from ..ops.call_forms import PYTHON_SCALAR
from ..ops.case import Case
from ..ops.patterns import PATTERNS
from ..ops.table import OPS
from ..ops.traits import FAR_STRIDED
from .declaration import Declaration
from .scope import Scope, build

# The search wants this many anchors, within _ANCHOR_DRAWS draws.
_ANCHORS = 48
_ANCHOR_DRAWS = 4_000
# If it has found none by then, it goes on until this many draws, and settles for one.
_LAST_RESORT_DRAWS = 16_000
# These sizes are tried where `supports` and the conditions mention no number.
_USUAL_SIZES = (1, 2, 3, 4, 7, 8, 16, 32, 64)
# Random cases stay below this work, so that a run can afford thousands of them.
_MAX_WORK = 60_000
# A scope with no small case in it, such as one fixed layer, still gets cases.
_LAST_RESORT_WORK = 30_000_000
# A condition on values is tested on arrays, so a search that finds nothing must stop in time.
_MOST_VALUES_SEARCHED = 30_000_000
# For the same reason, the sampler goes back to an anchor after this many rounds without a case.
_ROUNDS_FOR_NEW_VALUES = 10
# These are the value patterns to draw from. A repeated one is drawn more often.
_PATTERNS = (*PATTERNS, *["uniform"] * 6, "integers", "ties", "ties", "negative", "nan", "nan")


def draw_knobs(scope: Scope, op: str, dice: Dice) -> Knobs:
    """Draw knobs that are within what the backend declares, but maybe not what it supports."""
    declared, family = scope.declared, OPS[op].family
    dtypes = declared.dtypes_of(op)
    if declared.callables:
        # A function gets every dtype that it happens to take, but was mostly written for the first.
        dtypes += dtypes[:1] * (len(dtypes) // 2)
    knobs: Knobs = {"dtype": dice.pick(dtypes)}
    knobs["profile"] = dice.pick(declared.profiles_of(op))
    if family.has_layout:
        knobs["layout"] = dice.pick(declared.layouts_of(op))
    knobs |= family.draw(dice, knobs.get("layout", ""))
    knobs["pattern"] = dice.pick(_PATTERNS + family.favoured_patterns)
    knobs["seed"] = dice.seed()
    knobs |= draw_passing(declared, op, dice)
    if knobs["form"] == PYTHON_SCALAR and family.is_elementwise:
        knobs["b"] = ()
    return knobs


def draw_passing(declared: Declaration, op: str, dice: Dice) -> Knobs:
    """Draw the knobs that say how the arrays are passed: the view and the call form."""
    forms = declared.forms.get(op)
    views = [kind for kind in declared.views if kind != FAR_STRIDED]  # That is a huge case.
    is_viewed = views and dice.chance(0.4)
    return {
        "view": View(dice.pick(views), dice.between(0, 5)) if is_viewed else None,
        "form": dice.pick(forms) if forms and dice.chance(0.4) else None,
    }


def echo_of(case: Case, declared: Declaration, dice: Dice) -> Case | None:
    """Return the same call with other values, and half of the time passed in another way.

    It keeps the seed, which keeps the two calls together when ops take turns.
    """
    patterns = [pattern for pattern in _PATTERNS if pattern != case.pattern]
    passing = draw_passing(declared, case.op, dice) if dice.chance(0.5) else {}
    return build(case.op, {**case.knobs(), **passing, "pattern": dice.pick(patterns)})


def find_anchors(scope: Scope, op: str, dice: Dice) -> list[Case]:
    """Find independent cases in scope, with each dtype, layout and profile that has one."""
    declared = scope.declared
    has_layout = OPS[op].family.has_layout
    if not (
        declared.dtypes_of(op) and declared.profiles and (declared.layouts_of(op) or not has_layout)
    ):
        return []
    missing_choices = {*declared.dtypes_of(op), *(profile.name for profile in declared.profiles)}
    missing_choices |= set(declared.layouts_of(op))
    hints = declared.hints or _USUAL_SIZES
    selection = declared.selection(op)
    if not any(declared.possible_choices(op)) or selection.needs_huge_cases:
        return []
    values_searched = 0
    anchors: list[Case] = []
    for attempt in range(_LAST_RESORT_DRAWS):
        is_last_resort = attempt >= _ANCHOR_DRAWS
        if (is_last_resort and anchors) or (len(anchors) >= _ANCHORS and not missing_choices):
            break
        knobs = draw_knobs(scope, op, dice)
        # Where plain draws seldom hit the scope, half of them are steered towards it.
        if attempt % 2 and attempt > 100 * (len(anchors) + 2):
            knobs = _with_hints(knobs, OPS[op].family, hints, dice)
        if declared.only and attempt % 4 > 1 and attempt > 20 * (len(anchors) + 2):
            knobs = selection.aimed(knobs, dice)
        choices = {knobs["dtype"], knobs.get("layout"), knobs["profile"].name}
        if len(anchors) >= _ANCHORS and not choices & missing_choices:
            continue
        case = build(op, knobs)
        limit = _LAST_RESORT_WORK if is_last_resort else _MAX_WORK
        if case is None or case.work > limit:
            continue
        if scope.allows(case):
            anchors.append(case)
            missing_choices -= choices
        elif selection.needs_values and selection.has_settings_of(case):
            values_searched += case.size
            if values_searched > _MOST_VALUES_SEARCHED:
                break
    return anchors


def _with_hints(knobs: Knobs, family: Family[Any], hints: Sequence[int], dice: Dice) -> Knobs:
    """Return the knobs with some set to `hints`, the numbers that the scope is likely to need."""
    if dice.chance(0.3):
        for _ in range(dice.between(1, 6)):
            knobs = with_integer(knobs, family, dice.pick((*hints, *_USUAL_SIZES)), dice)
        return knobs
    for name, floor in family.floors.items():
        if dice.chance(0.7):
            knobs = filled(knobs, name, dice.pick(hints) if dice.chance(0.6) else floor)
    return knobs


class Sampler:
    """Draws cases afresh while that works, and otherwise grafts fresh knobs onto an anchor.

    It learns which knobs take a case out of scope, and grafts those less often.
    """

    def __init__(self, scope: Scope, op: str, anchors: Sequence[Case], dice: Dice) -> None:
        self.scope = scope
        self.op = op
        self.dice = dice
        self._anchors = [anchor.knobs() for anchor in anchors]
        self.limit = max(_MAX_WORK, 2 * min(anchor.work for anchor in anchors))
        self._needs_values = scope.declared.selection(op).needs_values
        # The chance of trying a fresh draw is a running mean of twice its rate of success.
        self._fresh_odds = 1.0
        self._graft_odds = dict.fromkeys(self._anchors[0], 0.7)

    def next(self) -> Case:
        """Return a random case in scope."""
        dice = self.dice
        rounds = 0
        while True:
            rounds += 1
            if self._needs_values and rounds > _ROUNDS_FOR_NEW_VALUES:
                return self._with_known_values()
            fresh = draw_knobs(self.scope, self.op, dice)
            if dice.chance(max(self._fresh_odds, 0.15)):
                case = self.admit(fresh)
                self._fresh_odds += ((case is not None) * 2 - self._fresh_odds) / 8
                if case is not None:
                    return case
            index = dice.between(0, len(self._anchors) - 1)
            for _ in range(3):
                case = self._graft(index, fresh)
                if case is not None:
                    return case

    def fewer_if_large(self, count: int) -> int:
        """Return `count`, or fewer where --only or --skip leaves only large, slow cases."""
        is_large = self.scope.declared.flags and self.limit > _MAX_WORK
        return count * _MAX_WORK // (10 * self.limit) if is_large else count

    def _with_known_values(self) -> Case:
        """Return an anchor with a new seed, or as it is, since few values may be in scope."""
        anchor = self.dice.pick(self._anchors)
        return self.admit({**anchor, "seed": self.dice.seed()}) or Case.from_knobs(self.op, anchor)

    def admit(self, knobs: Knobs) -> Case | None:
        """Return the case that these knobs give, if it is in scope and not too much work."""
        case = self.scope.admit(self.op, knobs)
        return case if case is not None and case.work <= self.limit else None

    def _graft(self, index: int, fresh: Knobs) -> Case | None:
        """Copy some fresh knobs onto an anchor, and return the case if it is in scope.

        That case then replaces the anchor, so the anchors wander through the scope.
        """
        anchor = self._anchors[index]
        grafted = [
            name
            for name, odds in self._graft_odds.items()
            if name in ("pattern", "seed")
            or (fresh[name] != anchor[name] and self.dice.chance(odds))
        ]
        case = self.admit({**anchor, **{name: fresh[name] for name in grafted}})
        for name in grafted:
            odds = self._graft_odds[name] * (0.88 if case is None else 1.2)
            self._graft_odds[name] = min(max(odds, 0.06), 0.9)
        if case is not None:
            self._anchors[index] = case.knobs()
        return case
