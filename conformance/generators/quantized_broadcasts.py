"""Cases for the sum and the product of quantised operands.

The class takes its shapes from `Combining`, and `family.py` explains its methods. A case is built
from knobs, its named settings, and a trait is a named fact about it.
"""

import math
from collections.abc import Mapping
from typing import Any, ClassVar

from ...reference import Elementwise, QuantizedElementwise
from ...reference.arrays import QUANTIZED, Array, integer_range
from ...reference.errors import invalid
from .elementwise import Combining
from .family import Dice, Knobs, Shapes

# The simplest comes first. The last rounds up to a power of two in a short multiplier.
_SCALES = (1.0, 0.5, 2.0, 0.25, 0.75, 0.1, 0.02, 0.0235, 0.0039, 0.3, 3.7, 0.499999)
# Scales in 16 bits are this small, and so differ by less than a careless tolerance.
_SMALL_SCALES = (1.1e-5, 1.9e-5, 3.05e-5)
# The output's scale has to suit the products of the others, in 8 and in 16 bits.
_OUT_SCALES = (
    *_SCALES[:-1],
    *(4.0, 8.0, 16.0, 128.0, 2.0**15),
    *(float(f"{digits}e{power}") for power in range(-10, 6) for digits in (1.3, 2.9, 6.1)),
)
_ZERO_POINTS = ("a_zero_point", "b_zero_point", "out_zero_point")
# Fixed-point kernels shift a product left by the multiplier's exponent, and it must not overflow.
_LARGEST_MULTIPLIER = 64
_FAR = 1 << 16  # This is beyond every quantised dtype, so it is cut to each one's extreme.


class QuantizedCombining(Combining):
    """Generates quantised products if `multiplies` is true, and otherwise sums."""

    params: type[Elementwise] = QuantizedElementwise
    # `lowest` and `highest` are the clamp.
    floors: ClassVar = {
        **dict.fromkeys((*_ZERO_POINTS, "lowest", "highest"), 0),
        **Combining.floors,
    }
    options: Mapping[str, tuple[object, ...]] = {
        "a_scale": _SCALES + _SMALL_SCALES,
        "b_scale": _SCALES + _SMALL_SCALES,
        "out_scale": _OUT_SCALES,
    }
    traits: ClassVar = {
        **{name: text for name, text in Combining.traits.items() if "non_finite" not in name},
        "a_zero_point": "a zero point of a other than 0",
        "b_zero_point": "a zero point of b other than 0",
        "out_zero_point": "a zero point of the output other than 0",
        "unequal_zero_points": "operands whose zero points differ",
        "unequal_scales": "operands whose scales differ",
        "magnifying": "a step of an input that is more than a step of the output",
        "clamped": "a clamp",
    }
    favoured_patterns = ("uniform", "uniform", "integers", "extremes") * 6
    two_cells: ClassVar = {}

    def __init__(self, multiplies: bool) -> None:
        self._multiplies = multiplies

    def draw(self, dice: Dice, layout: str) -> Knobs:
        is_symmetric = dice.chance(0.25)

        def draw_zero_point() -> int:
            anywhere = dice.between(-128, 255)
            return 0 if is_symmetric else dice.pick((0, 3, -5, 128, -128, anywhere, anywhere))

        zero_points = {name: draw_zero_point() for name in _ZERO_POINTS}
        scales = _SMALL_SCALES if dice.chance(0.1) else _SCALES
        a_scale = dice.pick(scales)
        b_scale = a_scale if dice.chance(0.2) else dice.pick(scales)
        # A converter picks the scale at which the results about fill the output's range.
        if self._multiplies:
            wanted = a_scale * b_scale * dice.pick((0.3, 1, 4, 16, 64, 128, 128, 256, 2**15, 2**15))
        else:
            wanted = max(a_scale, b_scale) * dice.pick((0.1, 0.5, 1, 1, 1.5, 2, 2, 4))
        out_scale = min(_OUT_SCALES, key=lambda scale: abs(math.log(scale / wanted)))
        # The clamp is that of a ReLU or a ReLU6, an upper limit alone, or any range.
        lowest = dice.pick((zero_points["out_zero_point"], -_FAR, dice.between(-100, 100)))
        highest = dice.pick((_FAR, max(lowest, 0) + dice.between(1, 120)))
        clamps = dice.chance(0.25)
        return {
            **super().draw(dice, layout),
            **zero_points,
            "a_scale": a_scale,
            "b_scale": b_scale,
            "out_scale": out_scale,
            "lowest": lowest if clamps else 0,
            "highest": highest if clamps else 0,
        }

    def build(self, knobs: Knobs) -> tuple[QuantizedElementwise, Shapes]:
        def in_range(name: str) -> int:
            value: int = min(max(knobs[name], low), high)
            return value

        low, high = integer_range(knobs["dtype"] if knobs["dtype"] in QUANTIZED else "int16")
        clamp = in_range("lowest"), in_range("highest")
        p = QuantizedElementwise(
            **{name: knobs[name] for name in self.options},
            **{name: in_range(name) for name in _ZERO_POINTS},
            clamp=clamp if clamp[0] != clamp[1] else None,
            profile=knobs["profile"],
        )
        if self._multiplier(p) > _LARGEST_MULTIPLIER:
            raise invalid("out_scale", p.out_scale, "is too small beside the other scales")
        return p, super().build(knobs)[1]

    def knobs(self, p: Any, shapes: Shapes) -> Knobs:
        lowest, highest = p.clamp or (0, 0)
        units = {name: getattr(p, name) for name in (*self.options, *_ZERO_POINTS)}
        return {**super().knobs(p, shapes), **units, "lowest": lowest, "highest": highest}

    def traits_of(self, p: Any, shapes: Shapes) -> Mapping[str, object]:
        return {
            **super().traits_of(p, shapes),
            **{name: getattr(p, name) for name in _ZERO_POINTS},
            "unequal_zero_points": p.a_zero_point != p.b_zero_point,
            "unequal_scales": p.a_scale != p.b_scale,
            "magnifying": self._multiplier(p) > 1,
            "clamped": p.clamp,
        }

    def array_traits(self, arrays: list[Array], p: Any) -> Mapping[str, object]:
        a, b = arrays
        return {"equal_operands": (a == b).any(), "zero_in_b": (b == 0).any()}

    def _multiplier(self, p: QuantizedElementwise) -> float:
        scale = p.a_scale * p.b_scale if self._multiplies else max(p.a_scale, p.b_scale)
        return scale / p.out_scale
