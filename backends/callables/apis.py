"""The table of all the APIs that `--like` can name."""

from . import array_apis, pool_apis
from .aten_apis import aten_apis

_ARRAY_LIBRARIES = ("numpy", "jax.numpy", "torch")
_ARRAY_FUNCTIONS = (array_apis.broadcasts, array_apis.reductions, array_apis.moves)

# APIs that share a name, such as those of `keras.ops.max_pool`, differ in their rank.
_PLAIN = (
    *(api for layout in ("BCW", "BCHW", "BCDHW") for api in pool_apis.torch_pools(layout)),
    *(api for layout in ("BWC", "BHWC", "BDHWC") for api in pool_apis.channels_last_pools(layout)),
    *pool_apis.torchvision_pools(),
    *(api for library in _ARRAY_LIBRARIES for group in _ARRAY_FUNCTIONS for api in group(library)),
)
APIS = (*_PLAIN, *aten_apis(_PLAIN))
