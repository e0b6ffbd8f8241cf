"""Runs one case on a backend, and says whether the answer is right.

A trial is one such run and its outcome. The arena (`guarded_memory.py`) holds the arrays, and shows
out-of-bounds accesses. The ledger records what the backend's kernels did during the call: a right
answer that did not come from the kernel is a fallback, and no pass. An excuse is a known deviation
or a baseline, which lets a failure through if it looks like the recorded one.
"""

import os
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np

from ...backends import Backend, Unavailable, Unsupported, hooks
from ...backends.errors import OverLimit, describe_error, place_of
from ...backends.evidence.kinds import Kind as KernelKind
from ...backends.evidence.ledger import Fallback, Ledger, build_errors, keeping
from ...backends.gl_runtime.errors import CompileError
from ...backends.pipe.reply import Fault
from ...reference.arrays import Array
from ...reference.errors import shortened
from ...reference.expected import Expected
from ...reports.record import Kind
from ..ops.call_forms import PYTHON_SCALAR, SMALL_OUT
from ..ops.case import Case
from ..ops.table import OPS
from . import allowances
from .comparison import compare, with_value_symptoms
from .edges import EndNotWritten, judged_part
from .failure import Failure
from .guarded_memory import Arena
from .shader_checks import MOST_TURNS

During = AbstractContextManager[Any] | None  # a context to enter around the backend's call

_lock = threading.Lock()  # guards `hooks.arenas` and `_warning_filter`
_warning_filter = ExitStack()

_LONGEST_LOG = 2_000  # in characters; a compiler's later errors mostly follow from its first


@dataclass
class Trial:
    """A case and its input arrays. `run` fills in the answer and the outcome."""

    case: Case
    arrays: list[Array]  # for a case with a miniature, these and the answers are the miniature's
    expected: tuple[Expected, ...] = ()  # empty if the answer is not to be judged
    got: list[Array] = field(default_factory=list)  # valid until the arena's next case
    failure: Failure | None = None
    refusal: str | None = None  # why the backend declined the case, or why it was not judged
    is_over_limit: bool = False  # whether the refusal is a limit's, and not the backend's
    fallback: Fallback | None = None  # something other than the kernel answered, and did not fail
    ledger: Ledger = field(default_factory=Ledger)

    @property
    def is_kernels_pass(self) -> bool:
        """Return whether the kernel itself ran and gave a right answer, on a non-empty case."""
        is_right = not self.failure and self.refusal is None
        return is_right and self.ledger.ran and not self.fallback and self.case.has_elements

    @classmethod
    def of(cls, case: Case) -> "Trial":
        return cls(case, case.cells(), ledger=Ledger(may_skip_blocks=bool(case.miniature)))

    def leave_unjudged(self, reason: str) -> None:
        """Record that the case met a limit which is not the kernel's."""
        self.failure = self.fallback = None
        self.refusal = reason
        self.is_over_limit = True

    def forget_the_call(self) -> None:
        self.failure = self.refusal = self.fallback = None
        self.ledger.hazard = self.ledger.was_written = None
        self.is_over_limit = False
        self.ledger.unfinished = ""
        self.got = []


def trials_of(cases: Sequence[Case], judged: bool) -> list[Trial]:
    """Return trials that are ready to run, with their expected answers if they are `judged`.

    Each step is done for all cases before the next, which the processor's caches make a tenth
    faster.
    """
    trials = list(map(Trial.of, cases))
    if judged:
        for trial in trials:
            trial.expected = trial.case.expected(trial.arrays)
    return trials


def judge(backend: Backend, case: Case, arena: Arena, during: During = None) -> Trial:
    """Run one case on a backend, and return its trial, compared with the reference."""
    (trial,) = trials_of([case], judged=True)
    return run(backend, trial, arena, during)


