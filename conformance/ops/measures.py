"""The measures of a case: its named numbers, such as `channels`, which a condition can compare.

Most come from the case's *knobs*, the named settings from which its generator (the op's *family*)
builds it. The others are derived from several settings.
"""

import math
from collections.abc import Iterator
from functools import cache

from ...reference import InvalidParameter
from ...reference.arrays import Shape, spatial_size
from ...reference.profiles import PROFILES
from ..generators.family import Dice, Knobs, Measures
from .case import Case
from .table import OPS

# These measures are worked out from several settings, and each is listed with its meaning. Any
# other measure is a setting of the call.
DERIVED = {
    "elements": "the elements of the inputs together",
    "output_elements": "the elements of the output",
    "planes": "batch × channels",
    "plane_cells": "the cells of one input plane",
    "output_cells": "the cells of one output plane",
    "taps": "the positions in one window",
    "fullest_window": "the most real cells that one window has",
    "window_size": "the most real cells that one window has along an axis",
    "overhang_taps": "the taps of an axis's last window that lie past the padding",
    "leftover_cells": "the cells of an axis after the last one that a window reads",
    "unread_cells": "the cells of one input plane that no window reads",
    "windows_per_cell": "the most windows that read one cell",
    "terms": "the most terms that one sum has, forward or backward",
    "reduced_axes": "the number of axes that are reduced",
    "rank": "the number of axes of the first input",
    "output_rank": "the number of axes of the output",
    "first_axis": "the size of the first input's first axis",
    "last_axis": "the size of the first input's last axis",
    "output_last_axis": "the size of the output's last axis",
    "longest_axis": "the size of the longest axis of any input",
    "outer": "the elements before the op's axis",
    "inner": "the elements after the op's axis",
    "output_length": "the output's size along the op's axis",
    "a_elements": "the elements of the operand a",
    "b_elements": "the elements of the operand b",
    "condition_elements": "the elements of the operand condition",
    "max_position": "the largest index, with a negative one counted from the end",
    "first_length": "the first input's size along the op's axis",
}

# These measures say where the windows lie.
_OF_WINDOWS = (
    "window_size",
    "overhang_taps",
    "leftover_cells",
    "fullest_window",
    "unread_cells",
    "windows_per_cell",
)

# The next four tables each map a knob that holds a tuple to the name of a measure.
# In a pooling op, the measure is the tuple itself.
_RENAMED = {"before": "pad_before", "after": "pad_after", "outputs": "output_size"}
# The measure is the tuple's length.
_COUNTED = {"indices": "index_count", "mask": "mask_length", "lengths": "inputs"}
# The measures are the largest and smallest entries, named with `max_` and `min_` in front.
_WITH_EXTREMES = {
    "before": "pad_before",
    "after": "pad_after",
    "repeats": "repeats",
    "indices": "index",
    "lengths": "length",
}
# The measure is the product of the entries.
_PRODUCTS = {"size": "plane_cells", "kernel": "taps", "outer": "outer", "inner": "inner"}
# The spatial axes are listed from the last, since a case with fewer axes lacks the first ones.
_AXES = ("width", "height", "depth")
# This many random cases of an op are taken to have each of its measures between them.
_SAMPLES = 20


def measures_of(case: Case) -> Measures:
    """Return the measures that this case has, and cache them on it. A 2-D case has no `depth`."""
    if "_measures" not in vars(case):
        knobs = case.knobs()
        vars(case)["_measures"] = dict(_setting_measures(case, knobs)) | _derived_measures(
            case, knobs
        )
    measures: Measures = vars(case)["_measures"]
    return measures


def is_derived(name: str) -> bool:
    """Return whether a measure is worked out from several settings of a call."""
    return name in DERIVED or is_window_measure(name)


@cache
def is_window_measure(name: str) -> bool:
    """Return whether a measure says where windows lie, as `max_overhang_taps` does."""
    return any(name in _per_axis_names(measure) for measure in _OF_WINDOWS)


