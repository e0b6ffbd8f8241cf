"""Reads and changes the integers among a case's knobs, the named settings that describe it.

Searching and shrinking use these functions, so they need not know any op. No function changes the
knobs that it is given.
"""

from collections.abc import Iterator
from typing import Any

from .family import Dice, Family, Knobs, replaced

# A slot is the place of one integer: a knob's name, and an index if that knob is a tuple.
Slot = tuple[str, int | None]

# A tuple may hold thousands of indices, so only its first entries count as slots.
_ENTRIES_TRIED = 8


def slots(knobs: Knobs, family: Family[Any]) -> Iterator[Slot]:
    """Yield each place among the knobs that holds an integer."""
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
    """Return the knobs with this value in one slot."""
    name, index = slot
    return {**knobs, name: value if index is None else replaced(knobs[name], index, value)}


def filled(knobs: Knobs, name: str, value: int) -> Knobs:
    """Return the knobs with this value in every entry of one knob."""
    old = knobs[name]
    return {**knobs, name: (value,) * len(old) if isinstance(old, tuple) else value}


def with_axes_reversed(knobs: Knobs) -> Knobs:
    """Return the knobs with each per-axis tuple reversed, which swaps height and width."""
    return {name: value[::-1] if type(value) is tuple else value for name, value in knobs.items()}


def with_integer(knobs: Knobs, family: Family[Any], value: int, dice: Dice) -> Knobs:
    """Return the knobs with this value in a random slot, or in every entry of its knob."""
    places = list(slots(knobs, family))
    if not places:
        return knobs
    slot = dice.pick(places)
    return filled(knobs, slot[0], value) if dice.chance(0.4) else written(knobs, slot, value)