def run(backend: Backend, trial: Trial, arena: Arena, during: During = None) -> Trial:
    """Call the backend, inside `during`, and compare its answer with the expected one, if any."""
    case = trial.case
    ledger = trial.ledger
    kinds = kernel_kinds(type(backend), case) if trial.expected else []
    try:
        _call(backend, trial, arena, during)
    except OverLimit as limit:
        trial.leave_unjudged(str(limit))
        if isinstance(limit, EndNotWritten) and not (case.has_huge_array or ledger.hazard):
            # The grid may be too small for the output. Millions of elements can be run in full.
            trial.forget_the_call()
            ledger.may_skip_blocks = False
            return run(backend, trial, arena, during)

    if arena.was_misaligned:
        # The kernel asked for aligned arrays only during this call, so the call is made again.
        trial.forget_the_call()
        return run(backend, trial, arena, during)
    if ledger.fallback and ledger.fallback.is_foreign:
        # The code that answered is not under test, so it cannot fail the case.
        trial.failure = trial.refusal = None
        trial.fallback = ledger.fallback
    if unsafe := _unsafe_behaviour(trial, arena):
        trial.failure = unsafe
        trial.refusal = None
        trial.is_over_limit = False
    if trial.expected and not (trial.failure or trial.refusal or trial.fallback):
        excerpts = case.output_excerpts() if case.miniature else ()
        trial.failure = compare(trial.expected, trial.got, excerpts)
        if not trial.failure:
            trial.fallback = _fallback(ledger, [kind for kind in kinds if kind.is_required()])
        elif host := _host_with_the_same_answer(trial):
            trial.leave_unjudged(f"{host} itself gives the same wrong answer")
        elif ledger.fallback:
            ledger.remarks.append(f"a fallback gave this answer: {ledger.fallback.reason}")
    # A loop that is cut short leaves wrong values, but it does not make a shader write astray.
    if trial.failure and not unsafe and arena.shaders.met_loop_limit:
        trial.leave_unjudged(
            f"Mesa's software drivers end an invocation's loops after {MOST_TURNS:,} turns"
        )
    if trial.failure and ledger.remarks:
        text = "".join(f"; {remark() if callable(remark) else remark}" for remark in ledger.remarks)
        trial.failure = trial.failure._replace(message=trial.failure.message + text, remark=text)
    return trial


def _host_with_the_same_answer(trial: Trial) -> str:
    """Return the library that gives this very answer without the code under test, or ""."""
    if not trial.ledger.hosts_answer or trial.case.miniature:
        return ""
    library, answer = trial.ledger.hosts_answer
    alike = [Expected(array, array.dtype) for array in answer]
    return library if compare(alike, trial.got) is None else ""


def _call(backend: Backend, trial: Trial, arena: Arena, during: During) -> None:
    """Make the call, and record its answer or its error. Raise OverLimit if it meets a limit."""
    case = trial.case
    arrays, p = case.as_called(trial.arrays)
    inputs: list[Any] = arena.lay_out(case, arrays)
    out = arena.output_for(case, inputs)
    if case.form == PYTHON_SCALAR:
        inputs[-1] = inputs[-1].item()
    named = {} if out is None else {"out": out}
    try:
        with (
            during or nullcontext(),
            _allocating_from(arena),
            keeping(trial.ledger),
            backend._on_its_device(),
        ):
            result = OPS[case.op].call(getattr(backend, case.op), inputs, p, **named)
    except Unsupported as refusal:
        # For an invalid call, refusing is the right answer.
        trial.refusal = None if case.invalid else shortened(str(refusal)) or "no reason given"
    except (Unavailable, OverLimit):
        raise
    except Fault as fault:
        trial.failure = Failure(cast(Kind, fault.kind), shortened(fault))
    except (Exception, SystemExit) as error:
        trial.ledger.require_every_launch()
        _record_error(trial, error)
    else:
        trial.ledger.require_every_launch()
        _record_result(trial, result)
        if out is not None:
            _record_given_output(trial, result, out)


def _record_error(trial: Trial, error: BaseException) -> None:
    """Record what the backend raised as a fallback, a refusal or a failure.

    An invalid call must raise, and one with too small an output may, so for those nothing is
    recorded. An exit is never a refusal.
    """
    case = trial.case
    if trial.ledger.fallback and trial.ledger.fallback.is_for_good:
        trial.fallback = trial.ledger.fallback  # a limit that our many shapes have reached
    elif case.is_degenerate and isinstance(error, Exception):
        what = "an empty input" if 0 in case.shapes[0] + case.output_shape else "rank 0"
        trial.refusal = f"raised {type(error).__name__} on {what}, which is allowed"
    elif case.needs_limits and (
        isinstance(error, MemoryError) or allowances.says_out_of_memory(str(error))
    ):
        raise OverLimit(allowances.OUT_OF_MEMORY)
    elif case.needs_limits and allowances.refuses_the_size(error):
        place = f" ({place_of(error)})" if place_of(error) else ""
        trial.refusal = f"raised {type(error).__name__}{place} on a very large call"
    elif case.form == SMALL_OUT and isinstance(error, Exception):
        trial.expected = ()
    elif not (case.invalid and isinstance(error, Exception)):
        message = f"raised {shortened(describe_error(error))}"
        headline = f"raises {type(error).__name__}"
        trial.failure = Failure("error", message, place=place_of(error), headline=headline)
        if isinstance(error, CompileError):
            name = os.path.basename(error.path)
            trial.failure = trial.failure._replace(
                message=str(error)[:_LONGEST_LOG],
                headline=f"{name} does not compile",
                uncompiled=name,
            )


