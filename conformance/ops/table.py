"""The table of ops. Nothing else in the suite knows an op by name."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from ...reference import (
    adaptive,
    broadcasts,
    channels,
    maxima,
    moves,
    norms,
    quantized,
    sums,
    unpooling,
)
from ...reference.arrays import ALL_DTYPES, DTYPES, FLOATS, LAYOUTS, QUANTIZED, Array, holds
from ...reference.expected import Expected
from ...reference.params import Params
from ..generators.channels import Channels
from ..generators.elements import Picking
from ..generators.elementwise import Choosing, Combining, Dividing, Subtracting
from ..generators.family import Family
from ..generators.quantized import Quantized
from ..generators.reshaping import Broadcasting, Reshaping
from ..generators.resizing import Adapting, Unpooling
from ..generators.selections import Gathering, Masking, Reindexing, Scattering
from ..generators.slices import Joining, Slicing, Trimming
from ..generators.sliding import Sliding, SlidingMax, SlidingNorm, SlidingSum
from ..generators.whole_arrays import Padding, Permuting, Tiling
from . import array_mistakes, invalid_calls, quantized_mistakes
from . import common_mistakes as mistakes
from .common_mistakes import AXIS, DIVISOR, GEOMETRY, OTHER_ELEMENT, Mistake
from .traits import RANKS, VALUE_TRAITS, VIEWS
from .value_limits import (
    LARGER,
    MAX,
    MEAN,
    MOVE,
    OVER,
    PLUS,
    ROOT_MEAN_SQUARE,
    SCATTER,
    SUM,
    TIMES,
    Arithmetic,
    Quantizing,
    norm,
)

Expect = Callable[..., Expected | tuple[Expected, ...]]


@dataclass(frozen=True)
class Op:
    """One method of a backend."""

    name: str
    family: Family[Any]
    expect: Expect  # the reference, with its error bound
    arithmetic: Callable[[Any], Arithmetic]  # from the parameters
    dtypes: tuple[str, ...]  # those that some parameters allow
    mistakes: tuple[Mistake, ...] = ()  # the mistakes that a finding is compared with
    backward: bool = False
    returns_several: bool = False
    gradient: str | None = None  # the name of its backward op

    @property
    def traits(self) -> tuple[str, ...]:
        """Those that its cases may have, but for the profiles' names."""
        shared = (*VALUE_TRAITS, *VIEWS, *RANKS, *LAYOUTS, *ALL_DTYPES, *invalid_calls.TRAITS)
        return (*self.family.traits, *shared)

    def call(self, function: Callable[..., Any], arrays: Sequence[Array], p: Params) -> Any:
        return function(*self.family.arguments(arrays, self.backward), p)

    def expected(self, arrays: Sequence[Array], p: Params) -> tuple[Expected, ...]:
        expected = self.call(self.expect, arrays, p)
        return expected if isinstance(expected, tuple) else (expected,)


def _forward(
    expect: Expect,
    family: Family[Any],
    does: Arithmetic,
    *mistakes: Mistake,
    depending: Callable[[Any], Arithmetic] | None = None,
) -> Op:
    """`depending` is for an op whose parameters change what it does."""
    return Op(_name(expect), family, expect, depending or (lambda p: does), does.dtypes, mistakes)


def _with_backward(
    op: Op, expect: Expect, *own: Mistake, several: bool = False, name: str = ""
) -> Iterator[Op]:
    name, shared = name or _name(expect), (one for one in op.mistakes if not one.forward_only)
    yield replace(op, gradient=name)
    yield Op(name, op.family, expect, op.arithmetic, FLOATS, (*own, *shared), True, several)


def _name(expect: Expect) -> str:
    return expect.__name__.removeprefix("expect_")


