"""Mutations of a case that aim at a branch of the kernel that no case has taken.

Each mutation is a changed copy of the case's knobs, its named settings. A slot is one integer among
the knobs, and a knob's floor is its simplest value. `repaired` makes a case of changed knobs, for
the branch search and for other modules that change them.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence

from ..generators.family import Dice, Knobs
from ..generators.knobs import filled, read, slots, with_integer, written
from ..ops.case import Case
from ..ops.patterns import PATTERNS
from .scope import build

# A mutation is dropped if it touches more elements or has a larger knob, since many are run.
_MOST_WORK = 500_000
_LARGEST_KNOB = 1 << 18


def by_operands(case: Case, operands: Iterable[tuple[int, int]]) -> Iterator[Knobs]:
    """Yield knobs that may flip a comparison, given the pairs of operands that it has seen.

    Each operand in turn is taken to follow from the knobs, and is moved towards the other.
    """
    knobs = case.knobs()
    values = {slot: read(knobs, slot) for slot in slots(knobs, case.family)}
    pairs = [pair for left, right in operands for pair in ((left, right), (right, left))]
    # An operand that is a knob's own value is the likeliest.
    for (actual, target), nudge in itertools.product(pairs, (0, 1, -1)):
        for slot in (slot for slot, value in values.items() if value == actual):
            yield written(knobs, slot, target + nudge)
            yield filled(knobs, slot[0], target + nudge)
    for actual, target in pairs:
        yield from _as_products(knobs, values, actual, target)

    # Otherwise the operand may be a knob plus something, times something, or over something.
    steps = sorted({1, *(value for value in values.values() if 1 < value <= 8)})
    for actual, target in pairs:
        for step in steps:
            for slot, value in reversed(values.items()):
                beyond = target + (1 if target >= actual else -1)
                yield written(knobs, slot, value + (target - actual) * step)
                yield written(knobs, slot, value + (beyond - actual) * step)
                if step == 1 and actual:
                    yield written(knobs, slot, -(-value * beyond // actual))
                    yield written(knobs, slot, value * target // actual)


def _as_products(
    knobs: Knobs, values: dict[tuple[str, int | None], int], have: int, want: int
) -> Iterator[Knobs]:
    """Where `have` is the product of two slots, yield knobs in which that product is `want`."""
    factors = [divisor for divisor in range(1, min(abs(want), 512) + 1) if want % divisor == 0][-3:]
    for first, second in itertools.permutations(values, 2):
        if values[first] * values[second] == have:
            for factor in factors:
                yield written(written(knobs, first, factor), second, want // factor)


def by_constants(case: Case, constants: Sequence[int]) -> Iterator[Knobs]:
    """Yield knobs that hold the numbers in the kernel's source, in the order given."""
    knobs = case.knobs()
    all_slots = list(slots(knobs, case.family))
    for index, constant in enumerate(constants):
        for name in dict.fromkeys(name for name, _ in all_slots):
            yield filled(knobs, name, constant)
            if isinstance(knobs[name], tuple) and len(knobs[name]) > 1:
                # Consecutive constants may be one tuple, as in `kernel == (5, 7)`.
                run = tuple(constants[index : index + len(knobs[name])])
                yield from ({**knobs, name: order} for order in (run, run[::-1]))
        for nudge in (0, 1):
            yield from (written(knobs, slot, constant + nudge) for slot in all_slots)


def at_random(
    case: Case, constants: Sequence[int], donors: Sequence[Case], dice: Dice, count: int
) -> Iterator[Knobs]:
    """Yield the knobs with other values, some knobs of a donor, and numbers near the constants."""
    original = case.knobs()
    for number in range(count):
        knobs = {**original, "pattern": dice.pick(("uniform", "ramp", *PATTERNS))}
        knobs["seed"] = dice.seed()
        donor = dice.pick(donors).knobs()
        for name in dice.shuffled(donor)[: number % 4]:
            knobs[name] = donor[name]
        for _ in range(dice.between(0, 2) if constants else 0):
            value = dice.pick(constants) * dice.pick((1, 1, 2, 3)) + dice.pick((0, 0, 1, -1))
            knobs = with_integer(knobs, case.family, value, dice)
        yield knobs


def repaired(parent: Case, knobs: Knobs) -> Case | None:
    """Return the case of these knobs, changing another knob if that makes it valid and cheap.

    Only knobs that are still as in `parent` are changed, so the mutation itself is kept.
    """
    family = parent.family
    before = parent.knobs()
    numbers = [abs(read(knobs, slot)) for slot in slots(knobs, family)]
    if max(numbers, default=0) > _LARGEST_KNOB:
        return None
    untouched = [name for name in list(family.floors)[::-1] if knobs[name] == before[name]]
    case = build(parent.op, knobs)
    if case is None:
        # Another knob may have to grow too, such as a size that a larger kernel must fit.
        increases = (max(numbers, default=1) * factor for factor in (1, 4))
        grown = (_raised(knobs, name, increase) for increase in increases for name in untouched[:2])
        case = next(filter(None, (build(parent.op, candidate) for candidate in grown)), None)
    for name in untouched:
        if case is not None and case.work > _MOST_WORK:
            case = build(parent.op, filled(case.knobs(), name, family.floors[name])) or case
    return case if case is not None and case.work <= _MOST_WORK else None


def _raised(knobs: Knobs, name: str, increase: int) -> Knobs:
    old = knobs[name]
    return {
        **knobs,
        name: tuple(entry + increase for entry in old)
        if isinstance(old, tuple)
        else old + increase,
    }
