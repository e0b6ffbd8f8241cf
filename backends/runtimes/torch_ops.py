"""Each op as a call to PyTorch, for `torch_backend.py`, and the cases that PyTorch cannot state.

Tensors have the channels second. In each function, `p` is the op's parameters.
"""

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ...reference import (
    Adaptive,
    Broadcast,
    Gather,
    GatherElements,
    Mask,
    Pad,
    Pool,
    QuantizedElementwise,
    QuantizedPool,
    Reduce,
    Reshape,
    Scatter,
    Slice,
    SumPool,
    Trim,
    Unpool,
)
from ...reference.arrays import FLOATS, Shape, integer_range, spatial_size
from ...reference.broadcasts import COMBINATIONS
from ..errors import Unsupported
from ..spellings import BROADCASTS, is_per_channel, names_in
from .trims import TRIMS, as_slice

_PAD_MODES = {"constant": "constant", "edge": "replicate", "reflect": "reflect", "wrap": "circular"}
_SCALE = 0.02  # of a quantised tensor; it cancels out


def why_not(op: str, p: Any, shapes: Sequence[Shape], dtype: str) -> str | None:
    """Return why PyTorch has no call for this case, or None if it has one."""
    if isinstance(p, QuantizedPool) and not p.keeps_units:
        return "a quantised pool keeps its input's scale and zero point, and has no clamp"
    if isinstance(p, QuantizedElementwise):
        if p.clamp not in (None, (p.out_zero_point, integer_range(dtype)[1])):
            return "the only clamp is a ReLU"
        return None if shapes[0] == shapes[1] else "quantised operands have one shape"
    if op == "broadcast_prelu" and not is_per_channel(*shapes):
        return "prelu has one slope, or one for each channel"
    if isinstance(p, SumPool) and len(p.kernel) == 1:
        return "avg_pool1d has no divisor_override"
    if isinstance(p, Pool):
        plain_op = "avg_pool" if op == "sum_pool" else op.removeprefix("quantized_")
        return _why_no_window(plain_op, p, shapes[0])
    if isinstance(p, Pad) and p.mode != "constant":
        return _why_no_pad(p, shapes[0])
    if isinstance(p, Adaptive | Unpool) and dtype not in FLOATS:
        return "adaptive pooling and unpooling take floats"
    if isinstance(p, Slice) and p.step < 0:
        return "a slice's step is positive"
    if isinstance(p, Reshape) and p.order != "C":
        return "reshape is row-major"
    if isinstance(p, Mask) and p.mask is None:
        return "there is no mask to index with"
    return None


def _why_no_window(op: str, p: Pool, shape: Shape) -> str | None:
    if p.auto_pad:
        return "pooling has no SAME rule"
    if any(
        not 0 <= before == after <= k // 2
        for (before, after), k in zip(p.pads, p.kernel, strict=True)
    ):
        return "both sides get one pad, of at most half the kernel"
    if op in ("avg_pool", "lp_pool") and max(p.dilation) > 1:
        return "only max pooling is dilated"
    if op == "lp_pool" and any(map(any, p.pads)):
        return "Lp pooling has no padding"
    size = spatial_size(shape, p.layout)
    if op in ("avg_pool", "lp_pool") and len(size) == 3 and any(map(int.__lt__, size, p.kernel)):
        return "avg_pool3d checks that the input is as large as the kernel, padded or not"
    return None


def _why_no_pad(p: Pad, shape: Shape) -> str | None:
    """Return why PyTorch cannot pad in this mode, which is not "constant", if it cannot."""
    if p.mode not in _PAD_MODES:
        return "there is no symmetric padding"
    if not 2 <= len(shape) <= 5 or any(map(any, p.pads[: max(len(shape) - 3, 1)])):
        return "this mode pads only the last three axes at most, and never the first"
    return None


def _for_rank(name: str, x: Tensor) -> Callable[..., Tensor]:
    """Return torch's function for this many spatial axes, such as avg_pool2d for "avg_pool"."""
    function: Callable[..., Tensor] = getattr(functional, f"{name}{x.ndim - 2}d")
    return function


def _stride(x: Tensor, p: Pool) -> Shape:
    """Return the stride, or in half of the calls the empty default that stands for the kernel."""
    return () if p.stride == p.kernel and sum(x.shape) % 2 else p.stride


def _padding(p: Pool) -> list[int]:
    return [before for before, _ in p.pads]


def avg_pool(x: Tensor, p: Pool) -> Tensor:
    pool = _for_rank("avg_pool", x)
    return pool(x, p.kernel, _stride(x, p), _padding(p), p.ceil_mode, p.count_include_pad)


