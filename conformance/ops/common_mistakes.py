"""Mistakes that kernel authors often make, each as a prediction of the wrong answer.

When a kernel's wrong output matches a prediction, the finding names that mistake as its likely
cause. `table.py` gives each op the groups of mistakes that apply to it. This module has the
mistakes of pooling and of moves along one axis.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

import numpy as np

from ...reference import Gather, Pool, max_pool_indices
from ...reference.arrays import Array, float_info, is_float
from ...reference.expected import Expected
from ...reference.geometry import OVERHANG, PADDING
from ...reference.sums import divisors
from ...reference.windows import NO_CELL, pool_windows

# An op's reference takes the arrays and parameters, and returns an Expected, or a tuple of them if
# the op has several results.
Reference = Callable[[list[Array], Any], Any]


@dataclass(frozen=True)
class Mistake:
    """A well-known bug, with a way to compute what a kernel that has it returns."""

    key: str  # stored in result.json, so it must not change
    text: str  # shown to the user in a finding
    # This takes the reference, the arrays and the parameters, and returns the wrong answer. It
    # raises ValueError for a call in which the mistake cannot be made.
    predict: Callable[[Reference, list[Array], Any], Expected | tuple[Expected, ...]]
    forward_only: bool = False  # the op's gradient does not inherit the mistake
    # Where some systems do the same on purpose, these are the profile's choices that allow it.
    choices: Mapping[str, str] = field(default_factory=dict)
    is_vague: bool = False  # many bugs give such an answer, so it does not tell them apart


def misread(key: str, text: str, changes: Callable[[Any], dict[str, Any]]) -> Mistake:
    """Return the mistake of giving the right answer for the wrong parameters.

    `changes` takes the call's parameters, and returns the fields as the faulty kernel reads them.
    """

    def predict(reference: Reference, arrays: list[Array], p: Any) -> Any:
        # With auto_pad set, the pads could be worked out anew, and ceil_mode would be refused.
        explicit = {"auto_pad": None} if isinstance(p, Pool) else {}
        return reference(arrays, replace(p, **explicit, **changes(p)))

    return Mistake(key, text, predict)


def mistaken_for(op: str, expect: Callable[..., Any]) -> Mistake:
    """Return the mistake of computing another op, which takes the same arguments."""
    return Mistake(
        f"as_{op}",
        f"the answers are those of {op}",
        lambda reference, arrays, p: expect(*arrays, p),
        forward_only=True,
    )


def _hw_swapped(*names: str) -> Callable[[Any], dict[str, Any]]:
    """Return `changes` for `misread` that swap the H and W entries of these parameters."""

    def swap(entries: tuple[Any, ...]) -> tuple[Any, ...]:
        return entries[:-2] + entries[-2:][::-1]

    return lambda p: {name: swap(getattr(p, name)) for name in names}


def _swapped_in(name: str) -> Mistake:
    return misread(f"swapped_{name}", f"H and W are swapped in {name}", _hw_swapped(name))


def _one_axis_for_all(name: str, which: str) -> Mistake:
    """Return the mistake of using the "first" or "last" entry of a parameter on every axis."""
    axis = -1 if which == "last" else 0
    return misread(
        f"{which}_{name}",
        f"the {which} axis's {name} is used for every axis",
        lambda p: {name: [getattr(p, name)[axis]] * len(p.pads)},
    )


def _misread_pads(key: str, text: str, change: Callable[[Array], Array]) -> Mistake:
    """Return the mistake of reading the (axis, side) array of pads as `change(pads)`."""
    return misread(f"pads_{key}", text, lambda p: {"pads": change(np.array(p.pads)).tolist()})


_PER_AXIS = ("kernel", "stride", "pads", "dilation")

GEOMETRY = (
    misread("floor", "ceil_mode is ignored", lambda p: {"ceil_mode": False}),
    misread("ceil", "the output size is always rounded up", lambda p: {"ceil_mode": True}),
    misread("undilated", "dilation is ignored", lambda p: {"dilation": 1}),
    misread("swapped", "H and W are swapped", _hw_swapped(*_PER_AXIS)),
    *map(_swapped_in, _PER_AXIS),
    *(_one_axis_for_all(name, which) for name in _PER_AXIS for which in ("first", "last")),
    _misread_pads("sides", "the pads before and after are swapped", lambda pads: pads[:, ::-1]),
    _misread_pads("before", "the pad before is used on both sides", lambda pads: pads[:, 0]),
    _misread_pads("after", "the pad after is used on both sides", lambda pads: pads[:, 1]),
    _misread_pads("uncropped", "a negative pad is taken as 0", lambda pads: np.maximum(pads, 0)),
    misread(
        "channels_first",
        "the layout is ignored, and read as channels first",
        lambda p: {"layout": "BC" + "DHW"[-len(p.kernel) :]},
    ),
    misread("bhwc", "BWHC is read as BHWC", lambda p: {"layout": p.layout.replace("WH", "HW")}),
)
DIVISOR = (
    misread(
        "pad_counted",
        "padding is counted in the divisor even without count_include_pad",
        lambda p: {"count_include_pad": True},
    ),
    misread(
        "pad_uncounted",
        "padding is left out of the divisor even with count_include_pad",
        lambda p: {"count_include_pad": False},
    ),
    misread(
        "whole_kernel",
        "the divisor is always the whole kernel, with padding and overhang",
        lambda p: {"count_include_pad": True, "profile": replace(p.profile, overhang="count")},
    ),
)
FIXED_DIVISOR = (
    misread("undivided", "the divisor is ignored", lambda p: {"divisor": 1}),
    misread(
        "by_taps", "the divisor is the kernel's size", lambda p: {"divisor": math.prod(p.kernel)}
    ),
)
NORM = (
    misread("norm_2", "norm is ignored, and taken as 2", lambda p: {"norm": 2}),
    misread("norm_int", "norm is cut to an integer", lambda p: {"norm": int(p.norm)}),
)


def _raised_to(expected: Expected, floor: Any, where: Array | bool = True) -> Expected:
    """Return maxima as they would be if `floor` competed in the windows that `where` marks."""
    raised = where & ~(expected.value >= floor)
    value = np.where(raised, floor, expected.value).astype(expected.dtype)

    def beside_a_nan(got: Array) -> Array:
        """Admit anything in place of a NaN, provided that the floor shows in some element."""
        return np.asarray((expected.value != expected.value) & (raised & (got == value)).any())

    return Expected(value, expected.dtype, also=beside_a_nan)


def _starts_at(key: str, text: str, start: Callable[[Any], float]) -> Mistake:
    """Return the mistake of starting a running maximum at `start(finfo)`, or at 0 for integers."""

    def predict(reference: Reference, arrays: list[Array], p: Any) -> Expected:
        dtype = arrays[0].dtype
        return _raised_to(reference(arrays, p), start(float_info(dtype)) if is_float(dtype) else 0)

    return Mistake(
        key, f"the maximum is started at {text}, not at -inf", predict, forward_only=True
    )


def _read_as_zero(key: str, text: str, *tap_kinds: int) -> Mistake:
    """Return the mistake of letting PADDING or OVERHANG taps enter a maximum as zeros."""

    def predict(reference: Reference, arrays: list[Array], p: Pool) -> Expected:
        windows = pool_windows(arrays[0].shape, p)
        expected = reference(arrays, p)
        per_axis = [np.isin(taps, tap_kinds).any(1) for taps in windows.taps]
        has_such_tap = reduce(np.logical_or.outer, per_axis)
        planes = np.broadcast_to(has_such_tap.ravel(), windows.to_planes(expected.value).shape)
        return _raised_to(expected, 0, windows.from_planes(planes, windows.output_shape))

    return Mistake(key, f"{text} read as zero, and can win the maximum", predict, forward_only=True)


MAXIMUM = (
    _starts_at("from_0", "zero", lambda info: 0),
    replace(
        _starts_at("from_lowest", "the lowest finite number (-FLT_MAX)", lambda info: info.min),
        choices={"max_start": "lowest"},
    ),
    _starts_at("from_tiny", "the smallest positive number (FLT_MIN)", lambda info: info.tiny),
)
ZERO_PADDING = (
    _read_as_zero("zero_pad", "padding is", PADDING),
    _read_as_zero("zero_overhang", "padding and overhang are", PADDING, OVERHANG),
)


def overwriting(
    predict: Callable[[Reference, list[Array], Any], Expected | tuple[Expected, ...]],
) -> Mistake:
    """Return the mistake of writing `=` for `+=` in a gradient, with an op's own prediction."""
    text = "the gradient is overwritten where it should be added up"
    return Mistake("overwritten", text, predict)


