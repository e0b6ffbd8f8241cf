"""What is right: the parameters of every op, and a function that defines it."""

from . import moves
from .adaptive import (
    adaptive_avg_pool,
    adaptive_avg_pool_backward,
    adaptive_max_pool,
    adaptive_max_pool_backward,
)
from .channels import channel_pool, channel_unpool
from .errors import InvalidParameter
from .maxima import max_pool, max_pool_backward, max_pool_indices
from .moves import concat, concat_backward
from .norms import l2_pool, l2_pool_backward, lp_pool, lp_pool_backward
from .pool_params import Adaptive, ChannelPool, Pool, Unpool
from .profiles import Profile
from .shape_params import Broadcast, Concat, Gather, Mask, Reindex, Reshape, Scatter, Slice, Trim
from .sums import avg_pool, avg_pool_backward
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

__all__ = [
    "Adaptive",
    "Broadcast",
    "ChannelPool",
    "Concat",
    "Gather",
    "InvalidParameter",
    "Mask",
    "Pool",
    "Profile",
    "Reindex",
    "Reshape",
    "Scatter",
    "Slice",
    "Trim",
    "Unpool",
    "adaptive_avg_pool",
    "adaptive_avg_pool_backward",
    "adaptive_max_pool",
    "adaptive_max_pool_backward",
    "avg_pool",
    "avg_pool_backward",
    "broadcast_to",
    "broadcast_to_backward",
    "channel_pool",
    "channel_unpool",
    "concat",
    "concat_backward",
    "index",
    "index_backward",
    "l2_pool",
    "l2_pool_backward",
    "lp_pool",
    "lp_pool_backward",
    "ltrim",
    "ltrim_backward",
    "max_pool",
    "max_pool_backward",
    "max_pool_indices",
    "max_unpool",
    "max_unpool_backward",
    "pack_indices",
    "pack_indices_backward",
    "pack_mask",
    "pack_mask_backward",
    "reshape",
    "reshape_backward",
    "reverse_index",
    "reverse_index_backward",
    "rtrim",
    "rtrim_backward",
    "slice_left",
    "slice_left_backward",
    "slice_right",
    "slice_right_backward",
    "strided_slice",
    "strided_slice_backward",
    "unpack_indices",
    "unpack_indices_backward",
    "unpack_mask",
    "unpack_mask_backward",
]
