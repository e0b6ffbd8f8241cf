"""An array of a finding, cut into the 2-D planes that a page or a terminal can show."""

import itertools
import math
from typing import NamedTuple

from .record import Shown


class Element(NamedTuple):
    text: str
    wrong: bool


class Plane(NamedTuple):
    label: str  # such as "[0, 1, :, :]"; empty if it is the only one
    rows: list[list[Element]]


def planes(array: Shown) -> list[Plane]:
    """Return an array as 2-D planes, or nothing if its values were not stored.

    Axes of size 1 are passed over, so that one image is one plane in every layout.
    """
    shape = array.shape
    if not array.values or len(array.values) != math.prod(shape):
        return []
    drawn = [axis for axis, size in enumerate(shape) if size > 1][-2:]
    width = shape[drawn[-1]] if drawn else 1
    height = shape[drawn[0]] if len(drawn) == 2 else 1
    wrong = set(array.wrong)
    elements = (Element(text, position in wrong) for position, text in enumerate(array.values))
    indices = [[":"] if axis in drawn else map(str, range(size)) for axis, size in enumerate(shape)]
    alone = width * height == len(array.values)
    return [
        Plane(
            "" if alone else f"[{', '.join(index)}]",
            [list(itertools.islice(elements, width)) for _ in range(height)],
        )
        for index in itertools.product(*indices)
    ]


def why_not_shown(array: Shown) -> str:
    return "empty" if 0 in array.shape else "too large to show"
