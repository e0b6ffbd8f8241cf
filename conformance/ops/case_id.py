"""Writes and reads the parts of a case id, and writes parameters as Python and as JSON.

A case id is a line of text from which one call of an op can be rebuilt, and which needs no quotes
in a shell. `Case` joins the parts. Users store ids, so whatever this module has once written it
must always read.
"""

import dataclasses
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import quote, unquote

import numpy as np

from ...reference import InvalidParameter, Profile
from ...reference.arrays import Shape, float_info, is_float
from ...reference.errors import invalid, one_of
from ...reference.params import Params
from ...reference.profiles import CHOICES, PROFILES

_WORDS = {"none": None, "true": True, "false": False, "inf": math.inf, "nan": math.nan}
# A run of fewer repeated or consecutive values than this is written out in full.
_SHORTEST_RUN = 6
# A few characters can spell a huge run, so the lists that an id may expand to are limited.
_MOST_VALUES = 1 << 24
_MOST_INPUTS = 1 << 20


def fields_of(p: Params) -> dict[str, Any]:
    """Return every argument of `p`'s constructor by name, with the profile last."""
    names = [field.name for field in dataclasses.fields(p) if field.repr]
    return {name: getattr(p, name) for name in sorted(names, key=lambda name: name == "profile")}


def short_form(p: Params, shape: Shape) -> dict[str, Any]:
    """Return the fewest and shortest arguments that give `p` once resolved for this shape."""

    def gives_p(arguments: dict[str, Any]) -> bool:
        try:
            rebuilt = type(p)(**arguments).resolve(shape)
        except (InvalidParameter, TypeError):
            return False
        return rebuilt == p and rebuilt.profile.name == p.profile.name

    arguments = fields_of(p)
    # Two passes are needed: pads that auto_pad has filled in make every form invalid, so the
    # arguments before them can be shortened only once the pads are left out.
    for name in [*arguments, *arguments]:
        if name not in arguments:
            continue
        without = {key: value for key, value in arguments.items() if key != name}
        value = arguments[name]
        # A tuple whose entries are all equal may be given as that one entry.
        while isinstance(value, tuple) and len(set(value)) == 1:
            value = value[0]
        if gives_p(without):
            arguments = without
        elif gives_p({**arguments, name: value}):
            arguments[name] = value
    return arguments


def as_python(p: Params, shape: Shape) -> str:
    """Return a Python expression for `p`, in the names of poolcert.reference."""
    arguments = short_form(p, shape)
    texts = [
        f"{name}={profile_as_python(value) if name == 'profile' else repr(value)}"
        for name, value in arguments.items()
    ]
    resolve = "" if type(p)(**arguments) == p else f".resolve({shape})"
    return f"{type(p).__name__}({', '.join(texts)}){resolve}"


def as_json(p: Params) -> dict[str, Any]:
    """Return `p`'s arguments as JSON values, with the profile given by its name."""
    fields = fields_of(p)
    for name, value in fields.items():
        # JSON has no number for an infinity or a NaN.
        if isinstance(value, float) and not math.isfinite(value):
            fields[name] = str(value)
    return {**fields, "profile": p.profile.name}


def profile_as_python(profile: Profile) -> str:
    """Return a Python expression for a profile: its quoted name, or a call of `Profile`."""
    if _is_built_in(profile):
        return repr(profile.name)
    choices = [f"{key}={choice!r}" for key, choice in profile.differences().items()]
    return f"Profile({', '.join([repr(profile.name), *choices])})"


def _is_built_in(profile: Profile) -> bool:
    """Return whether the profile's name alone is enough to rebuild it."""
    return PROFILES.get(profile.name) == profile


def write_params(p: Params, shape: Shape) -> list[str]:
    """Return the `name=value` parts of an id for these parameters."""
    return [f"{name}={_write_argument(value)}" for name, value in short_form(p, shape).items()]


def read_pairs(parts: Iterable[str], separator: str) -> dict[str, str]:
    """Split each part into a key and its text, and raise ValueError if a key is repeated."""
    pairs: dict[str, str] = {}
    for key, _, text in (part.partition(separator) for part in parts):
        if key in pairs:
            raise ValueError(f"{key[:40]} is given twice")
        pairs[key] = text
    return pairs


def check_magnitudes(p: Params, usual: int, by_name: Mapping[str, int]) -> None:
    """Raise InvalidParameter if `p` holds an integer above its limit, or below -limit - 1."""

    def is_too_large(value: Any, largest: int) -> bool:
        if isinstance(value, tuple):
            return any(is_too_large(entry, largest) for entry in value)
        return isinstance(value, int) and not -largest - 1 <= value <= largest

    for name, value in fields_of(p).items():
        largest = by_name.get(name, usual)
        if is_too_large(value, largest):
            raise invalid(name, value, f"must be at most {largest:,} in magnitude")


def check_values(flat: Sequence[float], dtype: np.dtype[Any]) -> None:
    """Raise InvalidParameter if storing a value as `dtype` would do more than round a float."""
    if is_float(dtype):
        info = float_info(dtype)
        # A value a little above the largest finite one still rounds down to it.
        top = float(info.max) * (1 + float(info.eps) / 4)
        misfits = (value for value in flat if top < abs(value) < math.inf)
    else:
        low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        misfits = (value for value in flat if not low <= value <= high or value != int(value))
    misfit = next(misfits, None)
    if misfit is not None:
        raise invalid("values", misfit, f"is not a value of {dtype.name}")


def read_params(params: type[Params], texts: Mapping[str, str]) -> Params:
    """Build parameters of the class `params` from the text that an id gives for each argument."""
    names = [field.name for field in dataclasses.fields(params) if field.repr]
    arguments = {
        one_of("parameter", name, names): _read_profile(text)
        if name == "profile"
        else _read_argument(text)
        for name, text in texts.items()
    }
    return params(**arguments)


