"""The broadcast ops of the built-in backends, and their gradients.

A backend supplies `_combine`, one elementwise kernel for two operands. Everything else is made from
that kernel and from the gather and scatter-add of `MovingBackend`. An operand is "stretched" along
an axis where its size is 1 or missing.
"""

from abc import abstractmethod
from enum import IntEnum

import numpy as np

from ..reference import Elementwise
from ..reference.arrays import Array, Shape, require_float, require_shape
from ..reference.broadcasts import SHARES_OF_A_TIE
from .moving import NOWHERE, MovingBackend, stretched_sources

Gradients = tuple[Array, Array]
# An operand's gradient before it is summed: an array of the output's shape, times a factor if any.
Term = tuple[Array, Array | None]


class Rule(IntEnum):
    """The operation of the elementwise kernel. The last three rules read a number, `setting`."""

    ADD = 0
    SUBTRACT = 1
    MULTIPLY = 2
    DIVIDE = 3
    LARGER = 4  # NaN wins if the setting is 1
    SMALLER = 5  # likewise
    SHARE = 6  # 1 where a is the larger, 0 where b is, and the setting for a tie


class BroadcastingBackend(MovingBackend):
    """Implements every broadcast op on top of a subclass's `_combine`."""

    @abstractmethod
    def _combine(self, rule: Rule, a: Array, b: Array, shape: Shape, setting: float) -> Array:
        """Return `rule` applied to a and b, broadcast to `shape`. They may be views, or empty."""

    def broadcast_add(self, a: Array, b: Array, p: Elementwise) -> Array:
        return self._apply(Rule.ADD, a, b)

    def broadcast_add_backward(self, a: Array, b: Array, dy: Array, p: Elementwise) -> Gradients:
        return self._gradients(a, b, dy, (dy, None), (dy, None))

    def broadcast_sub(self, a: Array, b: Array, p: Elementwise) -> Array:
        return self._apply(Rule.SUBTRACT, a, b)

    def broadcast_sub_backward(self, a: Array, b: Array, dy: Array, p: Elementwise) -> Gradients:
        return self._gradients(a, b, dy, (dy, None), (self._negated(dy), None))

    def broadcast_mul(self, a: Array, b: Array, p: Elementwise) -> Array:
        return self._apply(Rule.MULTIPLY, a, b)

    def broadcast_mul_backward(self, a: Array, b: Array, dy: Array, p: Elementwise) -> Gradients:
        return self._gradients(a, b, dy, (dy, b), (dy, a))

    def broadcast_div(self, a: Array, b: Array, p: Elementwise) -> Array:
        require_float("a", a)
        return self._apply(Rule.DIVIDE, a, b)

    def broadcast_div_backward(self, a: Array, b: Array, dy: Array, p: Elementwise) -> Gradients:
        dy_over_b = self._apply(Rule.DIVIDE, dy, b)
        slope = self._apply(Rule.DIVIDE, self._negated(a), b)
        return self._gradients(a, b, dy, (dy_over_b, None), (dy_over_b, slope))

    def broadcast_maximum(self, a: Array, b: Array, p: Elementwise) -> Array:
        nan_wins = p.profile.nan != "ignore"
        return self._apply(Rule.LARGER, a, b, setting=nan_wins)

    def broadcast_maximum_backward(
        self, a: Array, b: Array, dy: Array, p: Elementwise
    ) -> Gradients:
        return self._gradients(a, b, dy, *self._winning_terms(dy, p, (a, b), (b, a)))

    def broadcast_minimum(self, a: Array, b: Array, p: Elementwise) -> Array:
        nan_wins = p.profile.nan != "ignore"
        return self._apply(Rule.SMALLER, a, b, setting=nan_wins)

    def broadcast_minimum_backward(
        self, a: Array, b: Array, dy: Array, p: Elementwise
    ) -> Gradients:
        return self._gradients(a, b, dy, *self._winning_terms(dy, p, (b, a), (a, b)))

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

    def _negated(self, x: Array) -> Array:
        return self._apply(Rule.SUBTRACT, np.zeros((), x.dtype), x)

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
        terms = dy if factor is None else self._apply(Rule.MULTIPLY, dy, factor)
        if x.size == dy.size:
            return terms.reshape(x.shape)  # This may be a view of dy, as in autograd.
        return self._sum_back(x, terms, stretched_sources(x, dy.shape))
