"""The numbers that describe a case, under the names that a "when" line gives them."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from ...reference.arrays import Array, spatial_size
from ..execution.judge import Failure
from ..execution.symptoms import Symptoms
from ..generators.family import Knobs
from ..ops.case import Case

# Over the axes of a setting, the largest entry, the smallest, or the one that all share.
Over = Literal["", "largest", "smallest", "all"]

_NAMES = {"before": "pad before", "after": "pad after", "outputs": "output size"}
_COUNTS = {"indices": "the number of indices", "mask": "the mask's length", "lengths": "inputs"}
_PRODUCTS = {
    "size": "plane cells",
    "kernel": "taps",
    "outer": "elements before the axis",
    "inner": "elements after the axis",
}


class Measure(NamedTuple):
    name: str
    over: Over = ""
    is_setting: bool = True  # and not derived from several


# It has few values, so that each is as good as a trait.
NORM = Measure("norm")


class Seen(NamedTuple):
    """A case, with what is known of it."""

    case: Case
    traits: frozenset[str]
    symptoms: Symptoms = frozenset()

    @classmethod
    def of(cls, case: Case, failure: Failure | None = None) -> "Seen":
        return cls(case, case.traits, failure.symptoms if failure else frozenset())


class Table:
    """A row for each case. A measure that a case lacks is NaN, and meets no condition."""

    def __init__(self, rows: Sequence[Seen]) -> None:
        self.rows = rows
        self._columns: dict[object, Array] = {}

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def measures(self) -> list[dict[Measure, int]]:
        return [_measures_of(row.case) for row in self.rows]

    def has(self, trait: str) -> Array:
        if trait not in self._columns:
            self._columns[trait] = np.array([trait in row.traits for row in self.rows], bool)
        return self._columns[trait]

    def __getitem__(self, measure: Measure) -> Array:
        if measure not in self._columns:
            self._columns[measure] = np.array([one.get(measure, np.nan) for one in self.measures])
        return self._columns[measure]


def _measures_of(case: Case) -> dict[Measure, int]:
    if "_measures" not in vars(case):
        knobs = case.knobs()
        vars(case)["_measures"] = dict([*_settings(case, knobs), *_derived(case, knobs)])
    measures: dict[Measure, int] = vars(case)["_measures"]
    return measures


def _settings(case: Case, knobs: Knobs) -> Iterator[tuple[Measure, int]]:
    for knob in case.family.floors:
        value, name = knobs[knob], _NAMES.get(knob, knob)
        if not isinstance(value, tuple):
            yield Measure(name), value
        elif case.layout:
            yield Measure(name, "largest"), max(value)
            yield Measure(name, "smallest"), min(value)
            if max(value) == min(value):
                yield Measure(name, "all"), value[0]
            for axis, entry in zip("WHD", value[::-1], strict=False):
                yield Measure(axis if knob == "size" else f"{name} along {axis}"), entry
        elif knob in _COUNTS:
            yield Measure(_COUNTS[knob]), len(value)
    if knobs.get("norm", math.nan) % 1 == 0:
        yield NORM, int(knobs["norm"])


def _derived(case: Case, knobs: Knobs) -> Iterator[tuple[Measure, int]]:
    shape, output = case.shapes[0], case.output_shape
    products = ((name, knobs.get(knob)) for knob, name in _PRODUCTS.items())
    derived = {name: math.prod(value) for name, value in products if isinstance(value, tuple)}
    if case.layout:
        plane = spatial_size(output, case.layout)
        derived |= {"batch × channels": knobs["batch"] * knobs["channels"]}
        derived |= {"output W": plane[-1], "output cells": math.prod(plane)}
    else:
        derived |= {"rank": len(shape), "output rank": len(output)}
        derived |= {"the last axis": shape[-1]} if shape else {}
    if "length" in knobs and "outer" in knobs and len(output) == len(shape):
        derived |= {"output length": output[len(knobs["outer"])]}
    derived |= {"elements": case.size, "output elements": math.prod(output)}
    return ((Measure(name, is_setting=False), value) for name, value in derived.items())
