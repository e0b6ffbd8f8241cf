"""Each op as a call to JAX, for `jax_backend.py`, and the cases that JAX cannot state.

All its pooling is `lax.reduce_window`. In each function, `p` is the op's parameters.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
from jax import lax
from jax import numpy as jnp

from ...reference import (
    Broadcast,
    ChannelPool,
    Gather,
    GatherElements,
    Mask,
    Pad,
    Pool,
    Reshape,
    Scatter,
    Slice,
    Trim,
)
from ...reference.arrays import Shape, is_float, spatial_axes, with_sizes
from ...reference.broadcasts import COMBINATIONS
from ..spellings import BROADCASTS, REDUCTIONS, names_in
from .trims import TRIMS, as_slice

_SAME = {"same_upper": "SAME", "same_lower": "SAME_LOWER"}


def why_not(op: str, p: Any, shapes: Sequence[Shape]) -> str | None:
    """Return why JAX has no call for this case, or None if it has one."""
    if isinstance(p, Pool) and p.ceil_mode:
        return "reduce_window has no ceil mode"
    if op == "max_pool_backward" and max(p.dilation) > 1:
        return "the gradient of a dilated maximum is not implemented"
    if isinstance(p, Mask) and p.mask is None:
        return "there is no mask to index with"
    if isinstance(p, GatherElements) and len(set(map(p.resized, shapes))) > 1:
        return "take_along_axis broadcasts the other axes of the indices"
    return None


def _reduce(x: jax.Array, reducer: str, *window: Any, **options: Any) -> jax.Array:
    """Return the sum or the maximum of each window. The rest is passed to `reduce_window`."""
    if reducer == "sum":
        start = 0.0
        combine = lax.add
    else:
        start = -math.inf if is_float(x.dtype) else np.iinfo(x.dtype).min
        combine = lax.max
    y: jax.Array = lax.reduce_window(x, np.array(start, x.dtype), combine, *window, **options)
    return y


def _slide(x: jax.Array, reducer: str, p: Pool) -> jax.Array:
    """Reduce each spatial window. JAX wants a window size, stride and pad for every axis."""

    def on_all_axes(spatial: Sequence[Any], other: Any = 1) -> Sequence[Any]:
        return with_sizes([other] * x.ndim, spatial_axes(p.layout), spatial)

    padding = _SAME[p.auto_pad] if p.auto_pad else on_all_axes(p.pads, (0, 0))
    window = (on_all_axes(p.kernel), on_all_axes(p.stride), padding)
    return _reduce(x, reducer, *window, window_dilation=on_all_axes(p.dilation))


def avg_pool(x: jax.Array, p: Pool) -> jax.Array:
    """Divide the window sums by their counts, which JAX leaves to its callers."""
    if p.count_include_pad:
        return _slide(x, "sum", p) / math.prod(p.kernel)
    counts = _slide(jnp.ones(x.shape, jnp.promote_types(x.dtype, jnp.float32)), "sum", p)
    return (_slide(x, "sum", p) / counts).astype(x.dtype)


def max_pool(x: jax.Array, p: Pool) -> jax.Array:
    return _slide(x, "max", p)


def channel_pool(x: jax.Array, p: ChannelPool) -> jax.Array:
    def on_all_axes(channel: Any, other: Any = 1) -> Sequence[Any]:
        return with_sizes([other] * x.ndim, [p.channel_axis], [channel])

    padding = on_all_axes((p.pad, p.pad), (0, 0))
    return _reduce(x, p.reducer, on_all_axes(p.size), on_all_axes(p.stride), padding)


def trim(op: str, x: jax.Array, p: Trim) -> jax.Array:
    kept = as_slice(op, p, x.shape)
    return lax.slice_in_dim(x, kept.start, kept.stop, axis=p.axis)


def strided_slice(x: jax.Array, p: Slice) -> jax.Array:
    return x[_along(p.axis_in(x.shape), slice(p.start, p.stop, p.step))]


def index(x: jax.Array, p: Gather) -> jax.Array:
    return jnp.take(x, np.array(p.indices, np.int64), p.axis)


def unpack_indices(x: jax.Array, p: Scatter) -> jax.Array:
    places = _along(p.axis_in(x.shape), np.array(p.indices, np.int64))
    return jnp.zeros(p.output_shape(x.shape), x.dtype).at[places].add(x)


def pack_mask(x: jax.Array, p: Mask) -> jax.Array:
    return x[_along(p.axis_in(x.shape), np.array(p.mask, bool))]


def unpack_mask(x: jax.Array, p: Mask) -> jax.Array:
    places = _along(p.axis_in(x.shape), np.array(p.mask, bool))
    return jnp.zeros(p.unpacked_shape(x.shape), x.dtype).at[places].set(x)


def reshape(x: jax.Array, p: Reshape) -> jax.Array:
    return jnp.reshape(x, p.shape, order=p.order)


def broadcast_to(x: jax.Array, p: Broadcast) -> jax.Array:
    return jnp.broadcast_to(x, p.shape)


def pad_axes(x: jax.Array, p: Pad) -> jax.Array:
    if p.mode == "constant":
        return lax.pad(x, np.array(p.value, x.dtype), [(*pair, 0) for pair in p.pads])
    return jnp.pad(x, np.reshape(p.pads, (-1, 2)).astype(int), p.mode)


def _elementwise(name: str) -> Callable[..., jax.Array]:
    """Return an op that calls the `jax.numpy` function of this name, and ignores `p`."""
    return lambda *operands, p: getattr(jnp, name)(*operands)


def _reduction(name: str) -> Callable[..., jax.Array]:
    """Return an op that calls the `jax.numpy` reduction of this name."""
    return lambda x, p: getattr(jnp, name)(
        x, p.axes if p.axes[1:] else p.axes[0], keepdims=p.keepdims
    )


def _along(axis: int, key: Any) -> tuple[Any, ...]:
    """Return the subscript that applies `key` to one axis."""
    return (slice(None),) * axis + (key,)


# The ops whose gradient takes the op's arrays and dy, so that the backend can derive both methods.
OPS: dict[str, Callable[..., jax.Array]] = {
    "avg_pool": avg_pool,
    "max_pool": max_pool,
    **{op: partial(trim, op) for op in TRIMS},
    "strided_slice": strided_slice,
    "index": index,
    "pack_indices": index,
    "unpack_indices": unpack_indices,
    "pack_mask": pack_mask,
    "unpack_mask": unpack_mask,
    "reshape": reshape,
    "broadcast_to": broadcast_to,
    "sum_pool": lambda x, p: _slide(x, "sum", p) / p.divisor,
    "pad_axes": pad_axes,
    "permute_axes": lambda x, p: jnp.transpose(x, p.order),
    "tile_axes": lambda x, p: jnp.tile(x, p.repeats),
    "gather_elements": lambda x, indices, p: jnp.take_along_axis(x, indices, p.axis),
    **{op: _elementwise(name) for op, name in names_in("numpy", BROADCASTS).items()},
    **{op: _reduction(name) for op, name in names_in("numpy", REDUCTIONS).items()},
}
# The gradients of max and min split a tie, and the profile has the rule of JAX's pools.
WITHOUT_GRADIENT = {"max_axes", "min_axes", "argmax_axis"}
WITHOUT_GRADIENT |= {op for op, combination in COMBINATIONS.items() if not combination.terms}
