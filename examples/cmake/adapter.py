"""A kernel in a CMake project. In this folder, run:

cmake -B build -DCMAKE_EXPORT_COMPILE_COMMANDS=ON && cmake --build build
poolcert certify adapter.py
"""

import numpy as np

from poolcert.backends import Backend, Library

POOLS = Library("src/max_pool.c", compile_commands="build/compile_commands.json")


class CMakeExample(Backend):
    layouts = ("BWC",)

    @classmethod
    def supports(cls, op, p, shapes, dtype):
        return p.dilation == (1,) and np.min(p.pads) >= 0

    def max_pool(self, x, p):
        y = self.empty(p.output_shape(x.shape), x.dtype)
        batch, width, channels = x.shape
        axis = np.int32([width, y.shape[1], *p.kernel, *p.stride, p.pads[0][0]])
        POOLS.max_pool(x, y, batch, channels, axis)
        return y
