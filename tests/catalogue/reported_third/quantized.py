"""Reported faults of the quantised add and mul."""

import math

import numpy as np

from ..entries import fault
from .plain_arrays import Levels


@fault("quantized_add", "quantized_mul", dtypes=("int8",))
class ZeroPointSubtractedInInt8(Levels):
    """The zero point is subtracted before the operand is widened, so the difference can wrap
    (pytorch/executorch#20655).
    """

    def centred(self, a, b):
        return [side.astype(np.int8).astype(np.int64) for side in super().centred(a, b)]


@fault("quantized_add", "quantized_mul", dtypes=("uint8",))
class SwappedOperandsKeepTheirParameters(Levels):
    """The operands are swapped to put the stretched one first, but their scales and zero points
    stay (Samsung/ONE#4540). The innermost axis on which they differ is taken to decide.
    """

    def centred(self, a, b):
        sizes = zip((*a.shape[::-1], *[1] * b.ndim), (*b.shape[::-1], *[1] * a.ndim), strict=True)
        swapped = next((of_b == 1 for of_a, of_b in sizes if of_a != of_b), False)
        return super().centred(b, a) if swapped else super().centred(a, b)


@fault("quantized_add", dtypes=("int8",))
class QuantizedAddOnlyResizesOutput(Levels):
    """The output gets the broadcast shape, but the kernel walks both operands as flat buffers
    (pytorch/executorch#15100). Memory after an operand is taken to hold zeros.
    """

    def centred(self, a, b):
        full = np.broadcast(a, b)
        flat = (np.pad(side.ravel(), (0, full.size))[: full.size] for side in (a, b))
        return super().centred(*(side.reshape(full.shape) for side in flat))


@fault("quantized_add", dtypes=("int8", "int16"))
class OutputMultiplierAboveOneAborts(Levels):
    """The add fails a check if the output's scale is so fine that its multiplier is not below 1
    (tensorflow/tensorflow#60815). The report has int8, and int16 is taken to share the check.
    """

    def added(self, a, b):
        shift = 15 if self.x.dtype == np.int16 else 20
        if 2 * max(self.p.a_scale, self.p.b_scale) >= 2**shift * self.p.out_scale:
            raise RuntimeError("the multiplier must be below 1")
        return super().added(a, b)


@fault("quantized_add", dtypes=("int8",))
class ReluAfterAddClampsAtStoredZero(Levels):
    """A ReLU after the add clamps at the stored value 0, not at the zero point
    (pytorch/executorch#18462). A clamp from the zero point to the type's end stands for the ReLU.
    """

    def limits(self):
        return (0, 127) if self.p.clamp == (self.p.out_zero_point, 127) else super().limits()


@fault("quantized_mul", dtypes=("uint8",))
class StretchedMulLosesLeftShift(Levels):
    """The loop for a stretched factor is wrong if the multiplier is 1 or more
    (tensorflow/tensorflow#42965).

    That loop is taken to serve a stretch along the last axis, and to drop the multiplier's shift.
    """

    def quantized_mul(self, b):
        self.stretches = (self.x.shape[-1:] or (1,)) != (b.shape[-1:] or (1,))
        return super().quantized_mul(b)

    def multiplier(self):
        multiplier = super().multiplier()
        return math.frexp(multiplier)[0] if self.stretches and multiplier >= 1 else multiplier


@fault("quantized_mul", dtypes=("int16",))
class MultiplierNearPowerOfTwoFlipsSign(Levels):
    """A multiplier just below a power of two overflows when it is rounded to 16 bits, and the
    result changes sign (tensorflow/tensorflow#42134).

    The report is about the routine for 64-bit values, which an int16 product is assumed to use.
    """

    def multiplier(self):
        multiplier = super().multiplier()
        mantissa = round(math.frexp(multiplier)[0] * 2**31)
        return -multiplier if 2**31 - 2**15 <= mantissa < 2**31 else multiplier


@fault("quantized_mul", dtypes=("int8",))
class MulIgnoresOutputZeroPoint(Levels):
    """The output's offset is never used (ARM-software/CMSIS_5#664)."""

    def shifted(self, y):
        return y


@fault("quantized_mul", dtypes=("int8", "uint8"))
class MulScalesItsOutputZeroPoint(Levels):
    """The zero point is added before the product is scaled, not after (sonos/tract#1327).

    The scale in question is taken to be the output's.
    """

    def shifted(self, y):
        return y + self.p.out_zero_point / self.p.out_scale
