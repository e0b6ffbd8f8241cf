"""Common mistakes in quantised pooling. A rule for halves that real systems have is a profile's."""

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


def _rounded(key: str, text: str, rule: Callable[[Array, int], Array]) -> Mistake:
    def predict(right: Reference, arrays: list[Array], p: QuantizedPool) -> Expected:
        (x,) = arrays
        return Expected(rule(exact_means(x, p)[0], p.out_zero_point).clip(*p.limits(x)), x.dtype)

    return Mistake(key, text, predict)


def _padding_is_stored_zero(right: Reference, arrays: list[Array], p: QuantizedPool) -> Expected:
    (x,), windows = arrays, pool_windows(arrays[0].shape, p)
    means, _, cells = exact_means(x, p)
    real = windows.from_planes(windows.to_planes(cells) / divisors(windows, p), means.shape)
    means = means - p.rescale * p.zero_point * (1 - real)
    return Expected(means.clip(*p.limits(x)), x.dtype, np.full(means.shape, 0.501))


def _started_at_zero(right: Reference, arrays: list[Array], p: QuantizedPool) -> Expected:
    largest = np.maximum(max_pool(arrays[0], p), 0)
    single = replace(p, kernel=1, stride=1, pads=0, dilation=1, auto_pad=None)  # type: ignore[arg-type]
    expected: Expected = right([largest], single)
    return expected


MEAN = (
    _rounded("truncated", "the mean is truncated, and not rounded", lambda t, z: np.trunc(t)),
    _rounded("floored", "the mean is rounded down, and not to nearest", lambda t, z: np.floor(t)),
    _rounded(
        "truncated_at_zero_point",
        "the mean is truncated towards the zero point, and not rounded",
        lambda t, z: np.trunc(t - z) + z,
    ),
    _rounded(
        "half_added",
        "a half is added before truncating, which is wrong below 0",
        lambda t, z: np.trunc(t + 0.5),
    ),
    _rounded("halves_down", "halves are rounded down", lambda t, z: np.ceil(t - 0.5)),
    _rounded(
        "halves_inwards",
        "halves are rounded towards 0",
        lambda t, z: np.copysign(np.ceil(np.abs(t) - 0.5), t),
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
