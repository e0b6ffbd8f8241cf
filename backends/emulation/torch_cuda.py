"""Stands in for the functions and classes of torch.cuda while the GPU is emulated.

All work is done by the time its call returns, so streams, events and synchronising do nothing.
"""

from contextlib import nullcontext
from typing import Any

from .. import device
from . import legacy_types
from .patches import StandIn
from .tensor_places import GPU

# What `torch.cuda.get_device_properties` returns for the GPU that backends/device.py describes.
PROPERTIES = StandIn(
    name="NVIDIA A100, emulated",
    major=device.CAPABILITY[0],
    minor=device.CAPABILITY[1],
    multi_processor_count=device.MULTIPROCESSORS,
    max_threads_per_block=device.MOST_THREADS,
    max_threads_per_multi_processor=2 * device.MOST_THREADS,
    regs_per_multiprocessor=1 << 16,
    shared_memory_per_block=48 << 10,
    shared_memory_per_block_optin=device.MOST_SHARED_BYTES,
    shared_memory_per_multiprocessor=164 << 10,
    warp_size=device.WARP,
    total_memory=1 << 33,
    L2_cache_size=40 << 20,
    is_integrated=0,
    is_multi_gpu_board=0,
    gcnArchName="",
)


def _returning(value: Any = None) -> Any:
    """Return a function that takes any arguments and returns `value`."""
    return lambda *arguments, **named: value


class _DoNothingContext(nullcontext[None]):
    """The base of the stand-ins for torch's device guards, streams and events.

    They are classes, and not functions, since some code derives from torch's or tests for them.
    """

    def __init__(self, *arguments: Any, **named: Any) -> None:
        super().__init__()


class Event(_DoNothingContext):
    record = wait = synchronize = _returning()
    query = _returning(True)
    elapsed_time = _returning(1.0)


class Stream(_DoNothingContext):
    cuda_stream = stream_id = device_index = 0
    device = GPU
    synchronize = wait_stream = wait_event = _returning()
    query = _returning(True)
    record_event = _returning(Event())


def _all_returning(value: Any, *names: str) -> dict[str, Any]:
    """Return a function for each name, each of which returns `value`.

    The names do not share one function, since torch.compile tells them apart by identity.
    """
    return {name: _returning(value) for name in names}


# The attributes to replace in torch.cuda.
CUDA_MODULE: dict[str, Any] = {
    **legacy_types.TYPES,
    "Event": Event,
    "Stream": Stream,
    **{
        name: type(name, (_DoNothingContext,), {})
        for name in ("device", "device_of", "stream", "_DeviceGuard")
    },
    **_all_returning(True, "is_available", "is_bf16_supported"),
    **_all_returning(False, "is_current_stream_capturing"),
    **_all_returning(None, "init", "set_device", "set_stream", "synchronize", "empty_cache"),
    **_all_returning(None, "manual_seed", "manual_seed_all", "reset_peak_memory_stats"),
    **_all_returning(0, "current_device", "memory_allocated", "max_memory_allocated"),
    **_all_returning(1, "device_count"),
    **_all_returning(Stream(), "current_stream", "default_stream"),
    **_all_returning(PROPERTIES, "get_device_properties"),
    **_all_returning(PROPERTIES.name, "get_device_name"),
    **_all_returning(device.CAPABILITY, "get_device_capability"),
    **_all_returning((PROPERTIES.total_memory, PROPERTIES.total_memory), "mem_get_info"),
}
NVTX_MODULE = _all_returning(0, "range_push", "range_pop", "mark")