def max_pool(x: Tensor, p: Pool, return_indices: bool = False) -> Tensor:
    pool = partial(_for_rank("max_pool", x), ceil_mode=p.ceil_mode, return_indices=return_indices)
    return pool(x, p.kernel, _stride(x, p), _padding(p), p.dilation)


def sum_pool(x: Tensor, p: SumPool) -> Tensor:
    """Sum each window and divide by `p.divisor`, through avg_pool's divisor_override."""
    pool = _for_rank("avg_pool", x)
    return pool(x, p.kernel, p.stride, _padding(p), p.ceil_mode, p.count_include_pad, p.divisor)


def quantized(pool: Callable[..., Tensor], x: Tensor, p: QuantizedPool) -> Tensor:
    """Pool the integers in `x` as a quantised tensor, and return the result's integers."""
    with warnings.catch_warnings(action="ignore"):  # that these tensors are deprecated
        return pool(torch._make_per_tensor_quantized_tensor(x, _SCALE, p.zero_point), p).int_repr()


def max_pool_indices(x: Tensor, p: Pool) -> Tensor:
    return max_pool(x, p, return_indices=True)[1]


def lp_pool(x: Tensor, p: Pool) -> Tensor:
    # PyTorch documents its sum of powers without the abs, which only an even norm does not need.
    magnitudes = x.abs() if p.norm % 2 else x
    kernel = p.kernel[0] if x.ndim == 3 else p.kernel
    return _for_rank("lp_pool", x)(magnitudes, p.norm, kernel, p.stride, p.ceil_mode)


def max_unpool(x: Tensor, indices: Tensor, p: Unpool) -> Tensor:
    if (indices < 0).any():
        raise Unsupported("max_unpool takes no index of -1")
    # The window only serves to check output_size, so any that pools it to x's size will do.
    growth = [new - old for new, old in zip(p.size, x.shape[2:], strict=True)]
    kernel = [abs(extra) + 1 for extra in growth]
    padding = [max(-extra, 0) for extra in growth]
    return _for_rank("max_unpool", x)(x, indices, kernel, [1] * len(kernel), padding, p.size)


def adaptive_avg_pool(x: Tensor, p: Adaptive) -> Tensor:
    return _for_rank("adaptive_avg_pool", x)(x, p.size)


def adaptive_max_pool(x: Tensor, p: Adaptive) -> Tensor:
    return _for_rank("adaptive_max_pool", x)(x, p.size)


def trim(op: str, x: Tensor, p: Trim) -> Tensor:
    kept = as_slice(op, p, x.shape).positions(x.shape)
    return x.narrow(p.axis, kept.start, len(kept))


def strided_slice(x: Tensor, p: Slice) -> Tensor:
    with warnings.catch_warnings(action="ignore"):  # about an end near the limits of int64
        return _subscript(x, p.axis_in(x.shape), slice(p.start, p.stop, p.step))


def index(x: Tensor, p: Gather) -> Tensor:
    return _subscript(x, p.axis_in(x.shape), x.new_tensor(p.indices, dtype=torch.int64))


def pack_indices(x: Tensor, p: Gather) -> Tensor:
    return x.index_select(p.axis, _non_negative_indices(x, p))


def unpack_indices(x: Tensor, p: Scatter) -> Tensor:
    return x.new_zeros(p.output_shape(x.shape)).index_add(p.axis, _non_negative_indices(x, p), x)


def pack_mask(x: Tensor, p: Mask) -> Tensor:
    return _subscript(x, p.axis_in(x.shape), x.new_tensor(p.mask, dtype=torch.bool))


def unpack_mask(x: Tensor, p: Mask) -> Tensor:
    y = x.new_zeros(p.unpacked_shape(x.shape))
    y[(slice(None),) * p.axis_in(x.shape) + (x.new_tensor(p.mask, dtype=torch.bool),)] = x
    return y


def reshape(x: Tensor, p: Reshape) -> Tensor:
    return x.reshape(p.shape)


def broadcast_to(x: Tensor, p: Broadcast) -> Tensor:
    return x.broadcast_to(p.shape)


def pad_axes(x: Tensor, p: Pad) -> Tensor:
    """Pad as torch does, which lists the last axis first.

    In a mode other than "constant", it takes pads for the spatial axes only.
    """
    padded = p.pads if p.mode == "constant" else p.pads[max(x.ndim - 3, 1) :]
    pads = [pad for pair in padded[::-1] for pad in pair]
    return functional.pad(x, pads, _PAD_MODES[p.mode], p.value if p.mode == "constant" else None)


