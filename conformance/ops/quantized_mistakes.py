"""Common mistakes in the quantised ops, each as a prediction of the wrong answer.

A way of rounding halves that real systems use on purpose is not listed here: it is a choice of a
profile's `rounding`.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ...reference import QuantizedPool, max_pool
from ...reference.arrays import Array
from ...reference.expected import Expected
from ...reference.quantized import exact_means
from ...reference.sums import divisors
from ...reference.windows import pool_windows
from .common_mistakes import Mistake, Reference, misread


def _wrong_rounding(key: str, text: str, rule: Callable[[Array, int], Array]) -> Mistake:
    """Return the mistake of rounding with `rule(exact mean, output's zero point)`."""

    def predict(reference: Reference, arrays: list[Array], p: QuantizedPool) -> Expected:
        (x,) = arrays
        means, _, _ = exact_means(x, p)
        return Expected(rule(means, p.out_zero_point).clip(*p.limits(x)), x.dtype)

    return Mistake(key, text, predict)


def _padding_is_stored_zero(
    reference: Reference, arrays: list[Array], p: QuantizedPool
) -> Expected:
    """Return the means of a kernel that pads with the integer 0 in place of the zero point."""
    (x,) = arrays
    windows = pool_windows(x.shape, p)
    means, _, cell_counts = exact_means(x, p)
    real_share = windows.from_planes(
        windows.to_planes(cell_counts) / divisors(windows, p), means.shape
    )
    means = means - p.rescale * p.zero_point * (1 - real_share)
    # The means are left unrounded, and a bound of just over a half admits any rounding to nearest.
    return Expected(means.clip(*p.limits(x)), x.dtype, np.full(means.shape, 0.501))


def _started_at_zero(reference: Reference, arrays: list[Array], p: QuantizedPool) -> Expected:
    """Return the result of a kernel whose running maximum starts at the integer 0."""
    largest = np.maximum(max_pool(arrays[0], p), 0)
    # Pooling over windows of one cell only rescales and clamps the maxima.
    single = replace(p, kernel=1, stride=1, pads=0, dilation=1, auto_pad=None)  # type: ignore[arg-type]
    expected: Expected = reference([largest], single)
    return expected


MEAN = (
    _wrong_rounding(
        "truncated",
        "the mean is truncated, and not rounded",
        lambda mean, zero_point: np.trunc(mean),
    ),
    _wrong_rounding(
        "floored",
        "the mean is rounded down, and not to nearest",
        lambda mean, zero_point: np.floor(mean),
    ),
    _wrong_rounding(
        "truncated_at_zero_point",
        "the mean is truncated towards the zero point, and not rounded",
        lambda mean, zero_point: np.trunc(mean - zero_point) + zero_point,
    ),
    _wrong_rounding(
        "half_added",
        "a half is added before truncating, which is wrong below 0",
        lambda mean, zero_point: np.trunc(mean + 0.5),
    ),
    _wrong_rounding(
        "halves_down", "halves are rounded down", lambda mean, zero_point: np.ceil(mean - 0.5)
    ),
    _wrong_rounding(
        "halves_inwards",
        "halves are rounded towards 0",
        lambda mean, zero_point: np.copysign(np.ceil(np.abs(mean) - 0.5), mean),
    ),
    Mistake(
        "pad_stored_zero",
        "counted padding is a stored 0, and not the zero point",
        _padding_is_stored_zero,
    ),
)
MAXIMUM = (Mistake("from_0", "the maximum is started at zero", _started_at_zero),)
_UNCLAMPED = misread("unclamped", "the clamp is ignored", lambda p: {"clamp": None})
SCALES = (
    _UNCLAMPED,
    misread("unscaled", "the change of scale is ignored", lambda p: {"rescale": 1}),
    misread(
        "one_zero_point",
        "the output's zero point is ignored",
        lambda p: {"out_zero_point": p.zero_point},
    ),
    misread(
        "not_requantized",
        "the output's scale and zero point are ignored",
        lambda p: {"rescale": 1, "out_zero_point": p.zero_point},
    ),
    misread("inverse_scale", "the scale is inverted", lambda p: {"rescale": 1 / p.rescale}),
)


def of_broadcast(exact: Callable[[Array, Array, Any], Array]) -> tuple[Mistake, ...]:
    """Return the mistakes of a quantised sum or product, whose unrounded result is `exact`."""

    def rounding(key: str, text: str, rule: Callable[[Array, int], Array]) -> Mistake:
        def predict(reference: Reference, arrays: list[Array], p: Any) -> Expected:
            a, b = arrays
            # A kernel's own small errors may take a whole result to either side.
            first, *others = (
                Expected(
                    np.asarray(rule(exact(a, b, p) + error, p.out_zero_point).clip(*p.limits(a))),
                    a.dtype,
                )
                for error in (0, -0.01, 0.01)
            )
            return replace(first, others=tuple(others))

        return Mistake(key, text, predict)

    def swapped(first: str, second: str) -> Callable[[Any], dict[str, Any]]:
        return lambda p: {first: getattr(p, second), second: getattr(p, first)}

    def wrapped(reference: Reference, arrays: list[Array], p: Any) -> Expected:
        a, b = arrays
        return Expected(
            np.asarray(np.rint(exact(a, b, p))).astype(np.int64).astype(a.dtype),
            a.dtype,
            np.ones(p.require_arrays(a, b)),
        )

    return (
        _UNCLAMPED,
        misread("no_a_zero_point", "the zero point of a is ignored", lambda p: {"a_zero_point": 0}),
        misread("no_b_zero_point", "the zero point of b is ignored", lambda p: {"b_zero_point": 0}),
        misread(
            "no_out_zero_point",
            "the output's zero point is ignored",
            lambda p: {"out_zero_point": 0},
        ),
        misread(
            "scales_swapped", "the scales of a and b are swapped", swapped("a_scale", "b_scale")
        ),
        misread(
            "zero_points_swapped",
            "the zero points of a and b are swapped",
            swapped("a_zero_point", "b_zero_point"),
        ),
        misread("one_scale", "the scale of a is used for b too", lambda p: {"b_scale": p.a_scale}),
        rounding(
            "floored",
            "the result is rounded down, and not to nearest",
            lambda result, zero_point: np.floor(result),
        ),
        rounding(
            "truncated",
            "the result is truncated, and not rounded",
            lambda result, zero_point: np.trunc(result),
        ),
        rounding(
            "truncated_at_zero_point",
            "the result is truncated towards the zero point, and not rounded",
            lambda result, zero_point: np.trunc(result - zero_point) + zero_point,
        ),
        Mistake(
            "wraps",
            "a result out of range wraps around, and is not clamped",
            wrapped,
            is_vague=True,
        ),
    )
