"""Runs one case on a backend, and says whether the answer is right.

A trial is one such run and its outcome. The arena (`guarded_memory.py`) holds the arrays, and shows
out-of-bounds accesses. The ledger records what the backend's kernels did during the call: a right
answer that did not come from the kernel is a fallback, and no pass. An excuse is a known deviation
or a baseline, which lets a failure through if it looks like the recorded one.
"""

import itertools
import os
import re
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any, NamedTuple, cast

import numpy as np

from ...backends import Backend, Unavailable, Unsupported, hooks
from ...backends.errors import describe_error, place_of
from ...backends.evidence.kinds import Kind as KernelKind
from ...backends.evidence.ledger import Fallback, Ledger, build_errors, keeping
from ...backends.gl_runtime.errors import CompileError, DriverLimit
from ...backends.pipe.reply import Fault
from ...reference.arrays import Array, is_float
from ...reference.errors import shortened
from ...reference.expected import Expected
from ...reports.record import Damage, Kind
from ..ops.case import Case
from ..ops.table import OPS
from . import symptoms
from .guarded_memory import Arena
from .shader_checks import MOST_TURNS
from .symptoms import Span, Symptoms

FATAL = ("crash", "timeout", "state")  # the kinds of failure that end the worker
NOT_FINITE = sys.float_info.max  # stands for an error that is NaN or infinite, which JSON lacks

During = AbstractContextManager[Any] | None  # a context to enter around the backend's call

_lock = threading.Lock()  # guards `hooks.arenas` and `_warning_filter`
_warning_filter = ExitStack()

# What changes in a message from case to case, or from machine to machine: a path, an address, a
# shape of any rank, a number and a dtype.
_VARYING = re.compile(
    r"\S*/\S*|0x[0-9a-f]+|(?<=[(\[])[-\d, ]*(?=[)\]])"
    r"|\b(?:b?float|u?int)\d+|-?\d(?:[\d.]|[,_]\d{3})*(?:e[-+]?\d+)?"
)
# In characters. Reports store such messages, to recognise an error in a later run.
_LONGEST_STABLE_MESSAGE = 120
_LONGEST_LOG = 2_000  # in characters; a compiler's later errors mostly follow from its first
_LONGEST_WITHOUT_EXPONENT = 8  # digits; a longer number is easier to read with an exponent


class Failure(NamedTuple):
    """How one case failed."""

    kind: Kind
    message: str
    signal: int = 0  # the one that killed the process, if one did
    backtrace: tuple[str, ...] = ()  # of native code, the innermost frame first
    symptoms: Symptoms = frozenset()
    damage: Damage = Damage(1)  # how many elements are wrong, and by how much
    spans: tuple[Span, ...] = ()  # of the wrong elements, along each axis
    place: str = ""  # the line of the user's Python that raised, or that was running at a crash
    headline: str = ""  # a few words, where the message is long
    uncompiled: str = ""  # the name of the shader's file, if the failure is that it did not compile
    is_deliberate: bool = False  # the code ended its own process, as a failed `assert` does

    @property
    def stable_message(self) -> str:
        """Return the part of the message that is the same in every case that raises the error."""
        text = self.message.removeprefix("raised ").replace(f" ({self.place})", "")
        return without_numbers(text.partition("\n")[0])[:_LONGEST_STABLE_MESSAGE].strip()


def without_numbers(text: str) -> str:
    """Replace paths, addresses, shapes, numbers and dtypes by "#", so that messages compare."""
    return _VARYING.sub("#", text)