def gather_elements(x: Tensor, indices: Tensor, p: GatherElements) -> Tensor:
    if (indices < 0).any():
        raise Unsupported("gather takes no negative index")
    return x.gather(p.axis, indices)


def extreme(name: str, x: Tensor, p: Reduce) -> Tensor:
    """Return the "max" or the "min" over the axes.

    The gradient of `amax` splits a tie. So one that is wanted goes through `max`, which takes a
    single axis, and gives the gradient to the first of tied cells as torch's pools do.
    """
    if not x.requires_grad:
        y: Tensor = getattr(x, f"a{name}")(p.axes, p.keepdims)
        return y
    axes = p.axes_in(x.shape)
    rows = x.movedim(axes, tuple(range(len(axes)))).flatten(0, len(axes) - 1)
    extremes: Tensor = getattr(rows, name)(0).values
    return extremes.reshape(p.output_shape(x.shape))


def quantized_broadcast(name: str, a: Tensor, b: Tensor, p: QuantizedElementwise) -> Tensor:
    """Add or multiply integers as quantised tensors. A clamp is that of a fused ReLU."""
    function = getattr(torch.ops.quantized, f"{name}_relu" if p.clamp else name)
    with warnings.catch_warnings(action="ignore"):  # that these tensors are deprecated
        left = torch._make_per_tensor_quantized_tensor(a, p.a_scale, p.a_zero_point)
        right = torch._make_per_tensor_quantized_tensor(b, p.b_scale, p.b_zero_point)
        y: Tensor = function(left, right, p.out_scale, p.out_zero_point).int_repr()
    return y


def _elementwise(name: str) -> Callable[..., Tensor]:
    """Return an op that calls the torch function of this name, and ignores `p`."""
    return lambda *operands, p: getattr(torch, name)(*operands)


def _subscript(x: Tensor, axis: int, key: slice | Tensor) -> Tensor:
    return x[(slice(None),) * axis + (key,)]


def _non_negative_indices(x: Tensor, p: Gather | Scatter) -> Tensor:
    """Return the indices counted from the front, as index_select and index_add need them."""
    return x.new_tensor(p.positions(x.shape).tolist(), dtype=torch.int64)


_BROADCASTS = {op: _elementwise(name) for op, name in names_in("torch", BROADCASTS).items()}
_BROADCASTS["broadcast_prelu"] = lambda a, b, p: functional.prelu(a, b.reshape(-1))
# The ops whose gradient the backend derives with autograd.
OPS: dict[str, Callable[..., Tensor]] = {
    "avg_pool": avg_pool,
    "max_pool": max_pool,
    "lp_pool": lp_pool,
    "adaptive_avg_pool": adaptive_avg_pool,
    "adaptive_max_pool": adaptive_max_pool,
    **{op: partial(trim, op) for op in TRIMS},
    "concat": lambda *xs, p: torch.cat(xs, p.axis),
    "strided_slice": strided_slice,
    "index": index,
    "pack_indices": pack_indices,
    "unpack_indices": unpack_indices,
    "pack_mask": pack_mask,
    "unpack_mask": unpack_mask,
    "reshape": reshape,
    "broadcast_to": broadcast_to,
    "max_unpool": max_unpool,
    "sum_pool": sum_pool,
    "pad_axes": pad_axes,
    "permute_axes": lambda x, p: x.permute(p.order),
    "tile_axes": lambda x, p: x.repeat(p.repeats),
    "gather_elements": gather_elements,
    **{op: function for op, function in _BROADCASTS.items() if COMBINATIONS[op].terms},
    "sum_axes": lambda x, p: x.sum(p.axes, p.keepdims),
    "mean_axes": lambda x, p: x.mean(p.axes, p.keepdims),
    "max_axes": partial(extreme, "max"),
    "min_axes": partial(extreme, "min"),
}
WITHOUT_GRADIENT: dict[str, Callable[..., Tensor]] = {
    "max_pool_indices": max_pool_indices,
    "adaptive_max_pool_indices": lambda x, p: _for_rank("adaptive_max_pool", x)(x, p.size, True)[1],
    "argmax_axis": lambda x, p: x.argmax(p.axes[0], p.keepdims),
    "quantized_avg_pool": partial(quantized, avg_pool),
    "quantized_max_pool": partial(quantized, max_pool),
    "quantized_add": partial(quantized_broadcast, "add"),
    "quantized_mul": partial(quantized_broadcast, "mul"),
    **{op: function for op, function in _BROADCASTS.items() if not COMBINATIONS[op].terms},
}
