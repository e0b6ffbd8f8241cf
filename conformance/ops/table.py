"""The table of ops, OPS. Nothing else in the suite knows an op by name.

Each entry joins an op's reference, its case generator (its *family*), its `Arithmetic` (which
limits the values that it is given), and the common mistakes that its failures are compared with. A
*move* is an op that only rearranges values.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ...reference import (
    adaptive,
    channels,
    maxima,
    moves,
    norms,
    quantized,
    quantized_broadcasts,
    reductions,
    regions,
    sums,
    unpooling,
)
from ...reference.arrays import ALL_DTYPES, DTYPES, FLOATS, LAYOUTS, QUANTIZED, Array, can_store
from ...reference.broadcasts import COMBINATIONS, Kind
from ...reference.expected import Expected
from ...reference.params import Params
from ..generators import binary_values
from ..generators.channels import Channels
from ..generators.elements import Picking
from ..generators.elementwise import Combining
from ..generators.family import Family
from ..generators.quantized import Quantized
from ..generators.quantized_broadcasts import QuantizedCombining
from ..generators.reductions import Locating, Minimizing, Reducing, Summing
from ..generators.regions import BoxMaxima, BoxMeans
from ..generators.reshaping import Broadcasting, Reshaping
from ..generators.resizing import Adapting, Unpooling
from ..generators.selections import Gathering, Masking, Reindexing, Scattering
from ..generators.slices import Joining, Slicing, Trimming
from ..generators.sliding import Sliding, SlidingMax, SlidingNorm, SlidingSum
from ..generators.whole_arrays import Padding, Permuting, Tiling
from . import array_mistakes, invalid_calls, quantized_mistakes, reduction_mistakes
from . import common_mistakes as mistakes
from .common_mistakes import AXIS, DIVISOR, GEOMETRY, WRONG_ELEMENT, Mistake
from .traits import SHARED_TRAITS
from .value_limits import (
    ADD,
    COMPARE,
    DIVIDE,
    INTERPOLATE,
    MAX,
    MEAN,
    MOVE,
    MULTIPLY,
    ROOT_MEAN_SQUARE,
    SCATTER,
    SUM,
    Arithmetic,
    Quantizing,
    norm,
)

Expect = Callable[..., Expected | tuple[Expected, ...]]


@dataclass(frozen=True)
class Op:
    """One operation that a backend may have as a method, with all that is needed to test it."""

    name: str
    family: Family[Any]
    expect: Expect  # the reference, with its error bound
    arithmetic: Callable[[Any], Arithmetic]  # what the op computes, given its parameters
    dtypes: tuple[str, ...]  # every dtype that the op takes with some parameters
    mistakes: tuple[Mistake, ...] = ()  # the mistakes that a finding is compared with
    backward: bool = False
    returns_several: bool = False  # the method returns a gradient for each input
    gradient: str | None = None  # the name of its backward op

    @property
    def traits(self) -> tuple[str, ...]:
        """Return the names of the traits that the op's cases may have, except the profiles'."""
        shared = (*SHARED_TRAITS, *LAYOUTS, *ALL_DTYPES, *invalid_calls.TRAITS)
        return (*self.family.traits, *shared)

    def call(
        self, function: Callable[..., Any], arrays: Sequence[Any], p: Params, **named: Any
    ) -> Any:
        """Call a backend's method, or the reference, with a case's arrays and parameters."""
        return function(*self.family.arguments(arrays, self.backward), p, **named)

    def expected(self, arrays: Sequence[Array], p: Params) -> tuple[Expected, ...]:
        """Return the right answers for a call, with one entry for each output."""
        expected = self.call(self.expect, arrays, p)
        return expected if isinstance(expected, tuple) else (expected,)


def _forward(
    expect: Expect,
    family: Family[Any],
    arithmetic: Arithmetic,
    *mistakes: Mistake,
    arithmetic_for: Callable[[Any], Arithmetic] | None = None,
) -> Op:
    """Return a forward op, which is named after its reference function.

    If the parameters change what the op computes, `arithmetic_for` gives the arithmetic for each
    call, and `arithmetic` gives only the op's dtypes.
    """
    return Op(
        _op_name(expect),
        family,
        expect,
        arithmetic_for or (lambda p: arithmetic),
        arithmetic.dtypes,
        mistakes,
    )


def _with_backward(
    op: Op,
    expect: Expect,
    *gradient_mistakes: Mistake,
    returns_several: bool = False,
    name: str = "",
) -> Iterator[Op]:
    """Yield a forward op, and then its backward op, whose reference is `expect`."""
    name = name or _op_name(expect)
    inherited = (mistake for mistake in op.mistakes if not mistake.forward_only)
    yield replace(op, gradient=name)
    yield Op(
        name,
        op.family,
        expect,
        op.arithmetic,
        FLOATS,
        (*gradient_mistakes, *inherited),
        backward=True,
        returns_several=returns_several,
    )


def _op_name(expect: Expect) -> str:
    return expect.__name__.removeprefix("expect_")


def _sliding_ops() -> Iterator[Op]:
    average = _forward(
        sums.expect_avg_pool, Sliding(grid=True), MEAN, *DIVISOR, *GEOMETRY, mistakes.WRONG_DIVISOR
    )
    yield from _with_backward(average, sums.expect_avg_pool_backward, *mistakes.AVERAGE_GRADIENT)

    max_family = SlidingMax()
    max_mistakes = (*mistakes.MAXIMUM, *mistakes.ZERO_PADDING, *GEOMETRY, *mistakes.WRONG_CELL)
    maximum = _forward(maxima.expect_max_pool, max_family, MAX, *max_mistakes)
    yield from _with_backward(maximum, maxima.expect_max_pool_backward, *mistakes.MAXIMUM_GRADIENT)
    yield _forward(maxima.expect_max_pool_indices, max_family, MAX, *GEOMETRY)

    l2 = _forward(norms.expect_l2_pool, Sliding(), ROOT_MEAN_SQUARE, *DIVISOR, *GEOMETRY)
    yield from _with_backward(l2, norms.expect_l2_pool_backward)

    # Every float type holds these norms exactly.
    lp_family = SlidingNorm(norms=(2, 1, 3, 4, 1.5, 2.5, 1, 3, 7, 5, 8))
    lp_mistakes = (*mistakes.NORM, *GEOMETRY)
    lp = _forward(
        norms.expect_lp_pool, lp_family, SUM, *lp_mistakes, arithmetic_for=lambda p: norm(p.norm)
    )
    yield from _with_backward(lp, norms.expect_lp_pool_backward)


def _other_pooling_ops() -> Iterator[Op]:
    yield from _with_backward(
        _forward(unpooling.expect_max_unpool, Unpooling(), MOVE),
        unpooling.expect_max_unpool_backward,
    )
    yield from _with_backward(
        _forward(adaptive.expect_adaptive_avg_pool, Adapting(), MEAN, *mistakes.SIZE),
        adaptive.expect_adaptive_avg_pool_backward,
    )
    likely_mistakes = (*mistakes.MAXIMUM, *mistakes.SIZE, *mistakes.WRONG_CELL)
    yield from _with_backward(
        _forward(adaptive.expect_adaptive_max_pool, Adapting(), MAX, *likely_mistakes),
        adaptive.expect_adaptive_max_pool_backward,
    )
    yield _forward(adaptive.expect_adaptive_max_pool_indices, Adapting(), MAX, *mistakes.SIZE)
    channel = _forward(
        channels.expect_channel_pool,
        Channels(),
        MAX,
        *mistakes.MAXIMUM,
        arithmetic_for=lambda p: MAX if p.reducer == "max" else SUM,
    )
    yield from _with_backward(channel, channels.expect_channel_unpool)


def move(
    definition: moves.Move[Any],
    family: Family[Any],
    mistakes: tuple[Mistake, ...] = AXIS,
    does: Arithmetic = MOVE,
    gradient_mistakes: tuple[Mistake, ...] = (),
    depending: Callable[[Any], Arithmetic] | None = None,
) -> Iterator[Op]:
    """Return the forward and backward ops of a move, ready for `register`.

    `does` is the op's arithmetic. If that varies with the parameters, `depending` computes it.
    """
    op = _forward(
        definition.expect, family, does, *mistakes, WRONG_ELEMENT, arithmetic_for=depending
    )
    return _with_backward(
        replace(op, name=definition.name),
        definition.expect_backward,
        *gradient_mistakes,
        name=f"{definition.name}_backward",
    )


def _moving_ops() -> Iterator[Op]:
    concat = _forward(moves.expect_concat, Joining(), MOVE, WRONG_ELEMENT)
    yield from _with_backward(concat, moves.expect_concat_backward, returns_several=True)
    yield from move(moves.slice_left, Trimming(drop=False))
    yield from move(moves.slice_right, Trimming(drop=False))
    yield from move(moves.ltrim, Trimming(drop=True))
    yield from move(moves.rtrim, Trimming(drop=True))
    yield from move(moves.strided_slice, Slicing())
    indexing = (*mistakes.INDICES, *AXIS)
    overwrites = mistakes.GATHER_GRADIENT
    yield from move(moves.index, Gathering(any_rank=True), indexing, MOVE, overwrites)
    yield from move(moves.pack_indices, Gathering(any_rank=False), indexing, MOVE, overwrites)
    yield from move(moves.unpack_indices, Scattering(), indexing, SCATTER)
    yield from move(
        moves.reverse_index,
        Reindexing(),
        indexing,
        depending=lambda p: MOVE if p.gather else SCATTER,
    )
    yield from move(moves.pack_mask, Masking(packs=True))
    yield from move(moves.unpack_mask, Masking(packs=False))
    yield from move(moves.reshape, Reshaping(), mistakes.ORDER)
    yield from move(moves.broadcast_to, Broadcasting(), mistakes=())


def _whole_array_ops() -> Iterator[Op]:
    def pad_arithmetic(p: Any) -> Arithmetic:
        """Return the arithmetic of a move, limited to the dtypes that hold the fill value."""
        return Arithmetic(tuple(dtype for dtype in DTYPES if can_store(dtype, p.value)))

    pad = _forward(
        moves.expect_pad_axes, Padding(), MOVE, *array_mistakes.PAD, arithmetic_for=pad_arithmetic
    )
    yield from _with_backward(pad, moves.expect_pad_axes_backward)
    yield from move(moves.permute_axes, Permuting(), array_mistakes.PERMUTATION)
    yield from move(moves.tile_axes, Tiling(), array_mistakes.TILE)
    pick = _forward(moves.expect_gather_elements, Picking(), MOVE, *array_mistakes.ELEMENTS, *AXIS)
    overwrites = array_mistakes.ELEMENTS_GRADIENT
    yield from _with_backward(pick, moves.expect_gather_elements_backward, *overwrites)


# For each kind of broadcast op, its generator and what limits its values.
_BINARY_KINDS = {
    Kind.SUM: (Combining, ADD),
    Kind.DIFFERENCE: (binary_values.Subtracting, ADD),
    Kind.PRODUCT: (Combining, MULTIPLY),
    Kind.QUOTIENT: (binary_values.Dividing, DIVIDE),
    Kind.WHOLE_QUOTIENT: (binary_values.DividingWholly, DIVIDE),
    Kind.POWER: (binary_values.Raising, MULTIPLY),
    Kind.SLOPE: (binary_values.Sloping, MULTIPLY),
    Kind.EXTREME: (Combining, COMPARE),
    Kind.COMPARISON: (binary_values.Comparing, COMPARE),
    Kind.BITS: (Combining, MOVE),
    Kind.CHOICE: (binary_values.Choosing, MOVE),
}


def _broadcast_ops() -> Iterator[Op]:
    for name, definition in COMBINATIONS.items():
        kind = definition.kind
        family, arithmetic = _BINARY_KINDS[kind]
        siblings = (
            other
            for other in COMBINATIONS.values()
            if other.kind is kind and other is not definition
        )
        op = _forward(
            definition.expect,
            family(),
            replace(arithmetic, dtypes=kind.dtypes),
            *(mistakes.mistaken_for(other.name, other.expect) for other in siblings),
            *array_mistakes.STRETCHING,
            *array_mistakes.OF_KIND.get(kind, ()),
        )
        op = replace(op, name=name)
        if not definition.terms:
            yield op
            continue
        yield from _with_backward(
            op,
            definition.expect_backward,
            *array_mistakes.SUMMING_BACK,
            returns_several=True,
            name=f"{name}_backward",
        )


def _quantized_broadcast_ops() -> Iterator[Op]:
    for expect, exact, multiplies in (
        (quantized_broadcasts.expect_quantized_add, quantized_broadcasts.exact_sum, False),
        (quantized_broadcasts.expect_quantized_mul, quantized_broadcasts.exact_product, True),
    ):
        yield _forward(
            expect,
            QuantizedCombining(multiplies),
            Arithmetic(QUANTIZED),
            *quantized_mistakes.of_broadcast(exact),
            *array_mistakes.STRETCHING,
            arithmetic_for=lambda p: Arithmetic(p.dtypes),
        )


def _reducing_ops() -> Iterator[Op]:
    of_any = (*reduction_mistakes.AXES, *reduction_mistakes.PARTS_OF_ROWS)
    as_sum = mistakes.mistaken_for("sum_axes", reductions.expect_sum_axes)
    as_maximum = mistakes.mistaken_for("max_axes", reductions.expect_max_axes)
    adding = replace(SUM, dtypes=(*FLOATS, *reductions.SUMMED_INTEGERS))
    yield from _with_backward(
        _forward(reductions.expect_sum_axes, Summing(), adding, *of_any),
        reductions.expect_sum_axes_backward,
    )
    yield from _with_backward(
        _forward(
            reductions.expect_mean_axes,
            Reducing(),
            MEAN,
            as_sum,
            *reduction_mistakes.MEAN,
            *reduction_mistakes.AXES,
        ),
        reductions.expect_mean_axes_backward,
    )
    yield from _with_backward(
        _forward(
            reductions.expect_max_axes,
            Reducing(),
            COMPARE,
            *mistakes.MAXIMUM,
            *of_any,
            *mistakes.WRONG_CELL,
        ),
        reductions.expect_max_axes_backward,
    )
    yield from _with_backward(
        _forward(
            reductions.expect_min_axes,
            Minimizing(),
            COMPARE,
            as_maximum,
            *reduction_mistakes.MINIMUM,
            *of_any,
        ),
        reductions.expect_min_axes_backward,
    )
    yield _forward(reductions.expect_argmax_axis, Locating(), COMPARE, *of_any)


def _region_ops() -> Iterator[Op]:
    of_both = (*reduction_mistakes.BOXES, *mistakes.SIZE)
    comparing = replace(MAX, dtypes=FLOATS)
    yield from _with_backward(
        _forward(
            regions.expect_roi_max_pool,
            BoxMaxima(),
            comparing,
            *mistakes.MAXIMUM,
            *of_both,
            *reduction_mistakes.ROUNDED_BOXES,
            *mistakes.WRONG_CELL,
        ),
        regions.expect_roi_max_pool_backward,
    )
    yield from _with_backward(
        _forward(
            regions.expect_roi_align,
            BoxMeans(),
            INTERPOLATE,
            *reduction_mistakes.SAMPLING,
            *of_both,
        ),
        regions.expect_roi_align_backward,
    )


def _summing_and_quantized_ops() -> Iterator[Op]:
    total = _forward(sums.expect_sum_pool, SlidingSum(), SUM, *mistakes.FIXED_DIVISOR, *GEOMETRY)
    yield from _with_backward(total, sums.expect_sum_pool_backward)
    mean_mistakes = (*quantized_mistakes.MEAN, *DIVISOR)
    yield _quantized_op(quantized.expect_quantized_avg_pool, *mean_mistakes, adds=True)
    yield _quantized_op(
        quantized.expect_quantized_max_pool, *quantized_mistakes.MAXIMUM, adds=False
    )


def _quantized_op(expect: Expect, *op_mistakes: Mistake, adds: bool) -> Op:
    """Return a quantised pooling op: a mean if it `adds`, and otherwise a maximum."""
    arithmetic = Quantizing(QUANTIZED, adds=adds, compares=not adds)
    return _forward(
        expect,
        Quantized(adds),
        arithmetic,
        *op_mistakes,
        *quantized_mistakes.SCALES,
        *GEOMETRY,
        # Only some of the dtypes hold a given call's zero points and clamp.
        arithmetic_for=lambda p: replace(arithmetic, dtypes=p.dtypes),
    )


_GROUPS = (
    _sliding_ops,
    _other_pooling_ops,
    _moving_ops,
    _whole_array_ops,
    _broadcast_ops,
    _summing_and_quantized_ops,
    _quantized_broadcast_ops,
    _reducing_ops,
    _region_ops,
)
OPS = {op.name: op for group in _GROUPS for op in group()}
