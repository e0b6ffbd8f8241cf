"""Random cases inside a backend's scope, however narrow that is."""

from collections.abc import Sequence
from typing import Any

from ..generators.family import Dice, Family, Knobs
from ..generators.knobs import filled, with_integer
from ..ops.case import Case, View
from ..ops.patterns import PATTERNS
from ..ops.table import OPS
from ..ops.traits import VIEWS
from .scope import Scope, build

_ANCHORS = 48
_ANCHOR_DRAWS = 4_000
_LAST_RESORT_DRAWS = 16_000
_USUAL_SIZES = (1, 2, 3, 4, 7, 8, 16, 32, 64)
_MAX_WORK = 60_000
# A scope with no small case in it, such as one fixed layer, still gets cases.
_LAST_RESORT_WORK = 30_000_000
# A condition on values is tested on arrays, so a search that finds nothing must stop in time.
_MOST_VALUES_SEARCHED = 30_000_000
_ROUNDS_FOR_NEW_VALUES = 10
_PATTERNS = (*PATTERNS, *["uniform"] * 6, "integers", "ties", "ties", "negative", "nan", "nan")


def draw_knobs(scope: Scope, op: str, dice: Dice) -> Knobs:
    """Random knobs that are within what the backend declares, but maybe not what it supports."""
    declared, family = scope.declared, OPS[op].family
    knobs: Knobs = {"dtype": dice.pick(declared.dtypes_of(op))}
    knobs["profile"] = dice.pick(declared.profiles)
    if family.has_layout:
        knobs["layout"] = dice.pick(declared.layouts)
    knobs |= family.draw(dice, knobs.get("layout", ""))
    knobs["pattern"] = dice.pick(_PATTERNS + family.favoured_patterns)
    knobs["seed"] = dice.seed()
    viewed = declared.strided and dice.chance(0.4)
    knobs["view"] = View(dice.pick(list(VIEWS)), dice.between(0, 5)) if viewed else None
    return knobs


def find_anchors(scope: Scope, op: str, dice: Dice) -> list[Case]:
    """Independent cases in scope, with every declared dtype, layout and profile that has one."""
    declared, has_layout = scope.declared, OPS[op].family.has_layout
    if not (declared.dtypes_of(op) and declared.profiles and (declared.layouts or not has_layout)):
        return []
    wanted = {*declared.dtypes_of(op), *(profile.name for profile in declared.profiles)}
    wanted |= set(declared.layouts if has_layout else ())
    hints = declared.hints or _USUAL_SIZES
    selection = declared.selection(op)
    if not any(declared.possible_choices(op)):
        return []
    values_searched = 0
    anchors: list[Case] = []
    for attempt in range(_LAST_RESORT_DRAWS):
        if len(anchors) >= (_ANCHORS if attempt < _ANCHOR_DRAWS else 1) and (
            not wanted or attempt >= _ANCHOR_DRAWS
        ):
            break
        knobs = draw_knobs(scope, op, dice)
        if attempt % 2 and attempt > 100 * (len(anchors) + 2):
            knobs = _hinted(knobs, OPS[op].family, hints, dice)
        if declared.only and attempt % 4 > 1 and attempt > 20 * (len(anchors) + 2):
            knobs = selection.aimed(knobs, dice)
        shown = {knobs["dtype"], knobs.get("layout"), knobs["profile"].name}
        if len(anchors) >= _ANCHORS and not shown & wanted:
            continue
        case = build(op, knobs)
        limit = _MAX_WORK if attempt < _ANCHOR_DRAWS else _LAST_RESORT_WORK
        if case is None or case.work > limit:
            continue
        if scope.allows(case):
            anchors.append(case)
            wanted -= shown
        elif selection.needs_values and selection.has_settings_of(case):
            values_searched += case.size
            if values_searched > _MOST_VALUES_SEARCHED:
                break
    return anchors


def _hinted(knobs: Knobs, family: Family[Any], hints: Sequence[int], dice: Dice) -> Knobs:
    """With numbers that `supports` is likely to ask for."""
    if dice.chance(0.3):
        for _ in range(dice.between(1, 6)):
            knobs = with_integer(knobs, family, dice.pick((*hints, *_USUAL_SIZES)), dice)
        return knobs
    for name, floor in family.floors.items():
        if dice.chance(0.7):
            knobs = filled(knobs, name, dice.pick(hints) if dice.chance(0.6) else floor)
    return knobs


class Sampler:
    """Draws afresh while that works, and otherwise grafts fresh knobs onto a case in scope.

    It learns which knobs the scope is fussy about, and grafts those less often.
    """

    def __init__(self, scope: Scope, op: str, anchors: Sequence[Case], dice: Dice) -> None:
        self.scope, self.op, self.dice = scope, op, dice
        self._anchors = [anchor.knobs() for anchor in anchors]
        self.limit = max(_MAX_WORK, 2 * min(anchor.work for anchor in anchors))
        self._needs_values = scope.declared.selection(op).needs_values
        self._fresh_odds = 1.0
        self._odds = dict.fromkeys(self._anchors[0], 0.7)

    def next(self) -> Case:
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
        """Return how many cases to plan with, where --only or --skip leaves only large ones."""
        is_large = self.scope.declared.flags and self.limit > _MAX_WORK
        return count * _MAX_WORK // (10 * self.limit) if is_large else count

    def _with_known_values(self) -> Case:
        """Return a case with an anchor's pattern, or the anchor: few values may be in scope."""
        anchor = self.dice.pick(self._anchors)
        return self.admit({**anchor, "seed": self.dice.seed()}) or Case.from_knobs(self.op, anchor)

    def admit(self, knobs: Knobs) -> Case | None:
        case = self.scope.admit(self.op, knobs)
        return case if case is not None and case.work <= self.limit else None

    def _graft(self, index: int, fresh: Knobs) -> Case | None:
        anchor = self._anchors[index]
        turned = [
            name
            for name, odds in self._odds.items()
            if name in ("pattern", "seed")
            or (fresh[name] != anchor[name] and self.dice.chance(odds))
        ]
        case = self.admit({**anchor, **{name: fresh[name] for name in turned}})
        for name in turned:
            odds = self._odds[name] * (0.88 if case is None else 1.2)
            self._odds[name] = min(max(odds, 0.06), 0.9)
        if case is not None:
            self._anchors[index] = case.knobs()
        return case
