"""What `supports` rules out for an op, as traits and in plain words."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..generators.family import Dice, Knobs
from ..generators.knobs import filled
from ..ops.case import Case
from .mutations import repaired
from .sampler import draw_knobs
from .scope import Scope, build

_DRAWS = 300
_PROBES = (1, 2, 3, 4, 5, 7, 8, 16, 17, 64, 257, 1025, 4097, 65537)
_PARENTS = 6
# Where "no" and a trait's own name would read badly.
_WORDS = {
    "padded": "no padding",
    "cropped": "no negative pads",
    "dilated": "no dilation",
    "auto_pad": "no SAME padding",
    "exclude_pad": "no count_include_pad=False",
    "overlapping": "no overlapping windows",
    "gaps": "no gaps between windows",
    "leftover": "no cells left over",
    "batched": "no batch above 1",
    "multichannel": "no more than one channel",
    "non_square": "no non-square plane",
    "global": "no global pooling",
    "reversed": "no negative strides",
    "no_mask": "always with a mask",
    "other_norm": "no norm but 2",
}
_SAID_BY_TRAITS = ("before", "after", "dilation", "pad")
# These come first, since other traits often only follow from them.
_SETTINGS = ("padded", "cropped", "dilated", "ceil_mode", "exclude_pad")
_KNOBS = {"before": "pad before", "after": "pad after", "size": "input size"}


class LeftOut(NamedTuple):
    traits: list[str]
    words: list[str]


def left_out(scope: Scope, op: str, given: Sequence[Case], dice: Dice) -> LeftOut:
    """`given` is a fair sample of the cases in scope."""
    if not scope.declared.is_choosy:
        return LeftOut([], [])
    drawn = (build(op, draw_knobs(scope, op, dice)) for _ in range(_DRAWS))
    refused = [case for case in drawn if case and not scope.supports(case)]
    traits = set().union(*(case.traits for case in refused))
    traits = traits.difference(*(case.traits for case in given))
    ranges = _Ranges(scope, given)
    limits = dict(ranges.limits())
    # A trait that only says again what a fixed knob does is not worth a word.
    unexplained = [case for case in refused if not ranges.fixes_otherwise(case, limits)]
    words = [
        _WORDS.get(one, f"no {one.replace('_', ' ')}") for one in _covering(unexplained, traits)
    ]
    words += limits.values()
    if not any("up to" in one or "only" in one for one in words) and ranges.stops_the_ladder():
        words.append("not the largest sizes")
    if not words and (refused or ranges.met_a_refusal):
        words = ["some combinations of settings"]
    return LeftOut(sorted(traits), words)


def _covering(refused: Sequence[Case], traits: set[str]) -> Iterator[str]:
    """A few traits, of which each refused case that has any has one."""
    left = [case.traits & traits for case in refused]
    while counts := Counter(trait for some in left for trait in sorted(some)):
        commonest = max(counts, key=lambda trait: (trait in _SETTINGS, counts[trait]))
        left = [some for some in left if commonest not in some]
        yield commonest


class _Ranges:
    def __init__(self, scope: Scope, given: Sequence[Case]) -> None:
        self.met_a_refusal = False
        self._scope, self._knobs = scope, [case.knobs() for case in given]
        self._parents = sorted(given, key=lambda case: case.work)[:: len(given) // _PARENTS + 1]
        self._family = given[0].family

    def limits(self) -> Iterator[tuple[str, str]]:
        """For each knob that has one value or a largest one, the words for that."""
        for name, floor in self._family.floors.items():
            allowed = {value for knobs in self._knobs for value in _entries(knobs, name)}
            answers = {value: self._takes(name, value) for value in _PROBES if value not in allowed}
            allowed |= {value for value, taken in answers.items() if taken}
            barred = [value for value, taken in answers.items() if taken is False]
            title = _KNOBS.get(name, name)
            if not (barred and allowed) or (allowed == {floor} and name in _SAID_BY_TRAITS):
                continue
            if len(allowed) == 1:
                entries = max((_entries(knobs, name) for knobs in self._knobs), key=len)
                yield name, f"{title} {'×'.join(map(str, entries))} only"
            elif min(barred) > max(allowed):
                yield name, f"{title} up to {self._largest(name, max(allowed), min(barred)):,}"

    def stops_the_ladder(self) -> bool:
        for rung in self._family.rungs(_PROBES[-1]):
            ideas = (knobs for parent in self._parents for knobs in rung(parent.knobs()))
            cases = filter(None, (build(self._parents[0].op, knobs) for knobs in ideas))
            first = next(cases, None)
            if first and not any(map(self._scope.supports, itertools.chain([first], cases))):
                return True
        return False

    def fixes_otherwise(self, case: Case, limits: dict[str, str]) -> bool:
        fixed = (name for name, words in limits.items() if words.endswith("only"))
        own, knobs = self._knobs[0], case.knobs()
        return any(set(_entries(knobs, name)) != set(_entries(own, name)) for name in fixed)

    def _largest(self, name: str, low: int, high: int) -> int:
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if self._takes(name, middle) else (low, middle)
        return low

    def _takes(self, name: str, value: int) -> bool | None:
        """Whether some case with this value is in scope. None if no valid one was found."""
        answer = None
        for parent in self._parents:
            knobs = parent.knobs()
            last = [{**knobs, name: (value,)}] if isinstance(knobs[name], tuple) else []
            for changed in (
                *last,
                filled(knobs, name, value),
                *self._with_room(knobs, name, value),
            ):
                case = repaired(parent, changed) or build(parent.op, changed)
                if case and value in _entries(case.knobs(), name):
                    if self._scope.supports(case):
                        return True
                    answer, self.met_a_refusal = False, True
        return answer

    def _with_room(self, knobs: Knobs, name: str, value: int) -> list[Knobs]:
        """A limit on a pad is often one relative to the kernel, or to the other pad."""
        if name not in ("before", "after"):
            return []
        sizes = {"kernel": 2 * value + 1, "size": 2 * value + 1, "before": value, "after": value}
        plain = {**knobs, "auto_pad": None, "dilation": ()}
        # On the last axis, and on all: the scope may want them equal.
        return [plain | {name: (one,) * axes for name, one in sizes.items()} for axes in (1, 3)]


def _entries(knobs: Knobs, name: str) -> tuple[int, ...]:
    value = knobs[name]
    return value if isinstance(value, tuple) else () if value is None else (value,)