@cache
def measure_names(op: str) -> tuple[str, ...]:
    """Return the names of all the measures that the op's cases may have."""
    return tuple(dict.fromkeys(name for case in samples_of(op) for name in measures_of(case)))


@cache
def samples_of(op: str) -> list[Case]:
    """Return a few fixed cases, from which to learn the op's measures and parameters."""
    family = OPS[op].family
    dice = Dice("names")
    # The layout with the most spatial axes is used, so that the measures of all of them appear.
    layout = max(family.layouts, key=len)
    fixed = {"dtype": OPS[op].dtypes[0], "profile": PROFILES["canonical"], "layout": layout}
    fixed |= {"pattern": "ramp", "seed": 0, "view": None}
    cases: list[Case] = []
    while len(cases) < _SAMPLES:
        try:
            case = Case.from_knobs(op, fixed | family.draw(dice, layout))
            measures_of(case)
        except InvalidParameter:
            continue
        cases.append(case)
    return cases


def _setting_measures(case: Case, knobs: Knobs) -> Iterator[tuple[str, int | Shape]]:
    """Yield the name and value of each measure that restates a single setting of the call."""
    for knob in case.family.floors:
        value = knobs[knob]
        if isinstance(value, int):
            yield knob, value
        elif value and case.layout:
            yield from _per_axis_measures(_RENAMED.get(knob, knob), value)
        elif value is not None:
            if knob in _COUNTED:
                yield _COUNTED[knob], len(value)
            if knob in _WITH_EXTREMES and value:
                yield f"max_{_WITH_EXTREMES[knob]}", max(value)
                yield f"min_{_WITH_EXTREMES[knob]}", min(value)
    if case.layout:
        yield from _per_axis_measures("output_size", spatial_size(case.output_shape, case.layout))
    # Measures are whole numbers, so a fractional norm is none.
    if knobs.get("norm", math.nan) % 1 == 0:
        yield "norm", int(knobs["norm"])


def _per_axis_measures(name: str, entries: Shape) -> Iterator[tuple[str, int | Shape]]:
    """Return the measures of a per-axis tuple: the tuple, its extremes, and each entry."""
    return zip(
        _per_axis_names(name), (entries, max(entries), min(entries), *entries[::-1]), strict=False
    )


@cache
def _per_axis_names(name: str) -> list[str]:
    """Return the names of a per-axis tuple's measures: the tuple, its extremes, then W, H and D.

    The axes of `kernel` are named like `kernel_w`, and those of `output_size` like `output_width`.
    """
    is_size = name.endswith("size")
    axes = (name.replace("size", axis) if is_size else f"{name}_{axis[0]}" for axis in _AXES)
    return [name, f"max_{name}", f"min_{name}", *axes]


def _derived_measures(case: Case, knobs: Knobs) -> Measures:
    """Return the measures that are worked out from several settings, with the family's own."""
    shape = case.shapes[0]
    output = case.output_shape
    derived: Measures = {
        name: math.prod(knobs[knob])
        for knob, name in _PRODUCTS.items()
        if isinstance(knobs.get(knob), tuple)
    }
    derived |= {"output_elements": math.prod(output), "elements": case.size, "rank": len(shape)}
    for name, value in case.family.measures(case.p, case.shapes).items():
        derived.update(
            _per_axis_measures(name, value) if isinstance(value, tuple) else {name: value}
        )
    if case.layout:
        derived["planes"] = knobs["batch"] * knobs["channels"]
        derived["output_cells"] = math.prod(spatial_size(output, case.layout))
        return derived
    derived["output_rank"] = len(output)
    derived["terms"] = case.family.terms(case.p, case.shapes)
    derived["longest_axis"] = max((size for sizes in case.shapes for size in sizes), default=1)
    if shape:
        derived |= {"first_axis": shape[0], "last_axis": shape[-1]}
    if output:
        derived["output_last_axis"] = output[-1]
    if "outer" in knobs and len(output) == len(shape):
        derived["output_length"] = output[len(knobs["outer"])]
    if "lengths" in knobs:
        derived["first_length"] = knobs["lengths"][0]
    return derived