def write_shapes(shapes: Sequence[Shape]) -> str:
    """Return shapes as text such as `2x3+2x1`, with `2x1@40` for forty equal shapes in a row."""
    parts = []
    for shape, alike in itertools.groupby(shapes):
        text = "x".join(map(str, shape)) or "scalar"
        count = len(list(alike))
        parts += [f"{text}@{count}"] if count > 2 else [text] * count
    return "+".join(parts)


def read_shapes(text: str) -> tuple[Shape, ...]:
    """Return the shapes that `write_shapes` wrote as this text."""
    shapes: list[Shape] = []
    for part in text.split("+"):
        sizes, _, count = part.partition("@")
        shape = () if sizes == "scalar" else tuple(map(int, sizes.split("x")))
        if min(shape, default=0) < 0 or int(count or 1) < 1:
            raise ValueError(f"{part!r} is not a shape, such as 1x3x8x8")
        shapes += [shape] * _checked_run_length(int(count or 1), len(shapes), _MOST_INPUTS)
    return tuple(shapes)


def write_values(arrays: Sequence[Sequence[float]]) -> str:
    """Return the literal values of a case's flattened arrays as text, such as `1,2:3,4`."""
    return ":".join(_write_flat(flat) for flat in arrays)


def read_values(text: str) -> tuple[tuple[float, ...], ...]:
    """Return the flattened arrays that `write_values` wrote as this text."""
    return tuple(_read_flat(flat) for flat in text.split(":"))


def _write_argument(value: Any) -> str:
    """Return one argument of a parameter class as it is spelled in an id."""
    if isinstance(value, Profile):
        return _write_profile(value)
    if isinstance(value, float):
        return write_number(value)
    if value is None or isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, tuple):
        return str(value)
    shape = np.shape(value)
    if len(shape) == 1:
        # As in Python, a trailing comma tells a short tuple from a number.
        return _write_flat(value) + ("," if len(value) < 2 else "")
    if shape[1:] == (2,):
        return ",".join(f"{first}:{second}" for first, second in value)
    return f"{write_shapes([shape])}@{_write_flat(np.ravel(value).tolist())}"


def _write_profile(profile: Profile) -> str:
    """Return a built-in profile's name, or `name:convention-choice,...` for a custom profile."""
    name = quote(profile.name, safe="")
    if _is_built_in(profile):
        return name
    choices = ",".join(f"{key}-{choice}" for key, choice in profile.differences().items())
    return f"{name}:{choices}"


def _read_argument(text: str) -> Any:
    """Return the argument, other than a profile, that `_write_argument` wrote as this text."""
    if "@" in text:
        shape, _, flat = text.partition("@")
        return np.array(_read_flat(flat), np.int64).reshape(read_shapes(shape)[0]).tolist()
    if ":" in text:
        return [tuple(map(int, pair.split(":"))) for pair in text.split(",")]
    if text[:1].isalpha():
        return _WORDS.get(text, text)
    flat_values = _read_flat(text)
    return flat_values if "," in text or len(flat_values) != 1 else flat_values[0]


def _read_profile(text: str) -> str | Profile:
    """Return the built-in profile's name, or the custom profile, that `_write_profile` wrote."""
    name, colon, choices = text.partition(":")
    if not colon:
        return name
    pairs = read_pairs(filter(None, choices.split(",")), "-")
    chosen = {one_of("convention", key, CHOICES): choice for key, choice in pairs.items()}
    return Profile(unquote(name), **chosen)


def write_number(value: float) -> str:
    """Return a short text that reads back as this number, with the sign of a zero or a NaN."""
    if isinstance(value, int):
        return str(int(value))
    if math.copysign(1, value) < 0 and (value != value or value == 0):
        return "-nan" if value != value else "-0.0"
    return repr(value).removesuffix(".0").replace("e+", "e")


def _write_flat(values: Sequence[float]) -> str:
    """Return `1,2,3`, with `7x40` for a repeated value and `0..99` for consecutive integers."""
    return ",".join(_abbreviate_runs([write_number(value) for value in values]))


def _abbreviate_runs(words: list[str]) -> Iterator[str]:
    """Yield the written numbers, with each long run of equal or consecutive ones as one word."""
    start = 0
    while start < len(words):
        first = words[start]
        is_integer = first.lstrip("-").isdigit()
        steps = (0, 1, -1) if is_integer else (0,)
        for step in steps:
            length = 1
            while start + length < len(words):
                continuation = str(int(first) + step * length) if step else first
                if words[start + length] != continuation:
                    break
                length += 1
            if length >= _SHORTEST_RUN:
                yield f"{first}..{words[start + length - 1]}" if step else f"{first}x{length}"
                break
        else:
            length = 1
            yield first
        start += length


def _read_flat(text: str) -> tuple[float, ...]:
    """Return the numbers that `_write_flat` wrote as this text, with its runs expanded."""
    values: list[float] = []
    for word in filter(None, text.split(",")):
        if ".." in word:
            first, last = map(int, word.split(".."))
            step = 1 if last >= first else -1
            length = _checked_run_length(abs(last - first) + 1, len(values))
            values += range(first, first + step * length, step)
        else:
            number, _, count = word.partition("x")
            value = int(number) if number.lstrip("-").isdigit() else float(number)
            values += [value] * _checked_run_length(int(count or 1), len(values))
    return tuple(values)


def _checked_run_length(length: int, entries_so_far: int, most: int = _MOST_VALUES) -> int:
    """Return `length`, or raise ValueError if the run is empty or makes its list too long."""
    if not 0 < length <= most - entries_so_far:
        raise ValueError(f"a repeat count must be 1 or more, and a list at most {most:,} long")
    return length
