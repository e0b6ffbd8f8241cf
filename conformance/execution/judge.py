"""Runs one case on a backend, and says whether the answer is right."""

import itertools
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
from ...backends.pipe.reply import Fault
from ...reference.arrays import Array, is_float
from ...reference.errors import shortened
from ...reference.expected import Expected
from ...reports.record import Damage, Kind
from ..ops.case import Case
from ..ops.table import OPS
from . import symptoms
from .guarded_memory import Arena
from .symptoms import Span, Symptoms

FATAL = ("crash", "timeout", "state")  # the kinds of failure that end the worker
NOT_FINITE = sys.float_info.max  # stands for an error that is NaN or infinite, which JSON lacks

During = AbstractContextManager[Any] | None

_lock, _quiet = threading.Lock(), ExitStack()

# What changes in a message from case to case, or from machine to machine: a path, an address, a
# shape of any rank, a number and a dtype.
_VARYING = re.compile(
    r"\S*/\S*|0x[0-9a-f]+|(?<=[(\[])[-\d, ]*(?=[)\]])"
    r"|\b(?:b?float|u?int)\d+|-?\d(?:[\d.]|[,_]\d{3})*(?:e[-+]?\d+)?"
)
_LONGEST_GIST = 120


class Failure(NamedTuple):
    kind: Kind
    message: str
    signal: int = 0  # the one that killed the process, if one did
    backtrace: tuple[str, ...] = ()  # of native code, the innermost frame first
    symptoms: Symptoms = frozenset()
    damage: Damage = Damage(1)
    spans: tuple[Span, ...] = ()  # of the wrong elements, along each axis
    place: str = ""  # the line of the user's Python that raised, or that was running at a crash
    headline: str = ""  # a few words, where the message is long

    @property
    def gist(self) -> str:
        """What an error says in every case that raises it."""
        text = self.message.removeprefix("raised ").replace(f" ({self.place})", "")
        return without_numbers(text.partition("\n")[0])[:_LONGEST_GIST].strip()


def without_numbers(text: str) -> str:
    return _VARYING.sub("#", text)


@dataclass
class Trial:
    case: Case
    arrays: list[Array]
    expected: tuple[Expected, ...] = ()
    got: list[Array] = field(default_factory=list)  # valid until the arena's next case
    failure: Failure | None = None
    refusal: str | None = None
    fallback: Fallback | None = None  # something other than the kernel answered, and did not fail
    ledger: Ledger = field(default_factory=Ledger)

    @property
    def is_kernels_pass(self) -> bool:
        is_right = not self.failure and self.refusal is None
        return is_right and self.ledger.ran and not self.fallback and self.case.has_elements

    @classmethod
    def of(cls, case: Case) -> "Trial":
        return cls(case, case.arrays())


def trials_of(cases: Sequence[Case], judged: bool) -> list[Trial]:
    """Ready to run. Step by step for all, which the processor's caches make a tenth faster."""
    trials = list(map(Trial.of, cases))
    for trial in trials if judged else ():
        trial.expected = trial.case.expected(trial.arrays)
    return trials


def judge(backend: Backend, case: Case, arena: Arena, during: During = None) -> Trial:
    (trial,) = trials_of([case], judged=True)
    return run(backend, trial, arena, during)


def run(backend: Backend, trial: Trial, arena: Arena, during: During = None) -> Trial:
    """Call the backend, inside `during`, and compare its answer with the expected one, if any."""
    case = trial.case
    arrays, p = case.as_called(trial.arrays)
    inputs = arena.lay_out(case, arrays)
    kinds = kernel_kinds(type(backend), case) if trial.expected else []
    try:
        with (
            during or nullcontext(),
            _allocating_from(arena),
            keeping(trial.ledger),
            backend._on_its_device(),
        ):
            result = OPS[case.op].call(getattr(backend, case.op), inputs, p)
    except Unsupported as refusal:
        trial.refusal = None if case.invalid else shortened(str(refusal)) or "no reason given"
    except Unavailable:
        raise
    except Fault as fault:
        trial.failure = Failure(cast(Kind, fault.kind), shortened(fault))
    except (Exception, SystemExit) as error:
        if trial.ledger.fallback and trial.ledger.fallback.is_for_good:
            trial.fallback = trial.ledger.fallback  # a limit that our many shapes have reached
        elif case.is_degenerate and isinstance(error, Exception):
            what = "rank 0" if case.layout is None else "an empty batch or no channels"
            trial.refusal = f"raised {type(error).__name__} on {what}, which is allowed"
        elif not (case.invalid and isinstance(error, Exception)):
            message = f"raised {shortened(describe_error(error))}"
            headline = f"raises {type(error).__name__}"
            trial.failure = Failure("error", message, place=place_of(error), headline=headline)
    else:
        several = isinstance(result, tuple | list) and OPS[case.op].returns_several
        outputs = list(result) if several else [result]
        if breach := case.breach:
            text = f"answered a call with {breach.text(case.operands)}, where it must raise"
            trial.failure = Failure("accepted", shortened(text))
        elif odd := [one for one in outputs if not isinstance(one, np.ndarray | np.generic)]:
            trial.failure = Failure("dtype", f"returned {type(odd[0]).__name__}, not a numpy array")
        else:
            trial.got = [np.asarray(one) for one in outputs]
    if arena.was_misaligned:
        trial.failure, trial.refusal, trial.ledger.hazard = None, None, None
        return run(backend, trial, arena, during)
    if trial.ledger.fallback and trial.ledger.fallback.is_foreign:
        trial.failure, trial.refusal, trial.fallback = None, None, trial.ledger.fallback
    if hazard := _hazard(trial.ledger):
        trial.failure, trial.refusal = hazard, None
    elif damage := arena.damage():
        trial.failure, trial.refusal = Failure("memory", damage), None
        if trial.expected and trial.got:
            trial.failure = _with_values(trial.failure, compare(trial.expected, trial.got))
    if trial.expected and not (trial.failure or trial.refusal or trial.fallback):
        trial.failure = compare(trial.expected, trial.got)
        if not trial.failure:
            trial.fallback = _fallback(trial.ledger, [one for one in kinds if one.is_required()])
        elif trial.ledger.fallback:
            trial.ledger.remark += f"; a fallback gave this answer: {trial.ledger.fallback.reason}"
    if trial.failure and (remark := trial.ledger.remark):
        trial.failure = trial.failure._replace(message=trial.failure.message + remark)
    return trial


