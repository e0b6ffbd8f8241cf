"""A C kernel: poolcert certify examples/c/adapter.py"""

from ctypes import c_int

import numpy as np
from numpy.ctypeslib import ndpointer

from poolcert.backends import Backend, Library

FLOATS, INTS = ndpointer(np.float32, flags="C"), ndpointer(np.int32, flags="C")
KERNEL = Library("avg_pool.c", flags="-O3 -Wall")
KERNEL.avg_pool.argtypes = [FLOATS, FLOATS, c_int, INTS, c_int]
KERNEL.avg_pool.restype = None


class CExample(Backend):
    @classmethod
    def supports(cls, op, p, shapes, dtype):
        return p.dilation == (1, 1) and np.min(p.pads) >= 0

    def avg_pool(self, x, p):
        y = self.empty(p.output_shape(x.shape), x.dtype)
        axes = np.column_stack([x.shape[2:], y.shape[2:], p.kernel, p.stride, p.pads])
        planes = x.shape[0] * x.shape[1]
        KERNEL.avg_pool(x, y, planes, axes.astype(np.int32), p.count_include_pad)
        return y
