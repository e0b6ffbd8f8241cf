"""An adapter with a bug that many runtimes have had: poolcert certify examples/ceil_mode_bug.py"""

import numpy as np

from poolcert.backends import Backend


class CeilModeBug(Backend):
    @classmethod
    def supports(cls, op, p, shapes, dtype):
        return p.dilation == (1, 1) and np.min(p.pads) >= 0 and p.count_include_pad

    def avg_pool(self, x, p):
        y = self.empty(p.output_shape(x.shape), x.dtype)
        (kh, kw), (sh, sw) = p.kernel, p.stride
        padded = np.pad(x, ((0, 0), (0, 0), *p.pads))
        for i, j in np.ndindex(y.shape[2:]):
            window = padded[:, :, i * sh : i * sh + kh, j * sw : j * sw + kw]
            # Wrong in ceil mode, where the last window may have fewer cells than the kernel.
            y[:, :, i, j] = window.sum((2, 3)) / (kh * kw)
        return y
