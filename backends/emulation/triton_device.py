"""The emulated GPU as Triton sees it: a driver, and kernels that run in the interpreter.

Triton itself still binds a launch's arguments and picks its variant, as it does on a GPU. A
variant is a kernel with the types, constants and options of one launch. Where Triton would compile
that variant, it gets a `_Kernel`, which has the real compiler check it and then interprets it.
"""

import os
import traceback
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import torch
import triton
import triton.testing

from .. import device, hooks
from ..errors import Unavailable, describe_error
from . import patches, triton_interpreter, triton_tuning
from .patches import StandIn
from .tensor_places import GPU, is_reachable, tensors_in
from .torch_cuda import PROPERTIES
from .triton_compiler import TARGET, Variant
from .triton_interpreter import LaunchError

# This is Triton's default, but left unset it gives a warning each time.
os.environ.setdefault("TRITON_DEFAULT_FP_FUSION", "1")

# How many arguments of `run` lie between the grid and the kernel's own: a stream, hooks and the
# like.
_LAUNCHER_ARGUMENTS = 6


def _constant_timing(
    *arguments: Any, quantiles: Sequence[float] | None = None, **named: Any
) -> Any:
    """Stand in for Triton's benchmark function, and run nothing."""
    return [1.0] * len(quantiles) if quantiles else 1.0


_DRIVER = StandIn(
    get_current_target=lambda: TARGET,
    get_active_torch_device=lambda: GPU,
    get_current_device=lambda: 0,
    set_current_device=lambda index: None,
    get_current_stream=lambda index=None: 0,
    get_device_capability=lambda index=None: device.CAPABILITY,
    get_device_interface=lambda: torch.cuda,
    get_benchmarker=lambda: _constant_timing,
    utils=StandIn(
        get_device_properties=lambda index: {
            "max_shared_mem": device.MOST_SHARED_BYTES,
            "max_num_regs": PROPERTIES.regs_per_multiprocessor,
            "multiprocessor_count": device.MULTIPROCESSORS,
            "warpSize": device.WARP,
            "sm_clock_rate": 1_410_000,
            "mem_clock_rate": 1_215_000,
            "mem_bus_width": 5120,
        }
    ),
)


class _Kernel:
    """Stands in for a compiled kernel."""

    function = packed_metadata = None
    n_regs = 32
    n_spills = 0

    def __init__(self, source: Any, target: Any = None, options: Any = None, **rest: Any) -> None:
        self.src = source
        self.name = source.fn.fn.__name__
        self.metadata = StandIn(**options or {}, shared=1024, name=self.name)
        self._variant = Variant(source, options or {})

    def _init_handles(self) -> None:
        """Do nothing. Triton's tutorials call this method on a compiled kernel."""

    def launch_metadata(self, *arguments: Any) -> None:
        """Return None, since only profilers use this metadata."""

    def __getitem__(self, grid: Sequence[int]) -> Callable[..., None]:
        return partial(self._launch, grid)

    def run(self, *arguments: Any) -> None:
        """Launch the kernel as Triton's own launcher does, with the grid's three sizes first."""
        self._launch(arguments[:3], *arguments[3 + _LAUNCHER_ARGUMENTS :])

    def _launch(self, grid: Sequence[int], *arguments: Any, stream: Any = None) -> None:
        """Refuse what a GPU would refuse, and then run the kernel in the interpreter.

        If the interpreter fails on code that the compiler accepts, raise Unavailable, since that is
        no fault of the kernel's.
        """
        self._variant.check()
        named = self._arguments_by_name(arguments)
        warps = self.metadata.num_warps
        if warps * device.WARP > device.MOST_THREADS:
            raise triton.OutOfResources(warps * device.WARP, device.MOST_THREADS, "threads")
        for name, argument in named.items():
            if any(tensor.numel() and not is_reachable(tensor) for tensor in tensors_in(argument)):
                raise LaunchError(f"{name} is a tensor on the CPU, which {self.name} cannot reach")
        if arena := hooks.arena():
            arena.align()
        kernel = triton_interpreter.interpreted(self.src.fn.fn)
        # Arguments go by position, since a parameter may have a name that Triton's own functions
        # use.
        positional = [
            named.pop(name)
            for name in self.src.fn.signature.parameters
            if not self._is_keyword(name)
        ]
        try:
            kernel.run(
                *positional, grid=tuple(map(int, grid)), warmup=False, num_warps=warps, **named
            )
        except (Unavailable, LaunchError):
            raise
        except Exception as error:
            self._variant.check(is_urgent=True)
            if not self._variant.is_accepted or _is_the_kernels_assertion(error):
                raise
            cause = describe_error(error)
            problem = f"Triton's interpreter cannot run {self.name}, which its compiler accepts"
            raise Unavailable(f"{problem}: {cause}") from error

    def _is_keyword(self, name: str) -> bool:
        parameter = self.src.fn.signature.parameters[name]
        return bool(parameter.kind is parameter.KEYWORD_ONLY)

    def _arguments_by_name(self, arguments: Sequence[Any]) -> dict[str, Any]:
        """Return each of the kernel's parameters with its value, constants included.

        Code for an older Triton leaves out the constants when it launches a compiled kernel.
        """
        parameters = self.src.fn.params
        if len(arguments) == len(parameters):
            return dict(zip(self.src.fn.arg_names, arguments, strict=True))
        given = iter(arguments)
        return {
            parameter.name: self.src.constants[index,] if parameter.is_constexpr else next(given)
            for index, parameter in enumerate(parameters)
        }


def _is_the_kernels_assertion(error: Exception) -> bool:
    """Return whether an error is from a kernel's `assert`, `tl.device_assert` or `tl.assume`."""
    raiser = traceback.extract_tb(error.__traceback__)[-1]
    is_users = not raiser.filename.startswith(triton.__path__[0])
    is_asked_for = raiser.name in ("create_assert", "create_assume")
    return isinstance(error, AssertionError) and (is_users or is_asked_for)


_PATCHES: patches.Patches = [
    *triton_interpreter.PATCHES,
    *triton_tuning.PATCHES,
    (triton.testing, {"do_bench": _constant_timing}),
    (triton.compiler, {"compile": _Kernel}),
    (triton.runtime.driver, {"_active": _DRIVER}),
]


def emulated_triton() -> AbstractContextManager[None]:
    """Return a context in which Triton sees the emulated GPU."""
    return patches.applied(_PATCHES)