def _overwritten_gradient(
    x: Array, p: Pool, cells: Array, shares: Array, correct: Expected
) -> Expected:
    """Return the dx of a kernel that stores each share at its cell, so that the last one wins.

    The result has the error bound of the right gradient, `correct`.
    """
    windows = pool_windows(x.shape, p)
    # A spare last column takes the shares whose cell is NO_CELL.
    dx = np.zeros((len(shares), windows.to_planes(x).shape[1] + 1))
    np.put_along_axis(dx, np.broadcast_to(cells, shares.shape), shares, axis=1)
    return Expected(windows.from_planes(dx[:, :NO_CELL], x.shape), x.dtype, correct.bound)


def _average_overwritten(reference: Reference, arrays: list[Array], p: Pool) -> Expected:
    x, dy = arrays
    windows = pool_windows(x.shape, p)
    cells = windows.cells(slice(None))
    shares = (windows.to_planes(dy) / divisors(windows, p)).repeat(cells.shape[1], axis=1)
    return _overwritten_gradient(x, p, cells.ravel(), shares, reference(arrays, p))


def _maximum_overwritten(reference: Reference, arrays: list[Array], p: Pool) -> Expected:
    x, dy = arrays
    to_planes = pool_windows(x.shape, p).to_planes
    return _overwritten_gradient(
        x, p, to_planes(max_pool_indices(x, p)), to_planes(dy), reference(arrays, p)
    )


