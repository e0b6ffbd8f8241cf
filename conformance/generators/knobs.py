"""Small changes to a case's knobs."""

from collections.abc import Iterator
from typing import Any

from .family import Dice, Family, Knobs, replaced

# A knob, and an entry of it if it is a tuple.
Slot = tuple[str, int | None]

_ENTRIES_TRIED = 8


def slots(knobs: Knobs, family: Family[Any]) -> Iterator[Slot]:
    """Each place that holds an integer."""
    for name in family.floors:
        if isinstance(knobs[name], tuple):
            yield from ((name, index) for index in range(min(len(knobs[name]), _ENTRIES_TRIED)))
        elif knobs[name] is not None:
            yield name, None


def read(knobs: Knobs, slot: Slot) -> int:
    name, index = slot
    value: int = knobs[name] if index is None else knobs[name][index]
    return value


def written(knobs: Knobs, slot: Slot, value: int) -> Knobs:
    name, index = slot
    return {**knobs, name: value if index is None else replaced(knobs[name], index, value)}


def filled(knobs: Knobs, name: str, value: int) -> Knobs:
    """With this value in every entry of a knob."""
    old = knobs[name]
    return {**knobs, name: (value,) * len(old) if isinstance(old, tuple) else value}


def with_axes_reversed(knobs: Knobs) -> Knobs:
    return {name: value[::-1] if type(value) is tuple else value for name, value in knobs.items()}


def with_integer(knobs: Knobs, family: Family[Any], value: int, dice: Dice) -> Knobs:
    """With this value in some slot, or in every entry of some knob."""
    places = list(slots(knobs, family))
    if not places:
        return knobs
    slot = dice.pick(places)
    return filled(knobs, slot[0], value) if dice.chance(0.4) else written(knobs, slot, value)