def _hazard(ledger: Ledger) -> Failure | None:
    if (hazard := ledger.hazard) is None:
        return None
    if hazard.kind == "unavailable":
        raise Unavailable(hazard.message)
    return Failure(cast(Kind, hazard.kind), hazard.message, backtrace=hazard.places)


def kernel_kinds(backend: type[Backend], case: Case) -> list[KernelKind]:
    """Return the kinds of kernel that a case has to show a launch of, and start watching them."""
    return [
        kind for kind in backend._kernel_kinds(case.op, case.p, case.shapes) if kind.is_required()
    ]


def _fallback(ledger: Ledger, kinds: Sequence[KernelKind]) -> Fallback | None:
    """A right answer is a pass only if the op holds no kernel, or if its kernel ran."""
    if ledger.fallback or ledger.ran or not kinds:
        return ledger.fallback
    reason = f"the {' or '.join(kind.title for kind in kinds)} did not run"
    return Fallback("; building one raised ".join([reason, *build_errors]))


def compare(expected: Sequence[Expected], got: Sequence[Array]) -> Failure | None:
    if len(got) != len(expected):
        return Failure("shape", f"returned {len(got)} arrays, expected {len(expected)}")
    for number, (right, array) in enumerate(zip(expected, got, strict=True)):
        name = f"output {number}" if len(got) > 1 else "output"
        if array.shape != right.value.shape:
            message = f"{name} has shape {array.shape}, expected {right.value.shape}"
            shown = symptoms.of_shape(array.shape, right.value.shape)
            sizes = itertools.zip_longest(array.shape, right.value.shape, fillvalue=1)
            distance = sum(abs(ours - theirs) for ours, theirs in sizes)
            damage = Damage(1 + _wrong_once_reshaped(right, array), distance)
            return Failure("shape", message, symptoms=shown, damage=damage)
        if array.dtype != right.dtype:
            failure = Failure("dtype", f"{name} has dtype {array.dtype}, expected {right.dtype}")
            if array.dtype.kind in "cOSU":
                return failure
            with np.errstate(all="ignore"):
                return _with_values(failure, compare([right], [array.astype(right.dtype)]))
        wrong = right.wrong(array)
        if wrong.any():
            message = _first_difference(name, right, array, wrong)
            ours = array[wrong]
            theirs = right.value[wrong]
            shown = symptoms.of_values(ours, theirs)
            failure = Failure("value", message, symptoms=shown)
            return failure._replace(damage=_damage(ours, theirs), spans=symptoms.spans_of(wrong))
    return None


def _wrong_once_reshaped(right: Expected, got: Array) -> int:
    """Count the wrong values in an array of the wrong shape, so that its excuse hides none."""
    if got.size != right.value.size or got.dtype != right.dtype:
        return 0
    return int(np.count_nonzero(right.wrong(got.reshape(right.value.shape))))


def _with_values(failure: Failure, of_values: Failure | None) -> Failure:
    """Note how the values fared, or an excuse for this failure would cover wrong values too."""
    if of_values is None:
        return failure._replace(symptoms=frozenset({symptoms.RIGHT_VALUES}))
    damage = Damage(1 + of_values.damage.elements, of_values.damage.largest_error)
    return failure._replace(symptoms=of_values.symptoms, damage=damage)


def _damage(got: Array, right: Array) -> Damage:
    with np.errstate(all="ignore"):
        error = np.abs(got.astype(np.float64) - right.astype(np.float64)).max()
    return Damage(got.size, float(error) if np.isfinite(error) else NOT_FINITE)


def first_index(marks: Array) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(marks.argmax(), marks.shape)))


def number_text(value: Any) -> str:
    """The shortest text that tells a value from its neighbours in its own dtype."""
    if not is_float(value.dtype):
        return str(value)
    for digits in range(6 if value.dtype.itemsize > 2 else 3, 18):
        text = f"{float(value):.{max(digits, len(f'{float(value):.0f}') % 9)}g}"
        with np.errstate(all="ignore"):
            if np.array(float(text)).astype(value.dtype) == value:
                break
    return text


def _first_difference(name: str, right: Expected, got: Array, wrong: Array) -> str:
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
    entry = threading.get_ident(), arena
    with _lock:
        # NaN and inf are sent on purpose, so warnings about them are no errors, under any filter.
        # Filters belong to the process: the first thread in sets them, and the last out restores.
        if not hooks.arenas:
            _quiet.enter_context(warnings.catch_warnings(action="ignore", category=RuntimeWarning))
        hooks.arenas.append(entry)
    try:
        yield
    finally:
        with _lock:
            hooks.arenas.remove(entry)
            if not hooks.arenas:
                _quiet.close()
