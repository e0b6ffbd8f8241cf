"""The table of ops. Nothing else in the suite knows an op by name."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..reference import maxima, norms, sums
from ..reference.arrays import FLOATS, Array
from ..reference.expected import Expected
from ..reference.params import Params
from . import arithmetic
from .arithmetic import MAX, MEAN, ROOT_MEAN_SQUARE, Arithmetic
from .generators.family import Family
from .generators.sliding import Sliding

Expect = Callable[..., Expected | tuple[Expected, ...]]


@dataclass(frozen=True)
class Op:
    """One method of a backend."""

    name: str
    family: Family[Any]
    expect: Expect  # the reference, with its error bound
    arithmetic: Callable[[Any], Arithmetic]  # from the parameters
    dtypes: tuple[str, ...]  # those that some parameters allow
    backward: bool = False

    def call(self, function: Callable[..., Any], arrays: Sequence[Array], p: Params) -> Any:
        return function(*self.family.arguments(arrays, self.backward), p)

    def expected(self, arrays: Sequence[Array], p: Params) -> tuple[Expected, ...]:
        expected = self.call(self.expect, arrays, p)
        return expected if isinstance(expected, tuple) else (expected,)


def _op(
    family: Family[Any],
    forward: Expect,
    backward: Expect | None,
    does: Arithmetic,
    depending: Callable[[Any], Arithmetic] | None = None,
) -> Iterator[Op]:
    """An op and its gradient. `depending` is for an op whose parameters change what it does."""
    op = Op(_name(forward), family, forward, depending or (lambda p: does), does.dtypes)
    yield op
    if backward:
        yield replace(op, name=_name(backward), expect=backward, dtypes=FLOATS, backward=True)


def _name(expect: Expect) -> str:
    return expect.__name__.removeprefix("expect_")


_SLIDING = Sliding()
# Every float type holds these norms exactly.
_WITH_NORMS = Sliding(norms=(2, 1, 3, 4, 1.5, 2.5, 1, 3, 7))

OPS = {
    op.name: op
    for op in (
        *_op(Sliding(grid=True), sums.expect_avg_pool, sums.expect_avg_pool_backward, MEAN),
        *_op(_SLIDING, maxima.expect_max_pool, maxima.expect_max_pool_backward, MAX),
        *_op(_SLIDING, maxima.expect_max_pool_indices, None, MAX),
        *_op(_SLIDING, norms.expect_l2_pool, norms.expect_l2_pool_backward, ROOT_MEAN_SQUARE),
        *_op(
            _WITH_NORMS,
            norms.expect_lp_pool,
            norms.expect_lp_pool_backward,
            arithmetic.norm(2),
            depending=lambda p: arithmetic.norm(p.norm),
        ),
    )
}
