"""The broadcast ops, for the built-in backends: all are made of one kernel for two operands."""

from abc import abstractmethod
from enum import IntEnum

import numpy as np

from ..reference import Elementwise
from ..reference.arrays import Array, Shape, require_float, require_shape
from ..reference.broadcasts import SHARES_OF_A_TIE
from .moving import NOWHERE, MovingBackend, stretched_sources

Gradients = tuple[Array, Array]
Term = tuple[Array, Array | None]  # an array of the output's shape, and a factor for it


class Rule(IntEnum):
    """What a kernel makes of two elements. Its `setting` is explained beside those that use it."""

    ADD = 0
    SUBTRACT = 1
    MULTIPLY = 2
    DIVIDE = 3
    LARGER = 4  # NaN wins if the setting is 1
    SMALLER = 5
    SHARE = 6  # 1 where a is the larger, 0 where b is, and the setting for a tie


class BroadcastingBackend(MovingBackend):
    @abstractmethod
    def _combine(self, rule: Rule, a: Array, b: Array, shape: Shape, setting: float) -> Array:
        """An array of the shape that a and b broadcast to. They may be views, or empty."""

    def broadcast_add(self, a: Array, b: Array, p: Elementwise) -> Array:
        return self._apply(Rule.ADD, a, b)

    def broadcast_add_backward(self, a: Array, b: Array, dy: Array, p: Elementwise) -> Gradients:
        return self._summed(a, b, dy, (dy, None), (dy, None))

    def broadcast_sub(self, a: Array, b: Array, p: Elementwise) -> Array:
        return self._apply(Rule.SUBTRACT, a, b)

    def broadcast_sub_backward(self, a: Array, b: Array, dy: Array, p: Elementwise) -> Gradients:
        return self._summed(a, b, dy, (dy, None), (self._negated(dy), None))

    def broadcast_mul(self, a: Array, b: Array, p: Elementwise) -> Array:
        return self._apply(Rule.MULTIPLY, a, b)

    def broadcast_mul_backward(self, a: Array, b: Array, dy: Array, p: Elementwise) -> Gradients:
        return self._summed(a, b, dy, (dy, b), (dy, a))

    def broadcast_div(self, a: Array, b: Array, p: Elementwise) -> Array:
        require_float("a", a)
        return self._apply(Rule.DIVIDE, a, b)

    def broadcast_div_backward(self, a: Array, b: Array, dy: Array, p: Elementwise) -> Gradients:
        over_b = self._apply(Rule.DIVIDE, dy, b)
        slope = self._apply(Rule.DIVIDE, self._negated(a), b)
        return self._summed(a, b, dy, (over_b, None), (over_b, slope))

    def broadcast_maximum(self, a: Array, b: Array, p: Elementwise) -> Array:
        return self._apply(Rule.LARGER, a, b, p.profile.nan != "ignore")

    def broadcast_maximum_backward(
        self, a: Array, b: Array, dy: Array, p: Elementwise
    ) -> Gradients:
        return self._summed(a, b, dy, *self._to_larger(dy, p, (a, b), (b, a)))

    def broadcast_minimum(self, a: Array, b: Array, p: Elementwise) -> Array:
        return self._apply(Rule.SMALLER, a, b, p.profile.nan != "ignore")

    def broadcast_minimum_backward(
        self, a: Array, b: Array, dy: Array, p: Elementwise
    ) -> Gradients:
        return self._summed(a, b, dy, *self._to_larger(dy, p, (b, a), (a, b)))

    def broadcast_where(self, condition: Array, a: Array, b: Array, p: Elementwise) -> Array:
        shape = p.require_arrays(condition, a, b)
        is_a = np.broadcast_to(condition, shape).ravel()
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
        return self._combine(rule, a, b, Elementwise().require_arrays(a, b), float(setting))

    def _negated(self, x: Array) -> Array:
        return self._apply(Rule.SUBTRACT, np.zeros((), x.dtype), x)

    def _to_larger(self, dy: Array, p: Elementwise, *pairs: tuple[Array, Array]) -> list[Term]:
        """For each pair, the part of dy that its first array wins."""
        ties = zip(pairs, SHARES_OF_A_TIE[p.profile.accepted("operand_ties")[0]], strict=True)
        return [(dy, self._apply(Rule.SHARE, *pair, of_a_tie)) for pair, of_a_tie in ties]

    def _summed(self, a: Array, b: Array, dy: Array, for_a: Term, for_b: Term) -> Gradients:
        require_shape("dy", dy, Elementwise().require_arrays(a, b))
        require_float("dy", dy)
        return self._sum_to(a, *for_a), self._sum_to(b, *for_b)

    def _sum_to(self, x: Array, dy: Array, factor: Array | None) -> Array:
        """dy times the factor, summed along the axes on which x is stretched."""
        terms = dy if factor is None else self._apply(Rule.MULTIPLY, dy, factor)
        if x.size == dy.size:
            return terms.reshape(x.shape)  # which may be dy itself, as in autograd
        return self._sum_back(x, terms, stretched_sources(x, dy.shape))
