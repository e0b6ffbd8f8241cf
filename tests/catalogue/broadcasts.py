"""A plain kernel for the broadcast ops, its correct variants, and its faults."""

import math

import numpy as np

from poolcert.reference import Profile

from .entries import FLOATS, HALVES, correct, fault
from .moves import EVERY_TYPE
from .plain import Kernel

NAMES = [
    f"broadcast_{name}" for name in ("add", "sub", "mul", "div", "maximum", "minimum", "where")
]
GRADIENTS = [f"{name}_backward" for name in NAMES]


class Operands(Kernel):
    """`x` is the first operand. Each is read through a step for every axis of the output."""

    def steps(self, operand, shape):
        sizes = (1,) * (len(shape) - operand.ndim) + operand.shape
        return [math.prod(sizes[axis + 1 :]) * (size > 1) for axis, size in enumerate(sizes)]

    def places(self, operand, shape):
        pairs = zip(np.indices(shape, sparse=True), self.steps(operand, shape), strict=True)
        return np.broadcast_to(sum(index * step for index, step in pairs), shape)

    def read(self, operand, shape):
        return np.take(self.load(operand).ravel(), self.places(operand, shape), mode="clip")

    def stretched(self, *operands):
        self.operands, self.dtype = operands, operands[-1].dtype
        self.shape = np.broadcast_shapes(*(one.shape for one in operands))
        return [self.read(one, self.shape) for one in operands]

    def store(self, array):
        result = self.backend.empty(np.shape(array), self.dtype)
        result[...] = array
        return result

    def accumulate(self, total, places, terms):
        np.add.at(total, places, terms)

    def summed(self, operand, terms):
        total = np.zeros(operand.size, terms.dtype)
        self.accumulate(total, self.places(operand, self.shape).ravel(), terms.ravel())
        return self.store(total.reshape(operand.shape))

    def gradients(self, *terms):
        return tuple(map(self.summed, self.operands[-2:], map(np.asarray, terms)))

    def broadcast_add(self, b):
        return self.store(np.add(*self.stretched(self.x, b)))

    def broadcast_sub(self, b):
        return self.store(np.subtract(*self.stretched(self.x, b)))

    def broadcast_mul(self, b):
        return self.store(np.multiply(*self.stretched(self.x, b)))

    def broadcast_div(self, b):
        return self.store(self.quotient(*self.stretched(self.x, b)))

    def quotient(self, a, b):
        return a / b

    def broadcast_maximum(self, b):
        return self.store(self.larger(*self.stretched(self.x, b)))

    def larger(self, a, b):
        return np.maximum(a, b)

    def broadcast_minimum(self, b):
        return self.store(np.minimum(*self.stretched(self.x, b)))

    def broadcast_where(self, a, b):
        return self.store(self.chosen(*self.stretched(self.x, a, b)))

    def chosen(self, condition, a, b):
        return np.where(condition, a, b)

    def broadcast_add_backward(self, b, dy):
        self.stretched(self.x, b)
        return self.gradients(self.load(dy), self.load(dy))

    def broadcast_sub_backward(self, b, dy):
        self.stretched(self.x, b)
        return self.gradients(self.load(dy), -self.load(dy))

    def broadcast_mul_backward(self, b, dy):
        a, b = self.stretched(self.x, b)
        return self.gradients(self.load(dy) * b, self.load(dy) * a)

    def broadcast_div_backward(self, b, dy):
        a, b = self.stretched(self.x, b)
        return self.gradients(self.load(dy) / b, self.load(dy) * self.slope(a, b))

    def slope(self, a, b):
        return -(a / b) / b

    def share(self, own, other):
        return np.where(own == other, 0.5, own > other).astype(own.dtype)

    def broadcast_maximum_backward(self, b, dy):
        a, b = self.stretched(self.x, b)
        return self.gradients(self.load(dy) * self.share(a, b), self.load(dy) * self.share(b, a))

    def broadcast_minimum_backward(self, b, dy):
        a, b = self.stretched(self.x, b)
        return self.gradients(self.load(dy) * self.share(b, a), self.load(dy) * self.share(a, b))

    def broadcast_where_backward(self, a, b, dy):
        condition, dy = self.stretched(self.x, a, b)[0], self.load(dy)
        return self.gradients(np.where(condition, dy, 0), np.where(condition, 0, dy))


@correct(*NAMES, *GRADIENTS, dtypes=EVERY_TYPE, strided=True)
class PlainOperands(Operands):
    pass


@correct("broadcast_mul_backward", "broadcast_div_backward", dtypes=FLOATS)
class StoresEachTermAndSumsByAxis(Operands):
    def slope(self, a, b):
        return -a / (b * b)

    def summed(self, operand, terms):
        terms = self.load(terms.astype(self.dtype))
        while terms.ndim > operand.ndim:
            terms = terms.sum(0)
        for axis in (axis for axis, size in enumerate(operand.shape) if size == 1):
            terms = terms.sum(axis, keepdims=True)
        return self.store(terms)


@correct(
    "broadcast_maximum",
    "broadcast_maximum_backward",
    profiles=(Profile(nan="any", operand_ties="any"),),
)
class ComparesOnce(Operands):
    """As `a > b ? a : b` does."""

    def larger(self, a, b):
        return np.where(a > b, a, b)

    def broadcast_maximum_backward(self, b, dy):
        wins = np.greater(*self.stretched(self.x, b))
        return self.gradients(dy * wins, dy * ~wins)


