"""Cases for quantised pooling: sliding windows, with zero points, scales and clamps.

The class implements `Family`, and `family.py` explains its methods. A case is built from knobs, its
named settings, and a trait is a named fact about it. A rung is a case with one dimension near a
power of two.
"""

import math
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, ClassVar

import numpy as np

from ...reference import QuantizedPool
from ...reference.arrays import QUANTIZED, Array, integer_range, spatial_size
from ...reference.quantized import exact_means
from ...reference.sums import divisors
from ...reference.windows import NO_CELL, pool_windows
from .family import Dice, Knobs, Shapes, Variation
from .seed_bits import SeedBits
from .sliding import Sliding

# This limits the sum of a window's cells, and that of its zero points, so that both together
# leave an int32 accumulator room to round in.
LARGEST_SUM = 1 << 29

_FAR = 1 << 16  # This is beyond every quantised dtype, so it is cut to each one's extreme.
_SCALES = (1.0, 0.5, 2.0, 0.75, 1.25, 0.3, 3.7)  # the values of `rescale`, the simplest first
_SATURATING = ("large", "extremes", "uniform", "large")  # value patterns that give large sums


class Quantized(Sliding):
    """Generates quantised pools: means if `averages` is true, and otherwise maxima."""

    params = QuantizedPool
    # `shift` is the output's zero point less the input's. `lowest` and `highest` are the clamp.
    floors: ClassVar = {"zero_point": 0, "shift": 0, "lowest": 0, "highest": 0, **Sliding.floors}
    traits: ClassVar = {
        **Sliding.traits,
        "zero_point": "a zero point other than 0",
        "odd_zero_point": "an odd zero point",
        "other_zero_point": "an output whose zero point is not the input's",
        "rescaled": "an output whose scale is not the input's",
        "clamped": "a clamp",
        "over_256_taps": "a window of more than 256 taps",
        "single_cell": "a plane of one cell",
        "positive_half": "a mean that is an exact half, above 0",
        "negative_half": "a mean that is an exact half, below 0",
    }
    favoured_patterns = ("uniform", "integers", "large", "extremes") * 3

    def __init__(self, averages: bool) -> None:
        super().__init__()
        self.options = {**self.options, "rescale": _SCALES}
        self._averages = averages

    def draw(self, dice: Dice, layout: str) -> Knobs:
        anywhere = dice.between(-128, 255)
        requantizes = dice.chance(0.25)
        zero_point = dice.pick((0, 0, 0, 3, -5, 128, anywhere, anywhere, -_FAR, _FAR))
        # The clamp is that of a ReLU or a ReLU6, an upper limit alone, or any range.
        lowest = dice.pick((zero_point, zero_point, -_FAR, dice.between(-100, 100)))
        highest = dice.pick((_FAR, max(lowest, 0) + dice.between(1, 120)))
        clamps = dice.chance(0.25)
        window = super().draw(dice, layout)
        shift = dice.pick((0, 1, -7, dice.between(-99, 99)))
        return {
            **window,
            "zero_point": zero_point,
            "shift": shift if requantizes else 0,
            "rescale": dice.pick(_SCALES) if requantizes else 1.0,
            "lowest": lowest if clamps else 0,
            "highest": highest if clamps else 0,
        }

    def _more_arguments(self, knobs: Knobs) -> Knobs:
        """Return the zero points, scale and clamp, cut to what the dtype and the sum can hold."""

        def in_range(value: int) -> int:
            return min(max(value, low), high)

        low, high = integer_range(knobs["dtype"] if knobs["dtype"] in QUANTIZED else "int16")
        largest_zero_point = LARGEST_SUM // max(math.prod(knobs["kernel"]), 1)
        zero_point = in_range(
            min(max(knobs["zero_point"], -largest_zero_point), largest_zero_point)
        )
        clamp = in_range(knobs["lowest"]), in_range(knobs["highest"])
        return {
            "zero_point": zero_point,
            "out_zero_point": in_range(zero_point + knobs["shift"]),
            "rescale": knobs["rescale"],
            "clamp": clamp if clamp[0] != clamp[1] else None,
        }

    def knobs(self, p: Any, shapes: Shapes) -> Knobs:
        lowest, highest = p.clamp or (0, 0)
        zero_points = {"zero_point": p.zero_point, "shift": p.out_zero_point - p.zero_point}
        return {**super().knobs(p, shapes), **zero_points, "lowest": lowest, "highest": highest}

    def traits_of(self, p: Any, shapes: Shapes) -> Mapping[str, object]:
        return {
            **super().traits_of(p, shapes),
            "zero_point": p.zero_point,
            "odd_zero_point": p.zero_point % 2,
            "other_zero_point": p.out_zero_point != p.zero_point,
            "rescaled": p.rescale != 1,
            "clamped": p.clamp,
            "over_256_taps": math.prod(p.kernel) > 256,
            "single_cell": max(spatial_size(shapes[0], p.layout)) == 1,
        }

    def array_traits(self, arrays: list[Array], p: Any) -> Mapping[str, object]:
        if not self._averages:
            return {}
        means = exact_means(arrays[0], p)[0]
        halves = means[means % 1 == 0.5]
        return {"positive_half": (halves > 0).any(), "negative_half": (halves < 0).any()}

    def adjusted(self, arrays: list[Array], p: Any, seed: int, backward: bool) -> list[Array]:
        """In half of the means, make one window of each plane average to an exact half.

        Only such a mean shows how the kernel rounds ties.
        """
        (x,) = arrays
        if not (self._averages and x.size and SeedBits.FILLING.pick(seed, (False, True))):
            return arrays
        windows = pool_windows(x.shape, p)
        window = SeedBits.VARIANT.pick(seed, range(math.prod(windows.outputs)))
        (cells,) = windows.cells(slice(window, window + 1))
        cells = cells[cells != NO_CELL]
        divisor = divisors(windows, p)[window]
        if divisor % 2 or not len(cells):
            return arrays
        planes = windows.to_planes(x).astype(np.int64)
        values = planes[:, cells]
        shortfall = (divisor // 2 - (values - p.zero_point).sum(-1, keepdims=True)) % divisor
        low, high = integer_range(x.dtype.name)
        # The sum moves towards the middle of the range, where there is room.
        shortfall -= divisor * (values.mean(-1, keepdims=True) > (low + high) / 2)
        planes[:, cells] = values + (shortfall + np.arange(len(cells))) // len(cells)
        return [windows.from_planes(planes.clip(low, high), x.shape).astype(x.dtype, order="C")]

    def rungs(self, size: int) -> Iterator[Variation]:
        return (partial(_saturated, rung) for rung in super().rungs(size))


def _saturated(rung: Variation, knobs: Knobs) -> Iterator[Knobs]:
    """Return the rung's cases with large values and no clamp.

    Integer sums are exact whatever the values, and the largest show a narrow accumulator.
    """
    pattern = SeedBits.DETAIL.pick(knobs["seed"], _SATURATING)
    return ({**varied, "pattern": pattern, "lowest": 0, "highest": 0} for varied in rung(knobs))