def _record_result(trial: Trial, result: Any) -> None:
    """Store the returned arrays, or a failure if they are no arrays or the call had to raise."""
    case = trial.case
    is_several = isinstance(result, tuple | list) and OPS[case.op].returns_several
    outputs = list(result) if is_several else [result]
    if breach := case.breach:
        text = f"answered a call with {breach.text(case.operands)}, where it must raise"
        trial.failure = Failure("accepted", shortened(text))
        return
    for output in outputs:
        if not isinstance(output, np.ndarray | np.generic):
            trial.failure = Failure("dtype", f"returned {type(output).__name__}, not a numpy array")
            return
    _take_as_answer(trial, [np.asarray(output) for output in outputs])


def _record_given_output(trial: Trial, result: Any, out: Array) -> None:
    """Take `out` as the answer, unless the call has also returned an array that is wrong."""
    if trial.case.form == SMALL_OUT:
        # Like torch, the backend may have put a larger array in its place.
        if not trial.got or trial.got[0].shape == out.shape:
            text = f"answered a call whose out has the shape {out.shape}, where it must raise"
            trial.failure = Failure("accepted", text, headline="accepts an out that is too small")
    elif result is None or not (trial.failure or compare(trial.expected, trial.got)):
        trial.failure = None
        _take_as_answer(trial, [out])
        if result is not None and trial.expected and compare(trial.expected, trial.got):
            trial.ledger.remarks.append("that is in `out`, and the returned array is right")


def _take_as_answer(trial: Trial, outputs: list[Array]) -> None:
    """Store the outputs, or of very large ones with the right shapes the part that is judged."""
    if not trial.case.miniature:
        trial.got = outputs
        return
    excerpts = trial.case.output_excerpts()
    shapes = [array.shape for array in outputs]
    wanted = [excerpt.shape for excerpt in excerpts]
    trial.got = []
    if shapes != wanted:
        got_text, wanted_text = (" and ".join(map(str, each)) for each in (shapes, wanted))
        trial.failure = Failure("shape", f"output has shape {got_text}, expected {wanted_text}")
    elif trial.expected:
        trial.got = judged_part(outputs, excerpts, trial.expected, trial.ledger.was_written)


def _unsafe_behaviour(trial: Trial, arena: Arena) -> Failure | None:
    """Return a failure for what is wrong whatever the answer.

    That is something that a GPU emulator saw and a GPU forbids, or damage to the guarded memory.
    """
    if hazard := trial.ledger.hazard:
        if hazard.kind == "unavailable":
            raise Unavailable(hazard.message)
        return Failure(cast(Kind, hazard.kind), hazard.message, backtrace=hazard.places)
    if shader := arena.shaders.endless:
        headline = f"a loop in {shader} runs away"
        message = f"{headline}: the driver stopped it after {MOST_TURNS:,} turns, on a small input"
        message += "; on a larger one, this cannot be told from a long loop"
        return Failure("error", message, headline=headline)
    if damage := arena.damage():
        failure = Failure("memory", damage)
        if trial.expected and trial.got:
            return with_value_symptoms(failure, compare(trial.expected, trial.got))
        return failure
    return None


def kernel_kinds(backend: type[Backend], case: Case) -> list[KernelKind]:
    """Return the kinds of kernel that a case has to show a launch of, and start watching them."""
    return [
        kind for kind in backend._kernel_kinds(case.op, case.p, case.shapes) if kind.is_required()
    ]


def _fallback(ledger: Ledger, kinds: Sequence[KernelKind]) -> Fallback | None:
    """Return why a right answer is not the kernel's, or None if it counts as a pass.

    `kinds` are the kinds of kernel that the op holds. If there are any, a kernel must have run.
    """
    if ledger.fallback or ledger.ran or not kinds:
        return ledger.fallback
    reason = f"the {' or '.join(kind.title for kind in kinds)} did not run"
    return Fallback("; building one raised ".join([reason, *build_errors]))


@contextmanager
def _allocating_from(arena: Arena) -> Iterator[None]:
    """Make `self.empty` use this arena in this thread, and silence numpy's RuntimeWarnings."""
    entry = threading.get_ident(), arena
    with _lock:
        # NaN and inf are sent on purpose, so warnings about them are no errors, under any filter.
        # Filters belong to the process: the first thread in sets them, and the last out restores.
        if not hooks.arenas:
            _warning_filter.enter_context(
                warnings.catch_warnings(action="ignore", category=RuntimeWarning)
            )
        hooks.arenas.append(entry)
    try:
        yield
    finally:
        with _lock:
            hooks.arenas.remove(entry)
            if not hooks.arenas:
                _warning_filter.close()
