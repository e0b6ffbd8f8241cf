"""Channel pooling: the sum or the maximum over a window of channels.

Each `expect_` function returns all the answers that are right for the op of the same name.
"""

import numpy as np

from .arrays import Array, Shape, require_shape
from .expected import Expected
from .maxima import expect_max, expect_max_backward
from .pool_params import ChannelPool
from .sums import expect_sum, expect_sum_backward
from .windows import Windows


def channel_pool(x: Array, p: ChannelPool) -> Array:
    """Return the sum or the largest of each window's channels, as `p.reducer` says."""
    return expect_channel_pool(x, p).answer()


def channel_unpool(x: Array, y: Array, dy: Array, p: ChannelPool) -> Array:
    """Return the gradient of `channel_pool`. `y` is the forward op's result for `x`."""
    return expect_channel_unpool(x, y, dy, p).answer()


def expect_channel_pool(x: Array, p: ChannelPool) -> Expected:
    windows = _windows(x.shape, p)
    if p.reducer == "max":
        return expect_max(x, windows, p.profile)
    return expect_sum(x, windows, np.ones(windows.outputs, np.int64), p.profile)


def expect_channel_unpool(x: Array, y: Array, dy: Array, p: ChannelPool) -> Expected:
    windows = _windows(x.shape, p)
    require_shape("y", y, windows.output_shape)
    if p.reducer == "max":
        return expect_max_backward(x, dy, windows, p.profile)
    return expect_sum_backward(x, dy, windows, np.ones(windows.outputs, np.int64), p.profile)


def _windows(shape: Shape, p: ChannelPool) -> Windows:
    return Windows(shape, [p.channel_axis], [p.geometry(shape).taps()])
