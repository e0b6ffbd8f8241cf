"""For each fault of the third set, a call that shows it and an ordinary call that does not."""

import numpy as np

from poolcert.reference import Adaptive, Elementwise, QuantizedElementwise, Reduce, Roi
from poolcert.reference.arrays import as_dtype

from ..reported.witnesses import BF16, Call, Witness, params, shapes, values
from ..reported_later.witnesses import dense, given, operands

INF = np.inf
EACH = Elementwise()


def listed(op, p, wrong, right, dtype="float32"):
    """The two calls differ in their arrays, which are given as lists."""
    arrays = ([np.array(x, as_dtype(dtype)) for x in call] for call in (wrong, right))
    return given(op, p, *arrays)


def requantized(op, wrong, right, dtype, a=(10, 20, 31), b=(3, 9, 4)):
    """The two calls differ in the fields of their `QuantizedElementwise`."""
    arrays = np.array(a, dtype), np.array(b, dtype)
    return Witness(*(Call(op, QuantizedElementwise(**p), lambda: arrays) for p in (wrong, right)))


def roi(op, p, *corners, channels=2):
    """A call with these boxes, all on one plane of 8 by 8. A gradient gets a `dy` to match."""
    boxes = np.array([[0, *box] for box in corners], np.float32)
    arrays = [values((1, channels, 8, 8)), boxes]
    if op.endswith("_backward"):
        arrays.append(values((len(boxes), channels, *p.size)))
    return Call(op, p, lambda: arrays)


def boxed(op, p, wrong, right):
    """The two calls differ in their one box."""
    return Witness(roi(op, p, wrong), roi(op, p, right))


def peak_at(position, cells):
    return [np.arange(cells).reshape(1, 1, -1) == position]


def signed(*shapes):
    return [values(shape) - 2.5 * min(shape[-1], 3) for shape in shapes]


BOX = (1, 1, 5, 5)
ALIGN_GRADIENT = roi("roi_align_backward", Roi(2), BOX)
RISING = [np.arange(6001, dtype=np.float32).reshape(1, 1, -1)]
# No fault divides floats, but a right variant does.
FLOAT_QUOTIENT = Call("broadcast_floor_div", EACH, lambda: (values((9,)) - 4.5, values((3, 1))))

