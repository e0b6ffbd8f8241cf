"""Common mistakes in quantised pooling, each as a prediction of the wrong answer.

A way of rounding halves that real systems use on purpose is not listed here: it is a choice of a
profile's `rounding`.
"""

from collections.abc import Callable
from dataclasses import replace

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
SCALES = (
    misread("unclamped", "the clamp is ignored", lambda p: {"clamp": None}),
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
