"""The broadcast ops of the built-in backends, and their gradients.

A backend supplies `_combine`, one elementwise kernel for two operands. Everything else is made from
that kernel and from the gather and scatter-add of `MovingBackend`. An operand is "stretched" along
an axis where its size is 1 or missing.
"""

from abc import abstractmethod
from collections.abc import Callable
from enum import IntEnum

import numpy as np

from ..reference import Elementwise, QuantizedElementwise
from ..reference.arrays import Array, Shape, require_float, require_shape
from ..reference.binary_gradients import SHARES_OF_A_TIE
from ..reference.broadcasts import COMBINATIONS
from ..reference.signatures import result_dtype
from .moving import NOWHERE, MovingBackend, stretched_sources

Gradients = tuple[Array, Array]
# An operand's gradient before it is summed: an array of the output's shape, times a factor if any.
Term = tuple[Array, Array | None]


class Rule(IntEnum):
    """The operation of the elementwise kernel. Each but the last two is the op `broadcast_<name>`.

    A comparison gives 1 or 0 in the operands' dtype. Some rules read a number, `setting`.
    """

    ADD = 0
    SUB = 1
    MUL = 2
    DIV = 3
    MAXIMUM = 4  # NaN wins if the setting is 1
    MINIMUM = 5  # likewise
    POW = 6
    PRELU = 7
    FLOOR_DIV = 8
    REMAINDER = 9
    FMOD = 10
    EQUAL = 11
    NOT_EQUAL = 12
    LESS = 13
    LESS_EQUAL = 14
    GREATER = 15
    GREATER_EQUAL = 16
    AND = 17
    OR = 18
    XOR = 19
    SHARE = 20  # 1 where a is the larger, 0 where b is, and the setting for a tie
    LOGARITHM = 21  # of a, which is above 0

    @property
    def op(self) -> str:
        return f"broadcast_{self.name.lower()}"


