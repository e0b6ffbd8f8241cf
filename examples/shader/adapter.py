"""A GLSL kernel: poolcert certify examples/shader/adapter.py"""

import math

import numpy as np

from poolcert.backends import Backend, Shader

MAX_POOL = Shader("max_pool.comp")


class ShaderExample(Backend):
    @classmethod
    def supports(cls, op, p, shapes, dtype):
        return p.dilation == (1, 1) and np.min(p.pads) >= 0

    def max_pool(self, x, p):
        y = self.empty(p.output_shape(x.shape), x.dtype)
        uniforms = {
            "x_size": x.shape[2:],
            "y_size": y.shape[2:],
            "kernel": p.kernel,
            "stride": p.stride,
            "pad": [before for before, _ in p.pads],
        }
        MAX_POOL.run({0: x, 1: y}, groups=math.ceil(y.size / 64), uniforms=uniforms)
        return y
