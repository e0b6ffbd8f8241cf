"""For each fault of the second set, a call that shows it and an ordinary call that does not."""

import numpy as np

from poolcert.reference import (
    Adaptive,
    Concat,
    Elementwise,
    Gather,
    GatherElements,
    Pad,
    Permute,
    Pool,
    QuantizedPool,
    Slice,
    Tile,
)

from ..reported.witnesses import BF16, Call, Witness, call, last, params, shapes, values


def given(op, p, wrong, right):
    """The two calls differ in their arrays, which are listed in full."""
    return Witness(Call(op, p, lambda: wrong), Call(op, p, lambda: right))


def operands(op, wrong, right, dtype="float32"):
    """The two calls of a broadcast differ in the shapes of their arrays."""
    arrays = ([values(shape, dtype) for shape in listed] for listed in (wrong, right))
    return given(op, Elementwise(), *arrays)


def dense(op, p, *arrays):
    """The ordinary call has contiguous copies of the witness's views."""
    return given(op, p, arrays, [np.ascontiguousarray(array) for array in arrays])


def expanded(column, shape):
    return np.broadcast_to(np.reshape(column, (*shape[:-1], 1)), shape)


def filled(value, dtype, side):
    return (np.full((1, side, side, 1), value, dtype),)


def channels_last(shape):
    return np.moveaxis(values(shape), -1, 1)


def stored(*window, **options):
    return QuantizedPool(*window, layout="BHWC", **options)


CONDITION = np.array([False, True, True, False])
SIDES = values((3, 4)), -values((3, 4))