WITNESSES = {
    "UnitLastAxisSumsWholeArray": shapes("sum_axes", Reduce(1), (2, 1), (2, 3)),
    "LaterAxesAllShiftDown": params("sum_axes", (4, 4, 3), Reduce((1, 0)), Reduce((0, 1))),
    "NegativeAxisCountsFromSqueezedRank": params(
        "sum_axes", (1, 2, 1, 1, 1), Reduce(-3), Reduce(2)
    ),
    "OuterAxisAccumulatesInFloat16": listed(
        "sum_axes", Reduce(0), [np.ones((3000, 2))], [np.ones(3000)], "float16"
    ),
    "IntegerSumPassesThroughFloat32": listed(
        "sum_axes", Reduce(0), [[2**24, 1]], [[2**20, 1]], "int32"
    ),
    "MeanStoresItsSumAsFloat16": listed(
        "mean_axes", Reduce(0), [[1000] * 70], [[1000] * 60], "float16"
    ),
    "TilePaddingOfZerosJoinsExtreme": shapes("min_axes", Reduce(1), (2, 31), (2, 32), BF16),
    "UnitAxisArgmaxGivesThreadOffset": shapes("argmax_axis", Reduce(2), (40, 900, 1), (36, 900, 1)),
    "ArgmaxPositionHeldInFloat16": listed(
        "argmax_axis", Reduce(2), peak_at(2709, 3000), peak_at(2047, 3000), "float16"
    ),
    "ArgmaxOfMinusInfinityIsSentinel": listed(
        "argmax_axis", Reduce(-1), [[[-INF, -INF]]], [[[-INF, -1]]]
    ),
    "GradientOfKeptFullReductionFails": params(
        "sum_axes_backward", (2, 3), Reduce((0, 1), True), Reduce((0, 1))
    ),
    "FractionalPowerOfNegativeIsReal": listed("broadcast_pow", EACH, [[-4], [0.5]], [[-4], [3]]),
    "Int64QuotientPassesThroughFloat64": listed(
        "broadcast_floor_div", EACH, [[1513393355500000000], [12]], [[-1513], [12]], "int64"
    ),
    "RemainderOfMinusZeroIsDivisor": listed(
        "broadcast_remainder", EACH, [[-0.0, 5], [2]], [[0, -4, -5], [2]]
    ),
    "InfiniteScalarDivisorReturnsDividend": listed(
        "broadcast_fmod", EACH, [[INF, 5], [INF]], [[INF, 5], [INF, INF]]
    ),
    "ScalarFmodUsesRoundedReciprocal": listed(
        "broadcast_fmod", EACH, [[1, 2], [0.1]], [[7, -9], [4]]
    ),
    "VectorSlopeGoesAlongChannels": given(
        "broadcast_prelu", EACH, signed((1, 3, 2, 3), (3,)), signed((1, 2, 2, 3), (3,))
    ),
    "ChannelSlopeReadAlongLastAxis": given(
        "broadcast_prelu_backward",
        EACH,
        signed((2, 3, 3), (1, 3, 1), (2, 3, 3)),
        signed((2, 3, 4), (1, 3, 1), (2, 3, 4)),
    ),
    "PreluGradientTestsSignOfOutput": listed(
        "broadcast_prelu_backward", EACH, [[-1, 1], [-2], [1, 1]], [[-1, 1], [2], [1, 1]]
    ),
    "ComparisonBySubtractionWraps": listed(
        "broadcast_greater_equal", EACH, [[2**30], [-(2**30)]], [[2**30], [-5]], "int32"
    ),
    "Int64EqualitySeesLowHalf": listed(
        "broadcast_equal", EACH, [[2**38, 7], [0, 7]], [[2**30, 7], [0, 7]], "int64"
    ),
    "StretchedByteFillsOneLaneInFour": operands(
        "broadcast_xor", [(1, 64), (1, 1)], [(1, 64), (1, 64)], "int8"
    ),
    "ScalarBitOperandTakenAsBool": listed("broadcast_and", EACH, [5, 6], [[5, 3], [6, 6]], "int8"),
    "ZeroPointSubtractedInInt8": requantized(
        "quantized_add", {"a_zero_point": -100}, {"a_zero_point": -50}, "int8"
    ),
    "SwappedOperandsKeepTheirParameters": listed(
        "quantized_add", QuantizedElementwise(2), [[10, 20], [3]], [[3], [10, 20]], "uint8"
    ),
    "QuantizedAddOnlyResizesOutput": listed(
        "quantized_add", QuantizedElementwise(), [[10, 20], [3]], [[10, 20], [3, 3]], "int8"
    ),
    "OutputMultiplierAboveOneAborts": requantized(
        "quantized_add", {"out_scale": 2**-20}, {"out_scale": 2**-18}, "int8"
    ),
    "ReluAfterAddClampsAtStoredZero": requantized(
        "quantized_add", {"out_zero_point": -50, "clamp": (-50, 127)}, {"clamp": (0, 127)}, "int8"
    ),
    "StretchedMulLosesLeftShift": requantized(
        "quantized_mul", {"a_scale": 2}, {"a_scale": 0.25}, "uint8", b=[4]
    ),
    "MultiplierNearPowerOfTwoFlipsSign": requantized(
        "quantized_mul", {"a_scale": 0.00097656}, {"a_scale": 2**-10}, "int16", [100], [100]
    ),
    "MulIgnoresOutputZeroPoint": requantized("quantized_mul", {"out_zero_point": -9}, {}, "int8"),
    "MulScalesItsOutputZeroPoint": requantized(
        "quantized_mul", {"out_scale": 2, "out_zero_point": 20}, {"out_scale": 2}, "uint8"
    ),
    "HalfPoolKeepsIndexInInt16": listed(
        "adaptive_max_pool_indices",
        Adaptive(1, "BCW"),
        peak_at(65535, 65536),
        peak_at(32767, 65536),
        "float16",
    ),
    "AdaptiveEdgesComputedInFloat32": Witness(
        *(
            Call("adaptive_max_pool_indices", Adaptive(size, "BCW"), lambda: RISING)
            for size in (6002, 100)
        )
    ),
    "CornersRoundHalvesToEven": boxed("roi_max_pool", Roi(2, 0.5), (1, 1, 9, 9), (2, 2, 8, 8)),
    "BinsSmallerThanACellAreEmpty": boxed("roi_max_pool", Roi(3), (1, 1, 2, 2), BOX),
    "GradientVisitsOneBoxPerItem": Witness(
        roi("roi_max_pool_backward", Roi(2), BOX, BOX), roi("roi_max_pool_backward", Roi(2), BOX)
    ),
    "AlignedBoxWidenedToOneCell": boxed("roi_align", Roi(2), (2, 2, 2.5, 2.5), BOX),
    "EmptyAlignedBoxDividesByZero": boxed("roi_align", Roi(2), (2, 2, 2, 5), BOX),
    "OneSampleCountServesBothAxes": boxed("roi_align", Roi(2), (1, 1, 3, 7), BOX),
    "SampleBeyondLastCellFadesToZero": boxed("roi_align", Roi(2), (4.5, 4.5, 8.5, 8.5), BOX),
    "EachThreadGroupRepeatsLaterOutputs": Witness(
        roi("roi_align_backward", Roi(2), BOX, channels=129), ALIGN_GRADIENT
    ),
    "RoiGradientReadsDyAsContiguous": dense(
        "roi_align_backward",
        Roi(2),
        *ALIGN_GRADIENT.arrays()[:2],
        values((1, 2, 2, 2)).swapaxes(1, 3),
    ),
    "RoiGradientStartsFromStaleBuffer": Witness(ALIGN_GRADIENT, ALIGN_GRADIENT, ALIGN_GRADIENT),
}
