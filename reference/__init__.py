"""The definition of every op: a class for its parameters, and a function for its right answer.

Behind each function is a version that returns an `Expected`: all the answers that a correct kernel
may give. The suite judges backends by those versions.
"""

from . import moves
from .adaptive import (
    adaptive_avg_pool,
    adaptive_avg_pool_backward,
    adaptive_max_pool,
    adaptive_max_pool_backward,
    adaptive_max_pool_indices,
)
from .array_params import (
    Elementwise,
    GatherElements,
    Pad,
    Permute,
    QuantizedElementwise,
    Reduce,
    Tile,
)
from .broadcasts import COMBINATIONS as _BINARY
from .channels import channel_pool, channel_unpool
from .errors import InvalidParameter
from .maxima import max_pool, max_pool_backward, max_pool_indices
from .moves import (
    concat,
    concat_backward,
    gather_elements,
    gather_elements_backward,
    pad_axes,
    pad_axes_backward,
)
from .norms import l2_pool, l2_pool_backward, lp_pool, lp_pool_backward
from .pool_params import Adaptive, ChannelPool, Pool, QuantizedPool, SumPool, Unpool
from .profiles import Profile
from .quantized import quantized_avg_pool, quantized_max_pool
from .quantized_broadcasts import quantized_add, quantized_mul
from .reductions import (
    argmax_axis,
    max_axes,
    max_axes_backward,
    mean_axes,
    mean_axes_backward,
    min_axes,
    min_axes_backward,
    sum_axes,
    sum_axes_backward,
)
from .regions import roi_align, roi_align_backward, roi_max_pool, roi_max_pool_backward
from .roi_params import Roi
from .shape_params import Broadcast, Concat, Gather, Mask, Reindex, Reshape, Scatter, Slice, Trim
from .sums import avg_pool, avg_pool_backward, sum_pool, sum_pool_backward
from .unpooling import max_unpool, max_unpool_backward

slice_left, slice_left_backward = moves.slice_left.functions()
slice_right, slice_right_backward = moves.slice_right.functions()
ltrim, ltrim_backward = moves.ltrim.functions()
rtrim, rtrim_backward = moves.rtrim.functions()
strided_slice, strided_slice_backward = moves.strided_slice.functions()
index, index_backward = moves.index.functions()
pack_indices, pack_indices_backward = moves.pack_indices.functions()
unpack_indices, unpack_indices_backward = moves.unpack_indices.functions()
reverse_index, reverse_index_backward = moves.reverse_index.functions()
pack_mask, pack_mask_backward = moves.pack_mask.functions()
unpack_mask, unpack_mask_backward = moves.unpack_mask.functions()
reshape, reshape_backward = moves.reshape.functions()
broadcast_to, broadcast_to_backward = moves.broadcast_to.functions()
permute_axes, permute_axes_backward = moves.permute_axes.functions()
tile_axes, tile_axes_backward = moves.tile_axes.functions()
broadcast_add, broadcast_add_backward = _BINARY["broadcast_add"].functions()
broadcast_sub, broadcast_sub_backward = _BINARY["broadcast_sub"].functions()
broadcast_mul, broadcast_mul_backward = _BINARY["broadcast_mul"].functions()
broadcast_div, broadcast_div_backward = _BINARY["broadcast_div"].functions()
broadcast_maximum, broadcast_maximum_backward = _BINARY["broadcast_maximum"].functions()
broadcast_minimum, broadcast_minimum_backward = _BINARY["broadcast_minimum"].functions()
broadcast_where, broadcast_where_backward = _BINARY["broadcast_where"].functions()
broadcast_pow, broadcast_pow_backward = _BINARY["broadcast_pow"].functions()
broadcast_prelu, broadcast_prelu_backward = _BINARY["broadcast_prelu"].functions()
broadcast_floor_div, _ = _BINARY["broadcast_floor_div"].functions()
broadcast_remainder, _ = _BINARY["broadcast_remainder"].functions()
broadcast_fmod, _ = _BINARY["broadcast_fmod"].functions()
broadcast_equal, _ = _BINARY["broadcast_equal"].functions()
broadcast_not_equal, _ = _BINARY["broadcast_not_equal"].functions()
broadcast_less, _ = _BINARY["broadcast_less"].functions()
broadcast_less_equal, _ = _BINARY["broadcast_less_equal"].functions()
broadcast_greater, _ = _BINARY["broadcast_greater"].functions()
broadcast_greater_equal, _ = _BINARY["broadcast_greater_equal"].functions()
broadcast_and, _ = _BINARY["broadcast_and"].functions()
broadcast_or, _ = _BINARY["broadcast_or"].functions()
broadcast_xor, _ = _BINARY["broadcast_xor"].functions()

