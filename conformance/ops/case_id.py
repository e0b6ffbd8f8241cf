"""How the parts of a case are spelled: in its id, which a shell needs no quotes for, and in Python.

Users store ids, so whatever this module has once written it must always read.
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
_SHORTEST_RUN = 6
_LONGEST_RUN = 1 << 24
_MOST_INPUTS = 1 << 20


def fields_of(p: Params) -> dict[str, Any]:
    """Every argument of the constructor, with the profile last."""
    names = [field.name for field in dataclasses.fields(p) if field.repr]
    return {name: getattr(p, name) for name in sorted(names, key=lambda name: name == "profile")}


def short_form(p: Params, shape: Shape) -> dict[str, Any]:
    """The fewest and shortest arguments that give `p`, once it is resolved for this shape."""

    def gives_p(arguments: dict[str, Any]) -> bool:
        try:
            other = type(p)(**arguments).resolve(shape)
        except (InvalidParameter, TypeError):
            return False
        return other == p and other.profile.name == p.profile.name

    arguments = fields_of(p)
    # Twice, because resolved pads make every form invalid until they are left out.
    for name in [*arguments] * 2:
        if name not in arguments:
            continue
        without = {key: value for key, value in arguments.items() if key != name}
        value = arguments[name]
        while isinstance(value, tuple) and len(set(value)) == 1:
            value = value[0]
        if gives_p(without):
            arguments = without
        elif gives_p({**arguments, name: value}):
            arguments[name] = value
    return arguments


def as_python(p: Params, shape: Shape) -> str:
    """An expression for `p`, in the names of poolcert.reference."""
    arguments = short_form(p, shape)
    texts = [
        f"{name}={profile_as_python(value) if name == 'profile' else repr(value)}"
        for name, value in arguments.items()
    ]
    resolve = "" if type(p)(**arguments) == p else f".resolve({shape})"
    return f"{type(p).__name__}({', '.join(texts)}){resolve}"


def as_json(p: Params) -> dict[str, Any]:
    # JSON has no number for an infinity.
    floats = {name: one for name, one in fields_of(p).items() if isinstance(one, float)}
    words = {name: str(one) for name, one in floats.items() if not math.isfinite(one)}
    return {**fields_of(p), **words, "profile": p.profile.name}


def profile_as_python(profile: Profile) -> str:
    if _is_named(profile):
        return repr(profile.name)
    choices = [f"{key}={choice!r}" for key, choice in profile.differences().items()]
    return f"Profile({', '.join([repr(profile.name), *choices])})"


def _is_named(profile: Profile) -> bool:
    return PROFILES.get(profile.name) == profile


def write_params(p: Params, shape: Shape) -> list[str]:
    return [f"{name}={_write(value)}" for name, value in short_form(p, shape).items()]


def read_pairs(parts: Iterable[str], separator: str) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for key, _, text in (part.partition(separator) for part in parts):
        if key in pairs:
            raise ValueError(f"{key[:40]} is given twice")
        pairs[key] = text
    return pairs


def check_magnitudes(p: Params, largest: int) -> None:
    def is_too_large(value: Any) -> bool:
        if isinstance(value, tuple):
            return any(map(is_too_large, value))
        return isinstance(value, int) and not -largest - 1 <= value <= largest

    for name, value in fields_of(p).items():
        if is_too_large(value):
            raise invalid(name, value, f"must be at most {largest:,} in magnitude")


def check_values(flat: Sequence[float], dtype: np.dtype[Any]) -> None:
    """A float may be rounded. Nothing else may be read as another value."""
    if is_float(dtype):
        info = float_info(dtype)
        # Up to where it rounds to infinity.
        top = float(info.max) * (1 + float(info.eps) / 4)
        odd = (value for value in flat if top < abs(value) < math.inf)
    else:
        low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        odd = (value for value in flat if not low <= value <= high or value != int(value))
    for value in odd:
        raise invalid("values", value, f"is not a value of {dtype.name}")


def read_params(params: type[Params], texts: Mapping[str, str]) -> Params:
    names = [field.name for field in dataclasses.fields(params) if field.repr]
    arguments = {
        one_of("parameter", name, names): _read_profile(text) if name == "profile" else _read(text)
        for name, text in texts.items()
    }
    return params(**arguments)


def write_shapes(shapes: Sequence[Shape]) -> str:
    """`2x3+2x1`, with `2x1@40` for forty inputs alike."""
    parts = []
    for shape, alike in itertools.groupby(shapes):
        text, count = "x".join(map(str, shape)) or "scalar", len(list(alike))
        parts += [f"{text}@{count}"] if count > 2 else [text] * count
    return "+".join(parts)


def read_shapes(text: str) -> tuple[Shape, ...]:
    shapes: list[Shape] = []
    for part in text.split("+"):
        sizes, _, count = part.partition("@")
        shape = () if sizes == "scalar" else tuple(map(int, sizes.split("x")))
        if min(shape, default=0) < 0 or int(count or 1) < 1:
            raise ValueError(f"{part!r} is no shape")
        shapes += [shape] * _run_length(int(count or 1), len(shapes), _MOST_INPUTS)
    return tuple(shapes)


def write_values(arrays: Sequence[Sequence[float]]) -> str:
    return ":".join(_write_flat(flat) for flat in arrays)


def read_values(text: str) -> tuple[tuple[float, ...], ...]:
    return tuple(_read_flat(flat) for flat in text.split(":"))


def _write(value: Any) -> str:
    if isinstance(value, Profile):
        choices = [] if _is_named(value) else value.differences().items()
        name = quote(value.name, safe="") + ("" if _is_named(value) else ":")
        return name + ",".join(f"{key}-{choice}" for key, choice in choices)
    if not isinstance(value, tuple):
        return write_number(value) if isinstance(value, float) else _write_scalar(value)
    shape = np.shape(value)
    if len(shape) == 1:
        return _write_flat(value) + ("," if len(value) < 2 else "")
    if shape[1:] == (2,):
        return ",".join(f"{first}:{second}" for first, second in value)
    return f"{write_shapes([shape])}@{_write_flat(np.ravel(value).tolist())}"


def _write_scalar(value: object) -> str:
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)


def _read(text: str) -> Any:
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
    name, custom, choices = text.partition(":")
    if not custom:
        return name
    pairs = read_pairs(filter(None, choices.split(",")), "-")
    chosen = {one_of("convention", key, CHOICES): choice for key, choice in pairs.items()}
    return Profile(unquote(name), **chosen)


def write_number(value: float) -> str:
    if isinstance(value, int):
        return str(int(value))
    if math.copysign(1, value) < 0 and (value != value or value == 0):
        return "-nan" if value != value else "-0.0"
    return repr(value).removesuffix(".0").replace("e+", "e")


def _write_flat(values: Sequence[float]) -> str:
    """`1,2,3`, with `7x40` for a repeated value and `0..99` for consecutive integers."""
    return ",".join(_runs([write_number(value) for value in values]))


def _runs(words: list[str]) -> Iterator[str]:
    start = 0
    while start < len(words):
        first, length = words[start], 1
        for step in (0, 1, -1) if first.lstrip("-").isdigit() else (0,):
            length = 1
            while start + length < len(words) and words[start + length] == (
                str(int(first) + step * length) if step else first
            ):
                length += 1
            if length >= _SHORTEST_RUN:
                yield f"{first}..{words[start + length - 1]}" if step else f"{first}x{length}"
                break
        else:
            length = 1
            yield first
        start += length


def _read_flat(text: str) -> tuple[float, ...]:
    values: list[float] = []
    for word in filter(None, text.split(",")):
        if ".." in word:
            first, last = map(int, word.split(".."))
            step = 1 if last >= first else -1
            values += range(
                first, first + step * _run_length(abs(last - first) + 1, len(values)), step
            )
        else:
            number, _, count = word.partition("x")
            value = int(number) if number.lstrip("-").isdigit() else float(number)
            values += [value] * _run_length(int(count or 1), len(values))
    return tuple(values)


def _run_length(length: int, before: int, most: int = _LONGEST_RUN) -> int:
    if not 0 < length <= most - before:
        raise ValueError(f"a run needs an entry, and a list may have {most:,} at most")
    return length
