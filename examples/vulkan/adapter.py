"""A Vulkan shader: poolcert certify examples/vulkan/adapter.py"""

import math

import numpy as np

from poolcert.backends import Backend, Shader

AVG_POOL = Shader("avg_pool.comp")
GROUP_SIZE = 64


class VulkanExample(Backend):
    @classmethod
    def supports(cls, op, p, shapes, dtype):
        is_plain = p.dilation == (1, 1) and np.min(p.pads) >= 0
        return is_plain and p.count_include_pad and not p.ceil_mode

    def avg_pool(self, x, p):
        y = self.empty(p.output_shape(x.shape), x.dtype)
        uniforms = {
            "x_size": x.shape[2:],
            "y_size": y.shape[2:],
            "kernel": p.kernel,
            "stride": p.stride,
            "pad": [before for before, _ in p.pads],
            0: GROUP_SIZE,  # the specialisation constant with id 0
        }
        AVG_POOL.run({0: x, 1: y}, groups=math.ceil(y.size / GROUP_SIZE), uniforms=uniforms)
        return y
