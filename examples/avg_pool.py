"""A correct adapter: poolcert certify examples/avg_pool.py"""

import numpy as np

from poolcert.backends import Backend


class Plain(Backend):
    @classmethod
    def supports(cls, op, p, shapes, dtype):
        return p.dilation == (1, 1) and np.min(p.pads) >= 0

    def avg_pool(self, x, p):
        y = self.empty(p.output_shape(x.shape), x.dtype)
        (kh, kw), (sh, sw), pads = p.kernel, p.stride, ((0, 0), (0, 0), *p.pads)
        padded = np.pad(x, pads)
        counted = np.pad(np.ones_like(x), pads, constant_values=p.count_include_pad)
        for i, j in np.ndindex(y.shape[2:]):
            # A slice stops at the end of the padding, so overhang is never counted.
            window = np.s_[:, :, i * sh : i * sh + kh, j * sw : j * sw + kw]
            y[:, :, i, j] = padded[window].sum((2, 3)) / counted[window].sum((2, 3)).clip(1)
        return y
