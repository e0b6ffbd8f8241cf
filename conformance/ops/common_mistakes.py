"""Mistakes that kernel authors often make, each as a prediction of the wrong answer."""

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

# An op with several results gives a tuple of them.
Reference = Callable[[list[Array], Any], Any]


@dataclass(frozen=True)
class Mistake:
    key: str  # stored in result.json
    text: str
    # From the reference, the arrays and the parameters. Raises ValueError where it cannot apply.
    predict: Callable[[Reference, list[Array], Any], Expected | tuple[Expected, ...]]
    forward_only: bool = False
    choices: Mapping[str, str] = field(default_factory=dict)  # if some systems make it on purpose
    is_vague: bool = False  # many bugs give such an answer, so it does not tell them apart


def misread(key: str, text: str, changes: Callable[[Any], dict[str, Any]]) -> Mistake:
    """The right answer to other parameters."""

    def predict(right: Reference, arrays: list[Array], p: Any) -> Any:
        explicit = {"auto_pad": None} if isinstance(p, Pool) else {}
        return right(arrays, replace(p, **explicit, **changes(p)))

    return Mistake(key, text, predict)


def _hw_swapped(*names: str) -> Callable[[Any], dict[str, Any]]:
    return lambda p: {n: getattr(p, n)[:-2] + getattr(p, n)[-2:][::-1] for n in names}


def _swapped_in(name: str) -> Mistake:
    return misread(f"swapped_{name}", f"H and W are swapped in {name}", _hw_swapped(name))


def _one_axis_for_all(name: str, which: str) -> Mistake:
    axis, text = -(which == "last"), f"the {which} axis's {name} is used for every axis"
    return misread(
        f"{which}_{name}", text, lambda p: {name: [getattr(p, name)[axis]] * len(p.pads)}
    )


def _pads(key: str, text: str, change: Callable[[Array], Array]) -> Mistake:
    return misread(f"pads_{key}", text, lambda p: {"pads": change(np.array(p.pads)).tolist()})


_PER_AXIS = ("kernel", "stride", "pads", "dilation")

