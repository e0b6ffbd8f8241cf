"""Reported faults of the powers, divisions, comparisons, bit operations and PReLU."""

import numpy as np

from ..entries import fault
from .plain_arrays import Pairs


@fault("broadcast_pow")
class FractionalPowerOfNegativeIsReal(Pairs):
    """A negative base with a fractional exponent gives a number, not NaN (pocl/pocl#518).

    The number is taken to be the power of the base's magnitude.
    """

    def power(self, a, b):
        return np.power(np.where(b % 1 > 0, abs(a), a), b)


@fault("broadcast_floor_div", dtypes=("int64",))
class Int64QuotientPassesThroughFloat64(Pairs):
    """Integers are divided as float64, which loses the low bits of a large quotient
    (NVIDIA/cudf#12120). The truncation that the report also mentions is left out.
    """

    def floor_div(self, a, b):
        return np.floor(a / b).astype(np.int64)


@fault("broadcast_remainder", dtypes=("float32", "bfloat16"))
class RemainderOfMinusZeroIsDivisor(Pairs):
    """The test for a zero remainder misses -0, so a positive divisor is added to it
    (tenstorrent/tt-metal#55581).
    """

    def remainder(self, a, b):
        return np.where((a == 0) & np.signbit(a) & (b > 0), b, np.remainder(a, b))


@fault("broadcast_fmod")
class InfiniteScalarDivisorReturnsDividend(Pairs):
    """If `b` is one infinite element, `a` is returned, also where it is infinite and should give
    NaN (tracel-ai/burn#5753).
    """

    def fmod(self, a, b):
        return a if self.b.size == 1 and np.isinf(b).all() else np.fmod(a, b)


@fault("broadcast_fmod")
class ScalarFmodUsesRoundedReciprocal(Pairs):
    """If `b` has one element, the quotient comes from its float32 reciprocal, so fmod(1, 0.1) is
    0, not almost 0.1 (tenstorrent/tt-metal#56384). No later correction is assumed.
    """

    def fmod(self, a, b):
        if self.b.size != 1 or not np.isfinite(b).all():
            return np.fmod(a, b)
        a, b = a.astype(np.float32), b.astype(np.float32)
        return a - np.trunc(a * (1 / b)) * b


@fault("broadcast_prelu")
class VectorSlopeGoesAlongChannels(Pairs):
    """A slope of rank 1 that is as long as axis 1 goes along that axis, not along the last
    (openvinotoolkit/openvino#35958).
    """

    def stretched(self, a, b):
        if a.ndim > 2 and b.shape == a.shape[1:2]:
            b = b.reshape(b.size, *[1] * (a.ndim - 2))
        return super().stretched(a, b)


@fault("broadcast_prelu_backward")
class ChannelSlopeReadAlongLastAxis(Pairs):
    """A slope of shape (1, C, 1, ...) is indexed by the last axis, which goes unnoticed when that
    has C cells too (flagos-ai/FlagGems#4992). The report's refusal of other shapes is left out.
    """

    def broadcast_prelu_backward(self, b, dy):
        a = self.x
        if a.ndim > 2 and b.shape == (1, a.shape[-1], *[1] * (a.ndim - 2)):
            da, db = super().broadcast_prelu_backward(b.ravel(), dy)
            return da, self.stored(db.reshape(b.shape))
        return super().broadcast_prelu_backward(b, dy)


@fault("broadcast_prelu_backward")
class PreluGradientTestsSignOfOutput(Pairs):
    """The gradient is wrong once a slope is negative (apache/mxnet#3277).

    The assumed cause is that the side is chosen by the sign of the output, not of the input.
    """

    def prelu_slopes(self, a, b):
        positive = self.prelu(a, b) > 0
        return np.where(positive, 1, b), np.where(positive, 0, a)


@fault("broadcast_less_equal", "broadcast_greater_equal", dtypes=("int32",))
class ComparisonBySubtractionWraps(Pairs):
    """The operands are subtracted, and the difference wraps if they are 2**31 or more apart
    (tenstorrent/tt-metal#28397).
    """

    def less_equal(self, a, b):
        return a - b <= 0

    def greater_equal(self, a, b):
        return a - b >= 0


@fault("broadcast_equal", dtypes=("int64",))
class Int64EqualitySeesLowHalf(Pairs):
    """2**38 equals 0 (openvinotoolkit/openvino#35826). As the report suspects, the operands are
    taken to be cut to int32.
    """

    def equal(self, a, b):
        return a.astype(np.int32) == b.astype(np.int32)


@fault("broadcast_and", "broadcast_or", "broadcast_xor", dtypes=("int8", "uint8"))
class StretchedByteFillsOneLaneInFour(Pairs):
    """Bit operations on bytes are wrong if an operand is stretched, and right on equal shapes
    (openvinotoolkit/openvino#34638).

    The assumed cause is that a byte which is stretched along the last axis is spread over a
    vector as a 32-bit integer, so that three bytes in four are 0.
    """

    def stretched(self, a, b):
        full = super().stretched(a, b)
        for operand, copy in zip((a, b), full, strict=True):
            if operand.shape[-1:] in ((), (1,)):
                copy[..., np.arange(copy.shape[-1]) % 4 > 0] = 0
        return full


@fault("broadcast_and", "broadcast_or", dtypes=("bool", "int8", "int32"))
class ScalarBitOperandTakenAsBool(Pairs):
    """With a constant scalar, rules for bools are applied to integers: 5 & 6 is 6, and 5 | 6 is 1
    (Theano/Theano#4633). An `a` of one element stands for the constant.
    """

    def both(self, a, b):
        return b * (a != 0) if self.x.size == 1 else a & b

    def either(self, a, b):
        return np.where(a != 0, 1, b) if self.x.size == 1 else a | b