@dataclass
class Trial:
    """A case and its input arrays. `run` fills in the answer and the outcome."""

    case: Case
    arrays: list[Array]
    expected: tuple[Expected, ...] = ()  # empty if the answer is not to be judged
    got: list[Array] = field(default_factory=list)  # valid until the arena's next case
    failure: Failure | None = None
    refusal: str | None = None  # why the backend declined the case, or the driver could not run it
    is_over_limit: bool = False  # whether the refusal is the driver's
    fallback: Fallback | None = None  # something other than the kernel answered, and did not fail
    ledger: Ledger = field(default_factory=Ledger)

    @property
    def is_kernels_pass(self) -> bool:
        """Return whether the kernel itself ran and gave a right answer, on a non-empty case."""
        is_right = not self.failure and self.refusal is None
        return is_right and self.ledger.ran and not self.fallback and self.case.has_elements

    @classmethod
    def of(cls, case: Case) -> "Trial":
        return cls(case, case.arrays())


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
    arrays, p = case.as_called(trial.arrays)
    inputs = arena.lay_out(case, arrays)
    kinds = kernel_kinds(type(backend), case) if trial.expected else []
    try:
        with (
            during or nullcontext(),
            _allocating_from(arena),
            keeping(ledger),
            backend._on_its_device(),
        ):
            result = OPS[case.op].call(getattr(backend, case.op), inputs, p)
    except Unsupported as refusal:
        # For an invalid call, refusing is the right answer.
        trial.refusal = None if case.invalid else shortened(str(refusal)) or "no reason given"
    except DriverLimit as limit:
        trial.refusal = str(limit)
        trial.is_over_limit = True
    except Unavailable:
        raise
    except Fault as fault:
        trial.failure = Failure(cast(Kind, fault.kind), shortened(fault))
    except (Exception, SystemExit) as error:
        _record_error(trial, error)
    else:
        _record_result(trial, result)

    if arena.was_misaligned:
        # The kernel asked for aligned arrays only during this call, so the call is made again.
        trial.failure = trial.refusal = trial.fallback = ledger.hazard = None
        trial.got = []
        return run(backend, trial, arena, during)
    if ledger.fallback and ledger.fallback.is_foreign:
        # The code that answered is not under test, so it cannot fail the case.
        trial.failure = trial.refusal = None
        trial.fallback = ledger.fallback
    if unsafe := _unsafe_behaviour(trial, arena):
        trial.failure = unsafe
        trial.refusal = None
    if trial.expected and not (trial.failure or trial.refusal or trial.fallback):
        trial.failure = compare(trial.expected, trial.got)
        if not trial.failure:
            trial.fallback = _fallback(ledger, [kind for kind in kinds if kind.is_required()])
        elif ledger.fallback:
            ledger.remark += f"; a fallback gave this answer: {ledger.fallback.reason}"
    if trial.failure and arena.shaders.met_loop_limit():
        trial.failure = None
        trial.refusal = (
            f"Mesa's software drivers end an invocation's loops after {MOST_TURNS:,} turns"
        )
        trial.is_over_limit = True
    if trial.failure and ledger.remark:
        trial.failure = trial.failure._replace(message=trial.failure.message + ledger.remark)
    return trial


def _record_error(trial: Trial, error: BaseException) -> None:
    """Record what the backend raised as a fallback, a refusal or a failure.

    An invalid call must raise, so for that nothing is recorded. An exit is never a refusal.
    """
    case = trial.case
    if trial.ledger.fallback and trial.ledger.fallback.is_for_good:
        trial.fallback = trial.ledger.fallback  # a limit that our many shapes have reached
    elif case.is_degenerate and isinstance(error, Exception):
        what = "rank 0" if case.layout is None else "an empty batch or no channels"
        trial.refusal = f"raised {type(error).__name__} on {what}, which is allowed"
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
    trial.got = [np.asarray(output) for output in outputs]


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
            return _with_value_symptoms(failure, compare(trial.expected, trial.got))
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


