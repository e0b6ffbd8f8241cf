"""Compares a backend's answer with the right ones, and describes the first difference."""

import itertools
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...reference.arrays import Array, is_float
from ...reference.expected import Expected
from ...reports.record import Damage
from ..ops.excerpts import Excerpt
from . import symptoms
from .failure import Failure

NOT_FINITE = sys.float_info.max  # stands for an error that is NaN or infinite, which JSON lacks
_LONGEST_WITHOUT_EXPONENT = 8  # digits; a longer number is easier to read with an exponent


def compare(
    expected: Sequence[Expected], got: Sequence[Array], excerpts: Sequence[Excerpt] = ()
) -> Failure | None:
    """Return the first failure in the outputs' number, shapes, dtypes or values, if any.

    If the arrays are only parts of the outputs, `excerpts` say which.
    """
    if len(got) != len(expected):
        return Failure("shape", f"returned {len(got)} arrays, expected {len(expected)}")
    for number, (right, array) in enumerate(zip(expected, got, strict=True)):
        name = f"outputs[{number}]" if len(got) > 1 else "output"
        if array.shape != right.value.shape:
            message = f"{name} has shape {array.shape}, expected {right.value.shape}"
            shown = symptoms.of_shape(array.shape, right.value.shape)
            sizes = itertools.zip_longest(array.shape, right.value.shape, fillvalue=1)
            distance = sum(abs(got_size - right_size) for got_size, right_size in sizes)
            damage = Damage(1 + _wrong_once_reshaped(right, array), distance)
            return Failure("shape", message, symptoms=shown, damage=damage)
        if array.dtype != right.dtype and array.dtype.name != right.wider_dtype:
            failure = Failure("dtype", f"{name} has dtype {array.dtype}, expected {right.dtype}")
            if array.dtype.kind in "cOSU":  # complex numbers, objects and strings cannot be cast
                return failure
            with np.errstate(all="ignore"):
                return with_value_symptoms(failure, compare([right], [array.astype(right.dtype)]))
        wrong = right.wrong(array)
        if wrong.any():
            excerpt = excerpts[number] if excerpts else None
            message = _first_difference(name, right, array, wrong, excerpt)
            got_values = array[wrong]
            right_values = right.value[wrong]
            shown = symptoms.of_values(got_values, right_values)
            failure = Failure("value", message, symptoms=shown)
            spans = () if excerpt else symptoms.spans_of(wrong)
            return failure._replace(damage=_damage(got_values, right_values), spans=spans)
    return None


def _wrong_once_reshaped(right: Expected, got: Array) -> int:
    """Count the wrong values in an array of the wrong shape, if it can be reshaped.

    Otherwise an excuse for the wrong shape would hide wrong values too.
    """
    if got.size != right.value.size or got.dtype != right.dtype:
        return 0
    return int(np.count_nonzero(right.wrong(got.reshape(right.value.shape))))


def with_value_symptoms(failure: Failure, value_failure: Failure | None) -> Failure:
    """Add to a dtype or memory failure how its values compared with the reference.

    Otherwise an excuse for this failure would cover wrong values too.
    """
    if value_failure is None:
        return failure._replace(symptoms=frozenset({symptoms.RIGHT_VALUES}))
    damage = Damage(1 + value_failure.damage.elements, value_failure.damage.largest_error)
    return failure._replace(symptoms=value_failure.symptoms, damage=damage)


def _damage(got: Array, right: Array) -> Damage:
    """Return the number and the largest error of the wrong elements, which `got` holds."""
    with np.errstate(all="ignore"):
        error = np.abs(got.astype(np.float64) - right.astype(np.float64)).max()
    return Damage(got.size, float(error) if np.isfinite(error) else NOT_FINITE)


def first_index(mask: Array) -> tuple[int, ...]:
    """Return the index of the first true element, in row-major order."""
    return tuple(map(int, np.unravel_index(mask.argmax(), mask.shape)))


def number_text(value: Any) -> str:
    """Return a short text for a numpy scalar that reads back as the same value in its dtype."""
    if not is_float(value.dtype):
        return str(value)
    # Enough digits for the whole part keep a number such as 1234567 from getting an exponent.
    whole_digits = len(f"{float(value):.0f}")
    if whole_digits > _LONGEST_WITHOUT_EXPONENT:
        whole_digits = 0
    least_digits = 6 if value.dtype.itemsize > 2 else 3
    for digits in range(least_digits, 18):  # 17 digits identify any float64
        text = f"{float(value):.{max(digits, whole_digits)}g}"
        with np.errstate(all="ignore"):
            if np.array(float(text)).astype(value.dtype) == value:
                break
    return text


def _first_difference(
    name: str, right: Expected, got: Array, wrong: Array, excerpt: Excerpt | None
) -> str:
    """Return the message for wrong values: the first wrong element, and how many there are."""
    index = first_index(wrong)
    with np.errstate(all="ignore"):
        answer = right.value[index].astype(right.dtype)
    place = list(excerpt.in_whole(index) if excerpt else index)
    text = f"{name}{place} is {number_text(got[index])}, expected {number_text(answer)}"
    if right.bound is not None and right.bound[index]:
        text += f" ± {right.bound[index]:.1e}"
    count = np.count_nonzero(wrong)
    elements = "judged elements" if excerpt else "elements"
    return text + (f" ({count} of {wrong.size} {elements} are wrong)" if count > 1 else "")