AVERAGE_GRADIENT = (overwriting(_average_overwritten),)
MAXIMUM_GRADIENT = (overwriting(_maximum_overwritten),)


def _gather_overwritten(reference: Reference, arrays: list[Array], p: Gather) -> Expected:
    x, dy = arrays
    dx = np.zeros(x.shape, x.dtype)
    where: tuple[Any, ...] = (*[slice(None)] * p.axis_in(x.shape), p.positions(x.shape))
    dx[where] = dy
    return Expected(dx, dx.dtype)


GATHER_GRADIENT = (overwriting(_gather_overwritten),)
AXIS = (
    misread("axis_first", "axis is ignored, and taken as the first", lambda p: {"axis": 0}),
    misread("axis_last", "axis is ignored, and taken as the last", lambda p: {"axis": -1}),
    misread("axis_0", "a negative axis is taken as 0", lambda p: {"axis": max(p.axis, 0)}),
    misread("axis_abs", "the sign of a negative axis is dropped", lambda p: {"axis": abs(p.axis)}),
)
INDICES = (
    misread(
        "clip", "a negative index is taken as 0", lambda p: {"indices": np.maximum(p.indices, 0)}
    ),
    misread("sorted", "the indices are sorted first", lambda p: {"indices": np.sort(p.indices)}),
)
ORDER = (misread("order_c", "order is ignored, and taken as C", lambda p: {"order": "C"}),)
SIZE = (_swapped_in("size"),)


def _vague_mistake(
    key: str, text: str, admits: Callable[[Array, Array, list[Array], Any], Array]
) -> Mistake:
    """Return a mistake that predicts no single answer, but admits a whole class of them.

    `admits(got, right_value, arrays, p)` marks the elements of a kernel's output that it explains.
    """

    def predict(reference: Reference, arrays: list[Array], p: Any) -> Expected:
        expected: Expected = reference(arrays, p)
        admitted = Expected(
            expected.value, expected.dtype, also=lambda got: admits(got, expected.value, arrays, p)
        )
        return replace(expected, others=(*expected.others, admitted))

    return Mistake(key, text, predict, forward_only=True, is_vague=True)


def _has_another_divisor(got: Array, right_value: Array, arrays: list[Array], p: Pool) -> Array:
    """Mark the elements that equal their window's right sum over some positive whole number."""
    windows = pool_windows(arrays[0].shape, p)
    sums = windows.from_planes(
        windows.to_planes(right_value) * divisors(windows, p), right_value.shape
    )
    divisor = sums / got.astype(np.float64)
    # Where the sum nearly cancels, rounding hides the divisor.
    is_whole = np.abs(divisor - np.rint(divisor)) < 0.02 + divisor * float_info(got.dtype).eps
    return np.asarray(is_whole & (divisor > 0.5))


def _is_an_input(relation: Callable[[Array, Array], Array]) -> Callable[..., Array]:
    """Return a test for outputs that are an input's value, in `relation` to the right value."""

    def admits(got: Array, right_value: Array, arrays: list[Array], p: Any) -> Array:
        values = got.astype(np.float64)
        inputs = np.concatenate([array.ravel() for array in arrays]).astype(np.float64)
        # A zero is as likely to be an element that was never written.
        return np.asarray(np.isin(values, inputs) & (values != 0) & relation(values, right_value))

    return admits


WRONG_DIVISOR = _vague_mistake(
    "divisor", "the sum is right and the divisor wrong", _has_another_divisor
)
WRONG_CELL = (
    _vague_mistake("cell_missed", "the window's largest cell is missed", _is_an_input(np.less)),
    _vague_mistake("cell_outside", "a cell outside the window is read", _is_an_input(np.greater)),
)
WRONG_ELEMENT = _vague_mistake(
    "other_element", "the wrong element of the input is read", _is_an_input(np.not_equal)
)
