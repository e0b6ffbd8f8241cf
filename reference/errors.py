"""The error that invalid parameters raise, and the checks that raise it.

In each check, `argument` is the name that the message gives to the value.
"""

import difflib
import math
import operator
import reprlib
from collections.abc import Collection, Iterable
from numbers import Real
from typing import Any, TypeVar

T = TypeVar("T")

_LONGEST_MESSAGE = 600


class InvalidParameter(ValueError):
    """An argument breaks a rule. The message names the argument, its value and the rule."""


def invalid(argument: str, value: object, rule: str) -> InvalidParameter:
    """Return the error for an argument that breaks a rule, with a long value abbreviated."""
    return InvalidParameter(f"{argument}={reprlib.repr(value)}: {rule}")


def shortened(text: object) -> str:
    """Return the text, without its middle if it is long, for a message that quotes user input."""
    whole = str(text)
    return whole if len(whole) <= _LONGEST_MESSAGE else f"{whole[:400]} ... {whole[-150:]}"


def nearest(name: str, valid: Iterable[str], cutoff: float = 0.0) -> str | None:
    """Return the valid name most like `name` in any letter case, or None if none meets `cutoff`."""
    by_lower_case = {candidate.lower(): candidate for candidate in valid}
    matches = difflib.get_close_matches(name.lower(), by_lower_case, n=1, cutoff=cutoff)
    return by_lower_case[matches[0]] if matches else None


def one_of(argument: str, value: T, valid: Collection[str]) -> T:
    """Return `value` if it is a valid name. Otherwise raise, and suggest the nearest name."""
    if isinstance(value, str) and value in valid:
        return value
    choices = f" Choose from {', '.join(valid)}." if len(valid) <= 10 else ""
    hint = f"did you mean {nearest(str(value), valid)!r}?"
    raise invalid(argument, value, f"unknown name; {hint}{choices}")


def integer(argument: str, value: Any, minimum: int | None = None) -> int:
    """Return `value` as an int, or raise if it is no integer or is below `minimum`."""
    try:
        number = operator.index(value)
    except TypeError:
        raise invalid(argument, value, "must be an integer") from None
    if minimum is not None and number < minimum:
        raise invalid(argument, value, f"must be at least {minimum}")
    return number


def integers(argument: str, values: Any, minimum: int | None = None) -> tuple[int, ...]:
    """Return `values` as a tuple of ints, or raise if any is no integer or is below `minimum`."""
    try:
        numbers = tuple(map(operator.index, values))
    except TypeError:
        raise invalid(argument, values, "must be a sequence of integers") from None
    if minimum is not None and numbers and min(numbers) < minimum:
        raise invalid(argument, values, f"each entry must be at least {minimum}")
    return numbers


def positive(argument: str, value: Any) -> float:
    """Return `value` as a float, or raise unless it is a finite number above 0."""
    if not isinstance(value, Real) or value <= 0 or not value < math.inf:
        raise invalid(argument, value, "must be finite and above 0")
    return float(value)


def flag(argument: str, value: Any) -> bool:
    """Return `value` as a bool, or raise if it equals neither True nor False."""
    if value not in (True, False):
        raise invalid(argument, value, "must be True or False")
    return bool(value)
