"""A column-major Fortran layer: poolcert certify examples/fortran/adapter.py"""

from ctypes import c_int

import numpy as np

from poolcert.backends import Backend, Library

LAYER = Library("*.f90")


def reversed_ints(values):
    """numpy's (B, C, H, W) is Fortran's (W, H, C, B): the same memory, with the sizes reversed."""
    return (c_int * len(values))(*reversed(values))


def call(routine, source, target, p):
    arrays = [part for a in (source, target) for part in (a.ctypes, reversed_ints(a.shape))]
    routine(*arrays, reversed_ints(p.kernel), reversed_ints(p.stride))
    return target


class FortranExample(Backend):
    profiles = ("athena",)

    @classmethod
    def supports(cls, op, p, shapes, dtype):
        return p.dilation == (1, 1) and not np.any(p.pads) and not p.ceil_mode

    def avg_pool(self, x, p):
        return call(LAYER.layer_forward, x, self.empty(p.output_shape(x.shape), x.dtype), p)

    def avg_pool_backward(self, x, dy, p):
        return call(LAYER.layer_backward, dy, self.empty(x.shape, x.dtype), p)