def compare(expected: Sequence[Expected], got: Sequence[Array]) -> Failure | None:
    """Return the first failure in the outputs' number, shapes, dtypes or values, if any."""
    if len(got) != len(expected):
        return Failure("shape", f"returned {len(got)} arrays, expected {len(expected)}")
    for number, (right, array) in enumerate(zip(expected, got, strict=True)):
        name = f"outputs[{number}]" if len(got) > 1 else "output"
        if array.shape != right.value.shape:
            message = f"{name} has shape {array.shape}, expected {right.value.shape}"
            shown = symptoms.of_shape(array.shape, right.value.shape)
            sizes = itertools.zip_longest(array.shape, right.value.shape, fillvalue=1)
            distance = sum(abs(got_size - right_size) for got_size, right_size in sizes)
            damage = Damage(1 + _wrong_once_reshaped(right, array), distance)
            return Failure("shape", message, symptoms=shown, damage=damage)
        if array.dtype != right.dtype:
            failure = Failure("dtype", f"{name} has dtype {array.dtype}, expected {right.dtype}")
            if array.dtype.kind in "cOSU":  # complex numbers, objects and strings cannot be cast
                return failure
            with np.errstate(all="ignore"):
                return _with_value_symptoms(failure, compare([right], [array.astype(right.dtype)]))
        wrong = right.wrong(array)
        if wrong.any():
            message = _first_difference(name, right, array, wrong)
            got_values = array[wrong]
            right_values = right.value[wrong]
            shown = symptoms.of_values(got_values, right_values)
            failure = Failure("value", message, symptoms=shown)
            return failure._replace(
                damage=_damage(got_values, right_values), spans=symptoms.spans_of(wrong)
            )
    return None


def _wrong_once_reshaped(right: Expected, got: Array) -> int:
    """Count the wrong values in an array of the wrong shape, if it can be reshaped.

    Otherwise an excuse for the wrong shape would hide wrong values too.
    """
    if got.size != right.value.size or got.dtype != right.dtype:
        return 0
    return int(np.count_nonzero(right.wrong(got.reshape(right.value.shape))))


def _with_value_symptoms(failure: Failure, value_failure: Failure | None) -> Failure:
    """Add to a dtype or memory failure how its values compared with the reference.

    Otherwise an excuse for this failure would cover wrong values too.
    """
    if value_failure is None:
        return failure._replace(symptoms=frozenset({symptoms.RIGHT_VALUES}))
    damage = Damage(1 + value_failure.damage.elements, value_failure.damage.largest_error)
    return failure._replace(symptoms=value_failure.symptoms, damage=damage)


def _damage(got: Array, right: Array) -> Damage:
    """Return the number and the largest error of the wrong elements, which `got` holds."""
    with np.errstate(all="ignore"):
        error = np.abs(got.astype(np.float64) - right.astype(np.float64)).max()
    return Damage(got.size, float(error) if np.isfinite(error) else NOT_FINITE)


def first_index(mask: Array) -> tuple[int, ...]:
    """Return the index of the first true element, in row-major order."""
    return tuple(map(int, np.unravel_index(mask.argmax(), mask.shape)))


def number_text(value: Any) -> str:
    """Return a short text for a numpy scalar that reads back as the same value in its dtype."""
    if not is_float(value.dtype):
        return str(value)
    # Enough digits for the whole part keep a number such as 1234567 from getting an exponent.
    whole_digits = len(f"{float(value):.0f}")
    if whole_digits > _LONGEST_WITHOUT_EXPONENT:
        whole_digits = 0
    least_digits = 6 if value.dtype.itemsize > 2 else 3
    for digits in range(least_digits, 18):  # 17 digits identify any float64
        text = f"{float(value):.{max(digits, whole_digits)}g}"
        with np.errstate(all="ignore"):
            if np.array(float(text)).astype(value.dtype) == value:
                break
    return text


def _first_difference(name: str, right: Expected, got: Array, wrong: Array) -> str:
    """Return the message for wrong values: the first wrong element, and how many there are."""
    index = first_index(wrong)
    with np.errstate(all="ignore"):
        answer = right.value[index].astype(right.dtype)
    text = f"{name}{list(index)} is {number_text(got[index])}, expected {number_text(answer)}"
    if right.bound is not None and right.bound[index]:
        text += f" ± {right.bound[index]:.1e}"
    count = np.count_nonzero(wrong)
    return text + (f" ({count} of {wrong.size} elements are wrong)" if count > 1 else "")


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
