"""Reported faults of the elementwise broadcasts."""

import numpy as np

from ..broadcasts import Operands
from ..entries import fault


def in_memory_order(view):
    """Return the elements that a flat walk from the view's first one meets, in the view's shape.

    Memory that the view does not cover is taken to hold zeros.
    """
    steps = np.array(view.strides) // view.itemsize
    offsets = np.tensordot(steps, np.indices(view.shape), 1)
    met = (offsets >= 0) & (offsets < view.size)
    memory = np.zeros(view.size, view.dtype)
    memory[offsets[met]] = view[met]
    return memory.reshape(view.shape)


@fault("broadcast_mul")
class StretchOfSecondAxisMatchesNoBranch(Operands):
    """At rank 4, no branch handles a `b` that is stretched along axis 1 alone, so `a` is returned
    (Tencent/ncnn#4803).
    """

    def broadcast_mul(self, b):
        y, a = super().broadcast_mul(b), self.x
        if a.ndim == 4 and min(a.shape) > 1 and b.shape == (a.shape[0], 1, *a.shape[2:]):
            y[...] = a
        return y


@fault("broadcast_mul", dtypes=("bfloat16",))
class LowerRankFactorServesOneItem(Operands):
    """Two products of unequal rank are wrong: (B, C, H, W) by (C, 1, 1), and (n, 1) by (1, 1, m)
    (tenstorrent/tt-metal#15808).

    The cause is not given. All but the first batch item, or the first row, are taken to be zero.
    """

    def broadcast_mul(self, b):
        y, a = super().broadcast_mul(b), self.x
        if a.ndim == 4 and a.shape[1] > 1 and b.shape == (a.shape[1], 1, 1):
            y[1:] = 0
        elif a.shape[1:] == (1,) and b.ndim == 3 and b.shape[:2] == (1, 1) and b.size > 1:
            y[:, 1:] = 0
        return y


@fault("broadcast_mul", strided=True)
class ScalarFactorPathIgnoresStrides(Operands):
    """If `b` has one element, `a` is walked as a flat buffer (ikawrakow/ik_llama.cpp#2072)."""

    def broadcast_mul(self, b):
        if b.size == 1 and not self.x.flags.c_contiguous:
            self.x = in_memory_order(self.x)
        return super().broadcast_mul(b)


@fault("broadcast_where", dtypes=("float32", "int32"))
class StretchedConditionWalkedByColumns(Operands):
    """A condition with the shape of neither operand goes to a strided kernel, which picks the
    wrong sides (IntelPython/dpctl#1170). The report's output shows a walk in Fortran's order.
    """

    def chosen(self, condition, a, b):
        if all(self.x.shape != operand.shape for operand in self.operands[1:]):
            condition = np.ravel(condition, "F").reshape(self.shape)
        return super().chosen(condition, a, b)


@fault("broadcast_add_backward")
class SmallerFirstOperandSpoilsGradient(Operands):
    """The gradient is wrong if `a` is stretched along an inner axis, and right if `b` is
    (PaddlePaddle/Paddle#30818).

    The assumed cause is that `da` shares its memory with `dy`, and is cleared before `dy` is read.
    """

    def broadcast_add_backward(self, b, dy):
        a = self.x
        same_ends = a.ndim == b.ndim > 2 and a.shape[:: a.ndim - 1] == b.shape[:: b.ndim - 1]
        if same_ends and min(a.shape[0], a.shape[-1]) > 1 and a.size < b.size == dy.size:
            dy = dy.copy()
            dy.flat[: a.size] = 0
        return super().broadcast_add_backward(b, dy)


@fault("broadcast_maximum", dtypes=("float32", "int32"))
class LowestInt32ComparesAsMinusZero(Operands):
    """The lowest int32 beats a negative number (tenstorrent/tt-metal#33698).

    The assumed cause is a comparison by sign and magnitude, in which its bits mean -0.
    """

    def larger(self, a, b):
        if self.dtype != np.int32:
            return super().larger(a, b)
        key_a, key_b = (np.where(operand == -(2**31), -0.5, operand) for operand in (a, b))
        return np.where(key_a > key_b, a, b)
