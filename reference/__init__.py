"""What is right: the parameters of every op, and a function that defines it."""

from .errors import InvalidParameter
from .maxima import max_pool, max_pool_backward, max_pool_indices
from .norms import l2_pool, l2_pool_backward, lp_pool, lp_pool_backward
from .pool_params import Pool
from .profiles import Profile
from .sums import avg_pool, avg_pool_backward

__all__ = [
    "InvalidParameter",
    "Pool",
    "Profile",
    "avg_pool",
    "avg_pool_backward",
    "l2_pool",
    "l2_pool_backward",
    "lp_pool",
    "lp_pool_backward",
    "max_pool",
    "max_pool_backward",
    "max_pool_indices",
]