GEOMETRY = (
    misread("floor", "ceil_mode is ignored", lambda p: {"ceil_mode": False}),
    misread("ceil", "the output size is always rounded up", lambda p: {"ceil_mode": True}),
    misread("undilated", "dilation is ignored", lambda p: {"dilation": 1}),
    misread("swapped", "H and W are swapped", _hw_swapped(*_PER_AXIS)),
    *map(_swapped_in, _PER_AXIS),
    *(_one_axis_for_all(name, which) for name in _PER_AXIS for which in ("first", "last")),
    _pads("sides", "the pads before and after are swapped", lambda pads: pads[:, ::-1]),
    _pads("before", "the pad before is used on both sides", lambda pads: pads[:, 0]),
    _pads("after", "the pad after is used on both sides", lambda pads: pads[:, 1]),
    _pads("uncropped", "a negative pad is taken as 0", lambda pads: np.maximum(pads, 0)),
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
    raised = where & ~(expected.value >= floor)
    value = np.where(raised, floor, expected.value).astype(expected.dtype)

    def beside_a_nan(got: Array) -> Array:
        """Such a kernel may do anything with a NaN, but the floor has to show somewhere."""
        return np.asarray((expected.value != expected.value) & (raised & (got == value)).any())

    return Expected(value, expected.dtype, also=beside_a_nan)


def _starts_at(key: str, text: str, start: Callable[[Any], float]) -> Mistake:
    def predict(right: Reference, arrays: list[Array], p: Any) -> Expected:
        dtype = arrays[0].dtype
        return _raised_to(right(arrays, p), start(float_info(dtype)) if is_float(dtype) else 0)

    return Mistake(key, f"the maximum is started at {text}, not at -inf", predict, True)


def _read_as_zero(key: str, text: str, *taps: int) -> Mistake:
    def predict(right: Reference, arrays: list[Array], p: Pool) -> Expected:
        windows, expected = pool_windows(arrays[0].shape, p), right(arrays, p)
        touches = reduce(np.logical_or.outer, [np.isin(t, taps).any(1) for t in windows.taps])
        planes = np.broadcast_to(touches.ravel(), windows.to_planes(expected.value).shape)
        return _raised_to(expected, 0, windows.from_planes(planes, windows.output_shape))

    return Mistake(key, f"{text} read as zero, and can win the maximum", predict, True)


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

OVERWRITTEN = "overwritten", "the gradient is overwritten where it should be added up"


def _overwritten(x: Array, p: Pool, cells: Array, shares: Array, like: Expected) -> Expected:
    """Each plane's `shares` stored at its `cells`, in order."""
    windows = pool_windows(x.shape, p)
    dx = np.zeros((len(shares), windows.to_planes(x).shape[1] + 1))
    np.put_along_axis(dx, np.broadcast_to(cells, shares.shape), shares, axis=1)
    return Expected(windows.from_planes(dx[:, :NO_CELL], x.shape), x.dtype, like.bound)


def _average_overwritten(right: Reference, arrays: list[Array], p: Pool) -> Expected:
    x, dy = arrays
    windows = pool_windows(x.shape, p)
    cells = windows.cells(slice(None))
    shares = (windows.to_planes(dy) / divisors(windows, p)).repeat(cells.shape[1], axis=1)
    return _overwritten(x, p, cells.ravel(), shares, right(arrays, p))


def _maximum_overwritten(right: Reference, arrays: list[Array], p: Pool) -> Expected:
    x, dy = arrays
    planes = pool_windows(x.shape, p).to_planes
    return _overwritten(x, p, planes(max_pool_indices(x, p)), planes(dy), right(arrays, p))


AVERAGE_GRADIENT = (Mistake(*OVERWRITTEN, _average_overwritten),)
MAXIMUM_GRADIENT = (Mistake(*OVERWRITTEN, _maximum_overwritten),)


def _gather_overwritten(right: Reference, arrays: list[Array], p: Gather) -> Expected:
    x, dy = arrays
    dx = np.zeros(x.shape, x.dtype)
    where: tuple[Any, ...] = (*[slice(None)] * p.axis_in(x.shape), p.positions(x.shape))
    dx[where] = dy
    return Expected(dx, dx.dtype)


GATHER_GRADIENT = (Mistake(*OVERWRITTEN, _gather_overwritten),)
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


def _admitting(
    key: str, text: str, admits: Callable[[Array, Array, list[Array], Any], Array]
) -> Mistake:
    """Return a vague mistake. `admits` marks what in `got` it may give in place of `right`."""

    def predict(reference: Reference, arrays: list[Array], p: Any) -> Expected:
        right: Expected = reference(arrays, p)
        also = Expected(
            right.value, right.dtype, also=lambda got: admits(got, right.value, arrays, p)
        )
        return replace(right, others=(*right.others, also))

    return Mistake(key, text, predict, forward_only=True, is_vague=True)


def _has_another_divisor(got: Array, right: Array, arrays: list[Array], p: Pool) -> Array:
    windows = pool_windows(arrays[0].shape, p)
    sums = windows.from_planes(windows.to_planes(right) * divisors(windows, p), right.shape)
    divisor = sums / got.astype(np.float64)
    # Where the sum nearly cancels, rounding hides the divisor.
    is_whole = np.abs(divisor - np.rint(divisor)) < 0.02 + divisor * float_info(got.dtype).eps
    return np.asarray(is_whole & (divisor > 0.5))


def _is_an_input(side: Callable[[Array, Array], Array]) -> Callable[..., Array]:
    def admits(got: Array, right: Array, arrays: list[Array], p: Any) -> Array:
        values = got.astype(np.float64)
        inputs = np.concatenate([array.ravel() for array in arrays]).astype(np.float64)
        # A zero is as likely to be an element that was never written.
        return np.asarray(np.isin(values, inputs) & (values != 0) & side(values, right))

    return admits


OTHER_DIVISOR = _admitting(
    "divisor", "the sum is right and the divisor wrong", _has_another_divisor
)
OTHER_CELL = (
    _admitting("cell_missed", "the window's largest cell is missed", _is_an_input(np.less)),
    _admitting("cell_outside", "a cell outside the window is read", _is_an_input(np.greater)),
)
OTHER_ELEMENT = _admitting(
    "other_element", "the wrong element of the input is read", _is_an_input(np.not_equal)
)