class BroadcastingBackend(MovingBackend):
    """Implements every broadcast op on top of a subclass's `_combine`."""

    @abstractmethod
    def _combine(self, rule: Rule, a: Array, b: Array, shape: Shape, setting: float) -> Array:
        """Return `rule` applied to a and b, broadcast to `shape`. They may be views, or empty."""

    def broadcast_add_backward(self, a: Array, b: Array, dy: Array, p: Elementwise) -> Gradients:
        return self._gradients(a, b, dy, (dy, None), (dy, None))

    def broadcast_sub_backward(self, a: Array, b: Array, dy: Array, p: Elementwise) -> Gradients:
        return self._gradients(a, b, dy, (dy, None), (self._negated(dy), None))

    def broadcast_mul_backward(self, a: Array, b: Array, dy: Array, p: Elementwise) -> Gradients:
        return self._gradients(a, b, dy, (dy, b), (dy, a))

    def broadcast_div_backward(self, a: Array, b: Array, dy: Array, p: Elementwise) -> Gradients:
        dy_over_b = self._apply(Rule.DIV, dy, b)
        slope = self._apply(Rule.DIV, self._negated(a), b)
        return self._gradients(a, b, dy, (dy_over_b, None), (dy_over_b, slope))

    def broadcast_maximum_backward(
        self, a: Array, b: Array, dy: Array, p: Elementwise
    ) -> Gradients:
        return self._gradients(a, b, dy, *self._winning_terms(dy, p, (a, b), (b, a)))

    def broadcast_minimum_backward(
        self, a: Array, b: Array, dy: Array, p: Elementwise
    ) -> Gradients:
        return self._gradients(a, b, dy, *self._winning_terms(dy, p, (b, a), (a, b)))

    def broadcast_pow_backward(self, a: Array, b: Array, dy: Array, p: Elementwise) -> Gradients:
        y = self._apply(Rule.POW, a, b)
        slope = self._apply(Rule.MUL, self._apply(Rule.DIV, y, a), b)
        growth = self._apply(Rule.MUL, y, self._apply(Rule.LOGARITHM, a, a))
        return self._gradients(a, b, dy, (dy, slope), (dy, growth))

    def broadcast_prelu_backward(self, a: Array, b: Array, dy: Array, p: Elementwise) -> Gradients:
        COMBINATIONS[Rule.PRELU.op].require_arrays([a, b], p)
        zero = np.zeros((), a.dtype)
        b_or_zero = self._apply(Rule.MUL, self._apply(Rule.LESS_EQUAL, a, zero), b)
        slope = self._apply(Rule.ADD, self._apply(Rule.GREATER, a, zero), b_or_zero)
        return self._gradients(a, b, dy, (dy, slope), (dy, self._apply(Rule.MINIMUM, a, zero)))

    def quantized_add(self, a: Array, b: Array, p: QuantizedElementwise) -> Array:
        left = self._scaled(a, p.a_zero_point, p.a_scale / p.out_scale)
        right = self._scaled(b, p.b_zero_point, p.b_scale / p.out_scale)
        return self._quantized_result(self._apply(Rule.ADD, left, right), a, b, p)

    def quantized_mul(self, a: Array, b: Array, p: QuantizedElementwise) -> Array:
        left = self._scaled(a, p.a_zero_point, p.a_scale * p.b_scale / p.out_scale)
        right = self._scaled(b, p.b_zero_point, 1)
        return self._quantized_result(self._apply(Rule.MUL, left, right), a, b, p)

    def broadcast_where(self, condition: Array, a: Array, b: Array, p: Elementwise) -> Array:
        shape = p.require_arrays(condition, a, b)
        is_a = np.broadcast_to(condition, shape).ravel()
        # The output is a gather from a and b laid end to end.
        sources = np.where(is_a, stretched_sources(a, shape), stretched_sources(b, shape) + a.size)
        return self._gather(np.append(a, b).reshape(1, a.size + b.size, 1), sources).reshape(shape)

    def broadcast_where_backward(
        self, condition: Array, a: Array, b: Array, dy: Array, p: Elementwise
    ) -> Gradients:
        require_shape("dy", dy, p.require_arrays(condition, a, b))
        is_a = np.broadcast_to(condition, dy.shape).ravel()
        da = self._sum_back(a, dy, np.where(is_a, stretched_sources(a, dy.shape), NOWHERE))
        return da, self._sum_back(b, dy, np.where(is_a, NOWHERE, stretched_sources(b, dy.shape)))

    def _apply(self, rule: Rule, a: Array, b: Array, setting: float = 0) -> Array:
        """Check that a and b broadcast together, and return `rule` applied to them."""
        return self._combine(rule, a, b, Elementwise().require_arrays(a, b), float(setting))

    def _scaled(self, stored: Array, zero_point: int, multiplier: float) -> Array:
        """Return (stored - zero_point) * multiplier in float32."""
        centred = stored.astype(np.float32) - zero_point
        return self._apply(Rule.MUL, np.asarray(centred), np.array(multiplier, np.float32))

    def _quantized_result(self, y: Array, a: Array, b: Array, p: QuantizedElementwise) -> Array:
        """Return the float32 y plus the output's zero point, rounded and clamped, in a's dtype."""
        p.require_arrays(a, b)
        lowest, highest = p.limits(a)
        steps = (Rule.ADD, p.out_zero_point + 0.5), (Rule.FLOOR_DIV, 1)
        for rule, number in (*steps, (Rule.MAXIMUM, lowest), (Rule.MINIMUM, highest)):
            y = self._apply(rule, y, np.array(number, np.float32))
        return y.astype(a.dtype)

    def _negated(self, x: Array) -> Array:
        return self._apply(Rule.SUB, np.zeros((), x.dtype), x)

    def _winning_terms(self, dy: Array, p: Elementwise, *pairs: tuple[Array, Array]) -> list[Term]:
        """Return, for each pair, the part of dy where the pair's first array is the larger.

        The first pair is for a's gradient and the second for b's. The profile says how they share a
        tie.
        """
        ties = zip(pairs, SHARES_OF_A_TIE[p.profile.accepted("operand_ties")[0]], strict=True)
        return [(dy, self._apply(Rule.SHARE, *pair, tie_share)) for pair, tie_share in ties]

    def _gradients(self, a: Array, b: Array, dy: Array, for_a: Term, for_b: Term) -> Gradients:
        """Check dy, and return the gradients of a and b: each one's term, summed to its shape."""
        require_shape("dy", dy, Elementwise().require_arrays(a, b))
        require_float("dy", dy)
        return self._sum_to(a, *for_a), self._sum_to(b, *for_b)

    def _sum_to(self, x: Array, dy: Array, factor: Array | None) -> Array:
        """Return dy times the factor, summed along the axes on which x is stretched."""
        terms = dy if factor is None else self._apply(Rule.MUL, dy, factor)
        if x.size == dy.size:
            return terms.reshape(x.shape)  # This may be a view of dy, as in autograd.
        return self._sum_back(x, terms, stretched_sources(x, dy.shape))


def _forward_method(rule: Rule) -> Callable[..., Array]:
    """Return the method of the op that is one call of the elementwise kernel."""

    def method(self: BroadcastingBackend, a: Array, b: Array, p: Elementwise) -> Array:
        shape = COMBINATIONS[rule.op].require_arrays([a, b], p)
        y = self._combine(rule, a, b, shape, setting=float(p.profile.nan != "ignore"))
        return y.astype(result_dtype(rule.op, a.dtype.name), copy=False)

    return method


for _rule in Rule:
    if _rule.op in COMBINATIONS:
        setattr(BroadcastingBackend, _rule.op, _forward_method(_rule))