WITNESSES = {
    "RowTailOf3x3DropsEdgeColumn": shapes("max_pool", Pool(3, 2), (1, 64, 61, 61), (1, 2, 9, 9)),
    "BlockShardsOfLargeWindowHoldJunk": params(
        "max_pool", (1, 10, 10, 512), last(5, 1, 2), last(3, 1, 1), BF16
    ),
    "DilatedWindowRestartsAtFirstCell": params(
        "max_pool_indices", (1, 1, 9), Pool(2, 1, 1, 2, layout="BCW"), Pool(2, 1, 1, layout="BCW")
    ),
    "VolumeIndicesKeepStaleHighBytes": Witness(
        call("max_pool_indices", Pool(2, layout="BCDHW"), (1, 1, 4, 4, 4)),
        call("max_pool_indices", Pool(2), (1, 1, 4, 4)),
    ),
    "PadLimitForgetsDilation": params("max_pool", (1, 1, 8, 8), Pool(3, 1, 2, 2), Pool(3, 1, 1, 2)),
    "CeilGradientDividesByWholeKernel": shapes(
        "avg_pool_backward", Pool((1, 2), ceil_mode=True), (1, 1, 1, 5), (1, 1, 1, 6)
    ),
    "FirstNormIsASignedSum": given(
        "lp_pool", Pool(2, norm=1), [values((1, 1, 4, 4)) - 8], [values((1, 1, 4, 4))]
    ),
    "AdaptiveMaxRunsAsOnePlainPool": shapes(
        "adaptive_max_pool", Adaptive(3), (1, 2, 5, 5), (1, 2, 6, 6)
    ),
    "GrowingAdaptiveAxisDividesByZero": shapes(
        "adaptive_avg_pool", Adaptive(4, "BHWC"), (1, 2, 2, 32), (1, 8, 8, 32), BF16
    ),
    "OptimisedByteMeanWrapsOnLargeWindow": given(
        "quantized_avg_pool", stored(33), filled(100, "uint8", 33), filled(50, "uint8", 33)
    ),
    "PrescaledSumOverflowsInt32": given(
        "quantized_avg_pool", stored(17), filled(32767, "int16", 17), filled(999, "int16", 17)
    ),
    "QuantizedCeilMeanCrashesOnShortInput": shapes(
        "quantized_avg_pool",
        QuantizedPool(32, ceil_mode=True, layout="BCW"),
        (2, 3, 16),
        (2, 3, 32),
        "uint8",
    ),
    "VectorMaximumSkipsLowerClamp": params(
        "quantized_max_pool",
        (1, 4, 4, 2),
        stored(2, clamp=(30, 127)),
        stored(2, clamp=(0, 20)),
        "int8",
    ),
    "Signed2x2MaximumFailsOnNarrowRows": shapes(
        "quantized_max_pool", QuantizedPool(2), (1, 2, 6, 6), (1, 2, 6, 8), "int8"
    ),
    "StretchOfSecondAxisMatchesNoBranch": operands(
        "broadcast_mul", [(8, 32, 9, 4), (8, 1, 9, 4)], [(8, 32, 9, 4), (8, 32, 1, 1)]
    ),
    "LowerRankFactorServesOneItem": operands(
        "broadcast_mul", [(4, 12, 8, 8), (12, 1, 1)], [(4, 12, 8, 8), (1, 12, 1, 1)], BF16
    ),
    "ScalarFactorPathIgnoresStrides": dense(
        "broadcast_mul", Elementwise(), values((4, 8))[:, :3], values((1,))
    ),
    "StretchedConditionWalkedByColumns": given(
        "broadcast_where", Elementwise(), [CONDITION, *SIDES], [np.tile(CONDITION, (3, 1)), *SIDES]
    ),
    "SmallerFirstOperandSpoilsGradient": operands(
        "broadcast_add_backward",
        [(3, 1, 2), (3, 4, 2), (3, 4, 2)],
        [(3, 4, 2), (3, 1, 2), (3, 4, 2)],
    ),
    "LowestInt32ComparesAsMinusZero": given(
        "broadcast_maximum",
        Elementwise(),
        np.array([[-(2**31), 5], [-7, 3]], np.int32),
        np.array([[1 - 2**31, 5], [-7, 3]], np.int32),
    ),
    "PermuteOfUnitAxesCopiesOneRow": shapes(
        "permute_axes", Permute((0, 2, 3, 1)), (2, 2, 1, 1), (2, 2, 3, 3)
    ),
    "IntegerRowToColumnIsGarbage": shapes(
        "permute_axes", Permute((1, 0)), (1, 256), (2, 256), "int32"
    ),
    "DepthPadOfLargeFramesDropsInput": shapes(
        "pad_axes",
        Pad([(0, 0), (0, 0), (2, 0), (0, 0), (0, 0)]),
        (1, 1, 4, 64, 1024),
        (1, 1, 4, 64, 1023),
    ),
    "RepeatCopiesTilePadding": shapes(
        "tile_axes", Tile((1, 1, 1, 128)), (1, 1, 1, 1), (1, 1, 1, 32), BF16
    ),
    "RepeatGradientSumsWholeAxis": shapes(
        "tile_axes_backward", Tile((1, 2, 1, 1)), (1, 3, 32, 32), (1, 1, 32, 32), BF16
    ),
    "SliceThatKeepsShapeIsSkipped": params("strided_slice", (6, 2), Slice(step=-1), Slice(step=-2)),
    "ChannelsLastViewsJoinedAsStored": given(
        "concat", Concat(1), [[channels_last((2, 4, 5, 3))] * 2], [[values((2, 3, 4, 5))] * 2]
    ),
    "ExpandedIndexGathersFromFirstItem": dense(
        "gather_elements",
        GatherElements(-2),
        values((3, 5, 2), "float64"),
        expanded([0, 0, 0], (3, 1, 2)),
    ),
    "ScatterReadsExpandedIndexAsDense": dense(
        "gather_elements_backward",
        GatherElements(0),
        values((4, 12)),
        expanded([1, 3, 2, 1, 0], (5, 12)),
        values((5, 12)),
    ),
    "EmptyAxisSkipsIndexCheck": shapes("pack_indices", Gather([0, 1]), (0, 4), (3, 4)),
}
