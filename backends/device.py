"""Decides where code for a GPU runs: on a real GPU, on the emulated one, or on the CPU as it is.

The state here belongs to the whole process, which calls `set_up` before it loads a backend.
"""

import shutil
import subprocess
from functools import cache
from typing import Literal, cast, get_args

from .errors import Unavailable

Device = Literal["cpu", "emulated", "cuda"]
DEVICES: tuple[Device, ...] = get_args(Device)

# The emulated GPU has the limits of an A100. It has only a few multiprocessors, so that a kernel
# which sizes its grid by their number runs its grid-stride loop more than once on a small case.
CAPABILITY = 8, 0
ARCHITECTURE = "sm_80"
MULTIPROCESSORS = 4
MOST_SHARED_BYTES = 163 << 10
MOST_BLOCKS = (2**31 - 1, 65535, 65535)
MOST_THREADS = 1024
WARP = 32

_requested: str | None = None  # the value of --device
_only_counts = False  # whether this process exists only to measure coverage
used: set[Device] = set()  # every device that `choose` has returned
# True if this process uses the emulation to measure code that other processes run on a real GPU.
replaces_a_gpu = False


def set_up(asked: str | None, only_counts: bool = False) -> None:
    """Record `asked`, the value of --device, and forget earlier choices.

    A process that `only_counts` measures coverage, and never uses a real GPU.
    """
    global _requested, _only_counts, replaces_a_gpu
    _requested = asked
    _only_counts = only_counts
    replaces_a_gpu = False
    used.clear()


def was_asked(device: Device) -> bool:
    """Return whether the user named this device with --device."""
    return _requested == device


def choose(can_use_gpu: bool) -> Device:
    """Return the device to run on, given whether the caller could use a real GPU here.

    --device decides. Without that flag, a real GPU is preferred to the emulation.
    """
    global replaces_a_gpu
    if _requested == "cuda" and not (can_use_gpu or _only_counts):
        raise Unavailable("--device cuda was given, and no GPU can be used here")
    device = cast(Device, _requested or ("cuda" if can_use_gpu else "emulated"))
    if device == "cuda" and _only_counts:
        device = "emulated"
        replaces_a_gpu = True
    used.add(device)
    return device


@cache
def has_gpu() -> bool:
    """Return whether this machine has an NVIDIA GPU.

    Another process is asked, because a process cannot fork once it has started the driver.
    """
    if not shutil.which("nvidia-smi"):
        return False
    listing = subprocess.run(["nvidia-smi", "-L"], capture_output=True, check=False)
    return listing.returncode == 0 and listing.stdout.startswith(b"GPU")
