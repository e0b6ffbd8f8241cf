"""Right kernels for the reductions and the broadcasts, with small steps for a fault to replace."""

import math

import numpy as np


def quiet(method):
    """Let a method overflow, or compute NaN, without a warning."""

    def quietly(*arguments, **options):
        with np.errstate(all="ignore"):
            return method(*arguments, **options)

    return quietly


def is_float(x):
    return x.dtype.kind not in "biu"


def widened(x):
    return x.astype(np.float64) if is_float(x) else x


class Kernel:
    def __init__(self, backend, x, p):
        self.backend, self.x, self.p = backend, x, p

    @quiet
    def stored(self, values, dtype=None):
        y = self.backend.empty(np.shape(values), self.x.dtype if dtype is None else np.dtype(dtype))
        y[...] = values
        return y


class Rows(Kernel):
    """A reduction, on a matrix that has a row of cells for each output."""

    def __init__(self, backend, x, p):
        super().__init__(backend, x, p)
        self.axes, self.cells = p.axes_in(x.shape), p.cells_in(x.shape)
        self.shape = p.output_shape(x.shape)
        self.order = [axis for axis in range(x.ndim) if axis not in self.axes] + list(self.axes)

    def rows(self):
        return widened(self.x).transpose(self.order).reshape(math.prod(self.shape), self.cells)

    def total(self, rows):
        return rows.sum(1)

    def mean(self, rows):
        return self.total(rows) / self.cells

    def extreme(self, rows, pick):
        return pick.reduce(rows, 1)

    def winner(self, rows):
        return rows.argmax(1)

    @quiet
    def reduced(self, step, *options, dtype=None):
        return self.stored(step(self.rows(), *options).reshape(self.shape), dtype)

    def sum_axes(self):
        return self.reduced(self.total)

    def mean_axes(self):
        self.p.require_cells(self.x.shape)
        return self.reduced(self.mean)

    def max_axes(self):
        return self.reduced(self.extreme, np.maximum)

    def min_axes(self):
        return self.reduced(self.extreme, np.minimum)

    def argmax_axis(self):
        return self.reduced(self.winner, dtype=np.int64)

    @quiet
    def spread(self, dy, winners=None, divisor=1):
        """Give each dy to its whole row, or to the row's winner alone."""
        rows = np.repeat(widened(dy).reshape(dy.size, 1) / divisor, self.cells, 1)
        if winners is not None:
            rows[np.arange(self.cells) != winners[:, None]] = 0
        moved = rows.reshape([self.x.shape[axis] for axis in self.order])
        return self.stored(moved.transpose(np.argsort(self.order)))

    def sum_axes_backward(self, dy):
        return self.spread(dy)

    def mean_axes_backward(self, dy):
        return self.spread(dy, divisor=self.cells)

    def max_axes_backward(self, dy):
        return self.spread(dy, self.winner(self.rows()))

    def min_axes_backward(self, dy):
        return self.spread(dy, self.winner(-self.rows()))


def _op(step, dtype=None):
    return lambda self, b: self.stored(self.applied(getattr(self, step), b), dtype)


class Pairs(Kernel):
    """A broadcast. Each step gets both operands at the output's shape, and floats as float64."""

    power, floor_div, remainder, fmod = np.power, np.floor_divide, np.remainder, np.fmod
    equal, less, less_equal = np.equal, np.less, np.less_equal
    not_equal, greater, greater_equal = np.not_equal, np.greater, np.greater_equal
    both, either, differing = np.bitwise_and, np.bitwise_or, np.bitwise_xor

    broadcast_pow, broadcast_prelu = _op("power"), _op("prelu")
    broadcast_floor_div = _op("floor_div")
    broadcast_remainder, broadcast_fmod = _op("remainder"), _op("fmod")
    broadcast_equal, broadcast_not_equal = _op("equal", bool), _op("not_equal", bool)
    broadcast_less, broadcast_less_equal = _op("less", bool), _op("less_equal", bool)
    broadcast_greater = _op("greater", bool)
    broadcast_greater_equal = _op("greater_equal", bool)
    broadcast_and, broadcast_or, broadcast_xor = _op("both"), _op("either"), _op("differing")

    def stretched(self, a, b):
        # Copies, because numpy takes a square root for a stretched exponent of 0.5, unlike C.
        return [np.array(operand, ndmin=1) for operand in np.broadcast_arrays(a, b)]

    @quiet
    def applied(self, step, b):
        self.b = b
        y = step(*self.stretched(widened(self.x), widened(b)))
        return y.reshape(np.broadcast_shapes(self.x.shape, b.shape))

    def prelu(self, a, b):
        return np.where(a > 0, a, a * b)

    def power_slopes(self, a, b):
        return np.where(b == 0, 0, b * a ** (b - 1)), a**b * np.log(a)

    def prelu_slopes(self, a, b):
        return np.where(a > 0, 1, b), np.where(a > 0, 0, a)

    def summed_to(self, shape, terms):
        sizes = (1,) * (terms.ndim - len(shape)) + shape
        return terms.sum(tuple(i for i, size in enumerate(sizes) if size == 1)).reshape(shape)

    @quiet
    def gradients(self, step, b, dy):
        self.b = b
        slopes = step(*self.stretched(widened(self.x), widened(b)))
        return tuple(
            self.stored(self.summed_to(operand.shape, slope * widened(dy)))
            for operand, slope in zip((self.x, b), slopes, strict=True)
        )

    def broadcast_pow_backward(self, b, dy):
        return self.gradients(self.power_slopes, b, dy)

    def broadcast_prelu_backward(self, b, dy):
        return self.gradients(self.prelu_slopes, b, dy)


def half_away(values):
    whole = np.trunc(values)
    return whole + np.sign(values) * (abs(values - whole) >= 0.5)


class Levels(Kernel):
    """A quantised broadcast. `added` and `multiplied` get int64 operands less their zero points,
    and give a result in the output's units, less its zero point.
    """

    def centred(self, a, b):
        a, b = np.broadcast_arrays(a.astype(np.int64), b.astype(np.int64))
        return a - self.p.a_zero_point, b - self.p.b_zero_point

    def added(self, a, b):
        return (a * self.p.a_scale + b * self.p.b_scale) / self.p.out_scale

    def multiplier(self):
        return self.p.a_scale * self.p.b_scale / self.p.out_scale

    def multiplied(self, a, b):
        return a * b * self.multiplier()

    def shifted(self, y):
        return y + self.p.out_zero_point

    def limits(self):
        return self.p.limits(self.x)

    def finished(self, step, b):
        y = half_away(self.shifted(step(*self.centred(self.x, b))))
        return self.stored(np.clip(y, *self.limits()))

    def quantized_add(self, b):
        return self.finished(self.added, b)

    def quantized_mul(self, b):
        return self.finished(self.multiplied, b)