@fault("broadcast_add")
class LastTwoAxesStretchAsOne(Operands):
    def steps(self, operand, shape):
        steps = super().steps(operand, shape)
        both = operand.shape[-2:] == (1, 1) and operand.size > 1 and min(shape[-2:]) > 1
        return [*steps[:-2], 1, 0] if both else steps


@fault("broadcast_mul")
class RanksAlignAtTheFront(Operands):
    def read(self, operand, shape):
        if operand.shape == shape[: operand.ndim]:
            operand = operand.reshape(operand.shape + (1,) * (len(shape) - operand.ndim))
        return super().read(operand, shape)


@fault("broadcast_add")
class SmallerOperandRepeatsFlat(Operands):
    def places(self, operand, shape):
        return np.arange(math.prod(shape)).reshape(shape) % max(operand.size, 1)


@fault("broadcast_sub")
class SwapsToStretchTheSecond(Operands):
    def stretched(self, a, b):
        return super().stretched(*((b, a) if a.size == 1 < b.size else (a, b)))


@fault("broadcast_add")
class EqualCountsMeanEqualShapes(Operands):
    def broadcast_add(self, b):
        if self.x.size == b.size:
            return self.x + b.reshape(self.x.shape)
        return super().broadcast_add(b)


@fault("broadcast_mul")
class FifthAxisHasNoStep(Operands):
    def steps(self, operand, shape):
        steps = super().steps(operand, shape)
        return steps if operand.shape == shape else [0] * len(steps[:-4]) + steps[-4:]


@fault("broadcast_add")
class SizeZeroStretchesToOne(Operands):
    def broadcast_add(self, b):
        y = super().broadcast_add(b)
        return y if y.size else np.zeros([max(size, 1) for size in y.shape], y.dtype)


@fault("broadcast_mul")
class ScalarPathDropsItsTail(Operands):
    def broadcast_mul(self, b):
        y = super().broadcast_mul(b)
        if b.size == 1 and y.size > 64:
            y.reshape(-1)[y.size // 16 * 16 :] = self.x.reshape(-1)[y.size // 16 * 16 :]
        return y


@fault("broadcast_add")
class BiasWrapsAt1024Channels(Operands):
    def places(self, operand, shape):
        places = super().places(operand, shape)
        return places % 1024 if operand.shape == shape[-1:] != shape else places


@fault("broadcast_sub", strided=True)
class SecondOperandIsReadInMemoryOrder(Operands):
    def broadcast_sub(self, b):
        return super().broadcast_sub(b.ravel("K").reshape(b.shape))


@fault("broadcast_add", dtypes=("int32", "int64"))
class IntegersAddAsFloats(Operands):
    def load(self, array):
        return array.astype(np.float64)


@fault("broadcast_div")
class ZeroDivisorGivesZero(Operands):
    def quotient(self, a, b):
        return np.where(b == 0, 0, a / b)


@fault("broadcast_div")
class DivisorGetsAnEpsilon(Operands):
    def quotient(self, a, b):
        return a / np.where(b == 0, b, b + np.float32(1e-12))


@fault("broadcast_maximum")
class NaNWinsOnlyInTheFirstOperand(Operands):
    def larger(self, a, b):
        return np.where(b > a, b, a)


@fault("broadcast_maximum", dtypes=("int8", "int32"))
class MaximumByTheSignOfTheDifference(Operands):
    def larger(self, a, b):
        return np.where(np.subtract(a, b) > 0, a, b)


@fault("broadcast_where")
class ConditionIsNotStretched(Operands):
    def read(self, operand, shape):
        return np.resize(operand, shape) if operand is self.x else super().read(operand, shape)


@fault("broadcast_where")
class ConditionOfRankOnePicksRows(Operands):
    def read(self, operand, shape):
        if operand is self.x and operand.shape == shape[:1]:
            operand = operand.reshape(shape[:1] + (1,) * (len(shape) - 1))
        return super().read(operand, shape)


@fault("broadcast_where")
class WhereBlendsBothSides(Operands):
    def chosen(self, condition, a, b):
        return condition * a + ~condition * b


@fault("broadcast_add_backward")
class GradientIsNotSummedBack(Operands):
    def summed(self, operand, terms):
        return self.store(terms)


@fault("broadcast_mul_backward")
class GradientKeepsTheLastTerm(Operands):
    def accumulate(self, total, places, terms):
        total[places] = terms


@fault("broadcast_add_backward")
class GradientKeepsLeadingAxes(Operands):
    def summed(self, operand, terms):
        return super().summed(operand, terms)[(None,) * (terms.ndim - operand.ndim) + (...,)]


@fault("broadcast_add_backward", dtypes=HALVES)
class BiasGradientSumsInHalf(Operands):
    def load(self, array):
        return array


@fault("broadcast_sub_backward")
class SummedGradientLosesItsSign(Operands):
    def broadcast_sub_backward(self, b, dy):
        da, db = super().broadcast_sub_backward(b, dy)
        return da, db if b.shape == dy.shape else np.asarray(-db)


@fault("broadcast_div_backward")
class QuotientSlopeLacksASquare(Operands):
    def slope(self, a, b):
        return -a / b


@fault("broadcast_minimum_backward")
class EqualOperandsBothLose(Operands):
    def share(self, own, other):
        return own > other


@fault("broadcast_add_backward")
class GradientSumsOneBlock(Operands):
    def accumulate(self, total, places, terms):
        most = 4096 * len(total)
        super().accumulate(total, places[:most], terms[:most])
