"""Replaces Triton's autotuning on the emulated GPU, where timing a config would mean nothing.

Any config may win on some GPU, so the cases take turns at them. The side effects of real tuning are
kept: it resets some tensors, and it runs the kernel more than once.
"""

import zlib
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import torch
import triton
from triton.runtime.autotuner import Autotuner

from ..evidence import ledger
from . import triton_interpreter
from .patches import Patches
from .tensor_places import tensors_in
from .triton_compiler import DoesNotFit

_original_prune = Autotuner.prune_configs
_original_run = Autotuner.run


def _run(tuner: Any, /, *arguments: Any, **named: Any) -> Any:
    """Stand in for `Autotuner.run`: launch one config, with the side effects of tuning."""
    if len(tuner.configs) == 1:
        return _original_run(tuner, *arguments, **named)
    # A tuner resets tensors only on the call that tunes, so half of the cases stand for that call.
    if _hash_of_sizes([*arguments, *named.values()]) >> 16 & 1:
        by_name = dict(zip(tuner.arg_names, arguments, strict=False)) | named
        for tensor in tensors_in([by_name.get(name) for name in tuner.reset_to_zero]):
            tensor.zero_()
    result = _run_a_config_that_fits(tuner, arguments, named)
    # A tuner also runs the kernel many times. That shows only if the kernel builds on its old
    # output, so only then is it run again.
    never_reset = set(triton_interpreter.accumulated).difference(
        tuner.reset_to_zero, tuner.restore_value
    )
    if never_reset and not (tuner.user_defined_pre_hook or tuner.user_defined_post_hook):
        why = f"reset_to_zero or restore_value does not name {min(never_reset)}"
        ledger.note_remark(f"autotuning runs the kernel more than once, and {why}")
        _original_run(tuner, *arguments, **named)
    return result


def _run_a_config_that_fits(tuner: Any, arguments: Sequence[Any], named: dict[str, Any]) -> Any:
    """Run the config whose turn it is, or the next that fits the GPU.

    A real tuner also passes over a config that does not fit.
    """

    def run(passed_over: int) -> Any:
        tuner.poolcert_passed_over = passed_over
        tuner.cache.clear()
        triton_interpreter.accumulated.clear()
        return _original_run(tuner, *arguments, **named)

    last = len(tuner.configs) - 1
    for passed_over in range(last):
        with suppress(DoesNotFit, triton.OutOfResources):
            return run(passed_over)
    return run(last)


def _prune_to_one_config(tuner: Any, named: dict[str, Any]) -> list[Any]:
    """Stand in for `Autotuner.prune_configs`, and leave only the config whose turn it is.

    The call's sizes choose it, so that a failure repeats.
    """
    configs = _original_prune(tuner, named)
    turn = _hash_of_sizes([*tuner.nargs.values(), *named.values()])
    return [configs[(turn + getattr(tuner, "poolcert_passed_over", 0)) % len(configs)]]


def _hash_of_sizes(arguments: Sequence[Any]) -> int:
    """Return a number that depends only on a call's integers and its tensors' shapes."""
    sizes = [
        getattr(size, "shape", size) for size in arguments if isinstance(size, int | torch.Tensor)
    ]
    return zlib.crc32(repr(sizes).encode()) // 7


PATCHES: Patches = [(Autotuner, {"prune_configs": _prune_to_one_config, "run": _run})]