__all__ = [
    "Adaptive",
    "Broadcast",
    "ChannelPool",
    "Concat",
    "Elementwise",
    "Gather",
    "GatherElements",
    "InvalidParameter",
    "Mask",
    "Pad",
    "Permute",
    "Pool",
    "Profile",
    "QuantizedElementwise",
    "QuantizedPool",
    "Reduce",
    "Reindex",
    "Reshape",
    "Roi",
    "Scatter",
    "Slice",
    "SumPool",
    "Tile",
    "Trim",
    "Unpool",
    "adaptive_avg_pool",
    "adaptive_avg_pool_backward",
    "adaptive_max_pool",
    "adaptive_max_pool_backward",
    "adaptive_max_pool_indices",
    "argmax_axis",
    "avg_pool",
    "avg_pool_backward",
    "broadcast_add",
    "broadcast_add_backward",
    "broadcast_and",
    "broadcast_div",
    "broadcast_div_backward",
    "broadcast_equal",
    "broadcast_floor_div",
    "broadcast_fmod",
    "broadcast_greater",
    "broadcast_greater_equal",
    "broadcast_less",
    "broadcast_less_equal",
    "broadcast_maximum",
    "broadcast_maximum_backward",
    "broadcast_minimum",
    "broadcast_minimum_backward",
    "broadcast_mul",
    "broadcast_mul_backward",
    "broadcast_not_equal",
    "broadcast_or",
    "broadcast_pow",
    "broadcast_pow_backward",
    "broadcast_prelu",
    "broadcast_prelu_backward",
    "broadcast_remainder",
    "broadcast_sub",
    "broadcast_sub_backward",
    "broadcast_to",
    "broadcast_to_backward",
    "broadcast_where",
    "broadcast_where_backward",
    "broadcast_xor",
    "channel_pool",
    "channel_unpool",
    "concat",
    "concat_backward",
    "gather_elements",
    "gather_elements_backward",
    "index",
    "index_backward",
    "l2_pool",
    "l2_pool_backward",
    "lp_pool",
    "lp_pool_backward",
    "ltrim",
    "ltrim_backward",
    "max_axes",
    "max_axes_backward",
    "max_pool",
    "max_pool_backward",
    "max_pool_indices",
    "max_unpool",
    "max_unpool_backward",
    "mean_axes",
    "mean_axes_backward",
    "min_axes",
    "min_axes_backward",
    "pack_indices",
    "pack_indices_backward",
    "pack_mask",
    "pack_mask_backward",
    "pad_axes",
    "pad_axes_backward",
    "permute_axes",
    "permute_axes_backward",
    "quantized_add",
    "quantized_avg_pool",
    "quantized_max_pool",
    "quantized_mul",
    "reshape",
    "reshape_backward",
    "reverse_index",
    "reverse_index_backward",
    "roi_align",
    "roi_align_backward",
    "roi_max_pool",
    "roi_max_pool_backward",
    "rtrim",
    "rtrim_backward",
    "slice_left",
    "slice_left_backward",
    "slice_right",
    "slice_right_backward",
    "strided_slice",
    "strided_slice_backward",
    "sum_axes",
    "sum_axes_backward",
    "sum_pool",
    "sum_pool_backward",
    "tile_axes",
    "tile_axes_backward",
    "unpack_indices",
    "unpack_indices_backward",
    "unpack_mask",
    "unpack_mask_backward",
]
