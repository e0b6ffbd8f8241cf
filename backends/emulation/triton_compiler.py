"""Has Triton's real compiler check the kernels that the run launches, which needs no GPU.

The interpreter runs code that the compiler refuses, and no GPU would run that. A "variant" is a
kernel with the types, constants and options of one launch. The compiler's front end, which makes
nearly all refusals, takes about 0.05 s for a variant, and the rest takes seconds. So each variant
goes as far as a share of the run's time allows. `hooks.emulated` collects the sentences that tell
the user what was checked.
"""

import hashlib
import time
import warnings
from collections.abc import Callable
from enum import IntEnum
from functools import partial
from typing import Any

import triton
from triton._C.libtriton import ir
from triton.backends.compiler import GPUTarget
from triton.compiler import compile as compile_for_gpu
from triton.compiler import make_backend
from triton.compiler.errors import CompileTimeAssertionFailure

from .. import device, hooks
from ..evidence import ledger
from ..forking import in_a_copy_of_the_process
from ..native_runtime.cache import cache_folder, store

TARGET = GPUTarget("cuda", 10 * device.CAPABILITY[0] + device.CAPABILITY[1], device.WARP)

_COMPILER_NAME = f"Triton {triton.__version__}'s compiler"
_NO_BLOCK_POINTERS = "Block pointers have been removed"
_MOST_SECONDS = 30  # for one whole compilation


class CompilationError(Exception):
    """The compiler refuses a variant of a kernel, so no GPU would run it."""


class DoesNotFit(CompilationError):
    """The variant needs too much of the GPU, or fails a `tl.static_assert`.

    An autotuner passes over such a config.
    """


class _Stage(IntEnum):
    """How far through the compiler a variant has gone."""

    NONE = 0
    FRONT_END = 1
    WHOLE = 2


class _Budget:
    """The time that one stage may take: `at_start` seconds, plus a `share` of the time since."""

    def __init__(self, at_start: float, share: float) -> None:
        self._allowed_at_start = at_start
        self._share = share
        self._start = time.monotonic()
        self.spent = 0.0

    def has_time(self) -> bool:
        return self.spent < self._allowed_at_start + self._share * (time.monotonic() - self._start)


_budgets = {
    _Stage.FRONT_END: _Budget(at_start=3, share=0.15),
    _Stage.WHOLE: _Budget(at_start=1, share=0.1),
}
# The stages that each kernel has been through. Its first time at a stage ignores the budget.
_has_compiled: set[tuple[str, _Stage]] = set()


class Variant:
    """A kernel with the types, the constants and the options of one launch."""

    def __init__(self, source: Any, options: dict[str, Any]) -> None:
        self._source = source
        self._options = options
        self._name = source.fn.fn.__name__
        self._stage = _Stage.NONE
        self._refusal: CompilationError | None = None
        self.is_accepted = False
        # A worker that meets a refusal leaves a file in this folder, named for the stage. All
        # workers then take the kernel through that stage whatever it costs, or the failure would
        # seem a matter of chance.
        digest = hashlib.sha256(f"{triton.__version__} {source.fn.cache_key}".encode()).hexdigest()
        self._refusal_marks = cache_folder() / f"triton-{digest[:32]}"

    def check(self, is_urgent: bool = False) -> None:
        """Compile as far as the time allows, and raise CompilationError if the variant is refused.

        With `is_urgent`, the front end runs whatever the budget.
        """
        if self._stage < _Stage.FRONT_END and (is_urgent or self._is_due(_Stage.FRONT_END)):
            self._compile(_Stage.FRONT_END)
        if self._stage is _Stage.FRONT_END and self.is_accepted and self._is_due(_Stage.WHOLE):
            self._compile(_Stage.WHOLE)
        if self._refusal:
            raise type(self._refusal)(f"{_COMPILER_NAME} refuses {self._name}: {self._refusal}")

    def _is_due(self, stage: _Stage) -> bool:
        """Return whether to take this variant through a stage now."""
        if (self._refusal_marks / stage.name).exists():
            return True
        # The worker that counts branches has no use for the answer. A call with no arena is no
        # case, but a trial call in a short-lived process, so it gets only the front end.
        if hooks.triton_counter or (stage is _Stage.WHOLE and hooks.arena() is None):
            return False
        if (self._source.fn.cache_key, stage) not in _has_compiled or _budgets[stage].has_time():
            return True
        if stage is _Stage.FRONT_END:
            hooks.emulated.add(f"there was no time to compile every variant of {self._name}")
        return False

    def _compile(self, stage: _Stage) -> None:
        """Take the variant through a stage, and note the outcome and the time that it took."""
        started = time.monotonic()
        with ledger.compiling(), warnings.catch_warnings(action="ignore"):
            if stage is _Stage.FRONT_END:
                outcome = _outcome_of(self._run_front_end)
            else:
                # The compiler may crash or go on for minutes, and neither is the kernel's fault.
                compile_whole = partial(_outcome_of, self._run_whole_compiler)
                outcome = in_a_copy_of_the_process(compile_whole, _MOST_SECONDS) or False
        _budgets[stage].spent += time.monotonic() - started
        _has_compiled.add((self._source.fn.cache_key, stage))
        self._stage = stage
        if _NO_BLOCK_POINTERS in str(outcome):
            why = f"Triton {triton.__version__} has no block pointers, and a GPU needs an older one"
            hooks.emulated.add(f"no compiler checked {self._name}, as {why}")
        elif isinstance(outcome, CompilationError):
            self._refusal = outcome
            store(self._refusal_marks / stage.name, b"")
        elif outcome:
            self.is_accepted = True
            hooks.emulated.add(f"{_COMPILER_NAME} checked {self._name} for {device.ARCHITECTURE}")
        else:
            hooks.emulated.add(f"{_COMPILER_NAME} could not finish a variant of {self._name}")

    def _run_front_end(self) -> None:
        backend = make_backend(TARGET)
        options = backend.parse_options(self._options)
        context = ir.context()
        ir.load_dialects(context)
        backend.load_dialects(context)
        generators = backend.get_codegen_implementation(options)
        self._source.make_ir(TARGET, options, generators, backend.get_module_map(), context)

    def _run_whole_compiler(self) -> None:
        needed = compile_for_gpu(self._source, TARGET, self._options).metadata.shared
        if needed > device.MOST_SHARED_BYTES:
            raise triton.OutOfResources(needed, device.MOST_SHARED_BYTES, "shared memory")


def _outcome_of(compile_it: Callable[[], None]) -> CompilationError | bool:
    """Return the refusal, or else whether the compiler could do its work."""
    try:
        compile_it()
    except CompileTimeAssertionFailure as error:
        return DoesNotFit(_summary(error))
    except triton.CompilationError as error:
        return CompilationError(_summary(error))
    except (triton.OutOfResources, triton.runtime.errors.PTXASError) as error:
        return DoesNotFit(" ".join(str(error).split()))
    except RuntimeError as error:  # The compiler's checks of its intermediate code raise these.
        is_refusal = "PassManager" in str(error) or "parsing" in str(error)
        return CompilationError(str(error)) if is_refusal else False
    except OSError:
        return False
    return True


def _summary(error: Any) -> str:
    """Return the innermost message, and the source line of the outermost error."""
    cause = error
    while not getattr(cause, "error_message", True) and cause.__cause__:
        cause = cause.__cause__
    message = " ".join(str(getattr(cause, "error_message", None) or cause).split())
    lines = (error.src or "").splitlines()
    number = getattr(error.node, "lineno", 0)
    return f"{message}, in `{lines[number - 1].strip()}`" if 0 < number <= len(lines) else message