def _sliding_ops() -> Iterator[Op]:
    family: Sliding = SlidingMax()
    likely = (*DIVISOR, *GEOMETRY, mistakes.OTHER_DIVISOR)
    average = _forward(sums.expect_avg_pool, Sliding(grid=True), MEAN, *likely)
    yield from _with_backward(average, sums.expect_avg_pool_backward, *mistakes.AVERAGE_GRADIENT)
    likely = (*mistakes.MAXIMUM, *mistakes.ZERO_PADDING, *GEOMETRY, *mistakes.OTHER_CELL)
    maximum = _forward(maxima.expect_max_pool, family, MAX, *likely)
    yield from _with_backward(maximum, maxima.expect_max_pool_backward, *mistakes.MAXIMUM_GRADIENT)
    yield _forward(maxima.expect_max_pool_indices, family, MAX, *GEOMETRY)
    l2 = _forward(norms.expect_l2_pool, Sliding(), ROOT_MEAN_SQUARE, *DIVISOR, *GEOMETRY)
    yield from _with_backward(l2, norms.expect_l2_pool_backward)
    # Every float type holds these norms exactly.
    family = SlidingNorm(norms=(2, 1, 3, 4, 1.5, 2.5, 1, 3, 7, 5, 8))
    likely = (*mistakes.NORM, *GEOMETRY)
    lp = _forward(norms.expect_lp_pool, family, SUM, *likely, depending=lambda p: norm(p.norm))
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
    likely = (*mistakes.MAXIMUM, *mistakes.SIZE, *mistakes.OTHER_CELL)
    yield from _with_backward(
        _forward(adaptive.expect_adaptive_max_pool, Adapting(), MAX, *likely),
        adaptive.expect_adaptive_max_pool_backward,
    )
    channel = _forward(
        channels.expect_channel_pool,
        Channels(),
        MAX,
        *mistakes.MAXIMUM,
        depending=lambda p: MAX if p.reducer == "max" else SUM,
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
    op = _forward(definition.expect, family, does, *mistakes, OTHER_ELEMENT, depending=depending)
    op, name = replace(op, name=definition.name), f"{definition.name}_backward"
    return _with_backward(op, definition.expect_backward, *gradient_mistakes, name=name)


def _moving_ops() -> Iterator[Op]:
    concat = _forward(moves.expect_concat, Joining(), MOVE, OTHER_ELEMENT)
    yield from _with_backward(concat, moves.expect_concat_backward, several=True)
    yield from move(moves.slice_left, Trimming(drop=False))
    yield from move(moves.slice_right, Trimming(drop=False))
    yield from move(moves.ltrim, Trimming(drop=True))
    yield from move(moves.rtrim, Trimming(drop=True))
    yield from move(moves.strided_slice, Slicing())
    indexing, overwrites = (*mistakes.INDICES, *AXIS), mistakes.GATHER_GRADIENT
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
    yield from move(moves.broadcast_to, Broadcasting(), ())


def _whole_array_ops() -> Iterator[Op]:
    def holding(p: Any) -> Arithmetic:
        return Arithmetic(tuple(dtype for dtype in DTYPES if holds(dtype, p.value)))

    pad = _forward(moves.expect_pad_axes, Padding(), MOVE, *array_mistakes.PAD, depending=holding)
    yield from _with_backward(pad, moves.expect_pad_axes_backward)
    yield from move(moves.permute_axes, Permuting(), array_mistakes.PERMUTATION)
    yield from move(moves.tile_axes, Tiling(), array_mistakes.TILE)
    pick = _forward(moves.expect_gather_elements, Picking(), MOVE, *array_mistakes.ELEMENTS, *AXIS)
    overwrites = array_mistakes.ELEMENTS_GRADIENT
    yield from _with_backward(pick, moves.expect_gather_elements_backward, *overwrites)


def _broadcast_ops() -> Iterator[Op]:
    for one, family, does in (
        (broadcasts.ADD, Combining(), PLUS),
        (broadcasts.SUB, Subtracting(), PLUS),
        (broadcasts.MUL, Combining(), TIMES),
        (broadcasts.DIV, Dividing(), OVER),
        (broadcasts.MAXIMUM, Combining(), LARGER),
        (broadcasts.MINIMUM, Combining(), LARGER),
        (broadcasts.WHERE, Choosing(), MOVE),
    ):
        op = replace(_forward(one.expect, family, does, *array_mistakes.STRETCHING), name=one.name)
        likely, name = array_mistakes.SUMMING_BACK, f"{one.name}_backward"
        yield from _with_backward(op, one.expect_backward, *likely, several=True, name=name)


def _summing_and_quantized_ops() -> Iterator[Op]:
    total = _forward(sums.expect_sum_pool, SlidingSum(), SUM, *mistakes.FIXED_DIVISOR, *GEOMETRY)
    yield from _with_backward(total, sums.expect_sum_pool_backward)
    for expect, adds, own in (
        (quantized.expect_quantized_avg_pool, True, (*quantized_mistakes.MEAN, *DIVISOR)),
        (quantized.expect_quantized_max_pool, False, quantized_mistakes.MAXIMUM),
    ):
        does = Quantizing(QUANTIZED, adds=adds, compares=not adds)
        likely = (*own, *quantized_mistakes.SCALES, *GEOMETRY)
        yield _forward(expect, Quantized(adds), does, *likely, depending=partial(_holding, does))


def _holding(does: Arithmetic, p: Any) -> Arithmetic:
    return replace(does, dtypes=p.dtypes)


_GROUPS = (
    _sliding_ops,
    _other_pooling_ops,
    _moving_ops,
    _whole_array_ops,
    _broadcast_ops,
    _summing_and_quantized_ops,
)
OPS = {op.name: op for group in _GROUPS for op in group()}
