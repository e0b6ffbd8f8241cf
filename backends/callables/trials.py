"""Makes trial calls, which show what a callable can do where its source declares nothing.

They are made as the callable loads, on arrays of ones, and decide which ops, dtypes and forms of
argument the real cases will use. A `Sample` has the parameters and shapes of one such call. A
fallback is an answer that did not come from the callable's kernel.
"""

import re
import sys
import traceback
from collections.abc import Callable, Collection, Sequence
from enum import Enum, auto
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from ...reference.arrays import Shape, as_dtype
from ...reference.errors import shortened
from ...reference.signatures import result_dtype
from ..errors import Unavailable, Unsupported, describe_error, is_raised_on_purpose
from ..evidence.ledger import Ledger, keeping
from ..forking import in_a_copy_of_the_process
from ..native_runtime.errors import LibraryError
from .api_model import Sample
from .array_kinds import NoGradient
from .calls import Call, Caller
from .usage import PLAIN, Usage

# torch imports these on first use, which takes seconds, and each copy of the process would do so.
_SLOW_TO_IMPORT = ("torch._dynamo", "torch.fx.experimental.symbolic_shapes")
# An error message with one of these words is taken for a deliberate refusal.
_MENTIONS_SUPPORT = re.compile(r"support|implement|\bonly\b", re.IGNORECASE)
# The functions of torch's that raise on the user's behalf. `_check_with` does so for `torch._check`
# and its relatives.
_TORCHS_ASSERTS = ("_assert", "_check_with")


class Outcome(Enum):
    WORKS = auto()
    REFUSES = auto()  # on purpose: by NotImplementedError, or by a `raise` or `assert` of its own
    FAILS = auto()  # by any other error, or by returning the wrong dtype
    DIES = auto()  # by crashing the process


class Trial(NamedTuple):
    """The result of trying one feature of a callable."""

    outcome: Outcome
    remark: str = ""  # what happened, unless it works
    sample: int = 0  # the index of the sample that gave this outcome
    is_assertion: bool = False  # whether the call raised AssertionError
    shape: Shape = ()  # of the answer, if the call works


def try_out(
    caller: Caller,
    samples: Sequence[Sample],
    op: str,
    dtype: str,
    tuples: Collection[str] = (),
    until_it_works: bool = False,
    usage: Usage = PLAIN,
) -> Trial:
    """Call an op on each sample until a call is not refused, and return what that call showed.

    With `until_it_works`, go on past failures too. `tuples` names the sizes to pass as tuples.
    Only the dtype of an answer is checked, since the cases judge the values.
    """

    def on_each_sample() -> Trial:
        trial = Trial(Outcome.FAILS, "no trial call reached its kernel, or gave an answer")
        for number, sample in enumerate(samples):
            call = Call(caller.arguments(op, sample.p, tuples), usage)
            with keeping(ledger := Ledger()):
                attempt = _call(caller, sample, op, dtype, call)._replace(sample=number)
            # What a fallback can do says nothing about the kernel, and overrules no refusal.
            has_kernel = any(kind.is_required() for kind in caller.promises.kernels)
            fell_back = has_kernel and (ledger.fallback or not ledger.ran)
            if attempt.outcome is Outcome.WORKS and fell_back and (until_it_works or number > 0):
                continue
            trial = attempt
            if trial.outcome is Outcome.WORKS:
                break
            if trial.outcome is Outcome.FAILS and not until_it_works:
                break
        return trial

    can_fork = samples and caller.kind.can_fork(caller.promises.kernels)
    return _try_in_a_fork(caller, on_each_sample) if can_fork else on_each_sample()


def _call(caller: Caller, sample: Sample, op: str, dtype: str, call: Call) -> Trial:
    """Make one trial call on arrays of ones, and return how it went."""
    p, shapes = sample
    arrays: list[Any] = [np.ones(shape, as_dtype(dtype)) for shape in shapes]
    if not shapes[-1]:
        arrays[-1] = 1.0  # A sample's operand with no axes stands for a Python number.
    if caller.api.op == "broadcast_where":
        arrays[0] = arrays[0] > 0
    is_list = caller.api.op == "concat"
    if is_list:
        arrays = [arrays]
    if op.endswith("_backward"):
        shape = p.output_shape_for(shapes)
        arrays.append(np.ones(shape, as_dtype(dtype)))
    try:
        result = caller.call(op, arrays, p, call)
    except (Unavailable, LibraryError):
        raise
    except Unsupported as refusal:
        reason = shortened(refusal) or "no reason given"
        return Trial(Outcome.REFUSES, f"each trial call was refused: {reason}")
    except NoGradient as error:
        return Trial(Outcome.FAILS, str(error))
    except Exception as error:
        outcome = Outcome.REFUSES if _is_on_purpose(error, op) else Outcome.FAILS
        remark = f"a trial call raised {shortened(describe_error(error))}"
        return Trial(outcome, remark, is_assertion=isinstance(error, AssertionError))
    outputs = result if isinstance(result, tuple) else (result,)
    for output in outputs:
        returned = str(getattr(output, "dtype", type(output).__name__))
        is_widened_sum = (op, dtype, returned) == ("sum_axes", "int32", "int64")
        if returned != result_dtype(op, dtype) and not is_widened_sum:
            return Trial(Outcome.FAILS, f"a trial call returned {returned}")
    return Trial(Outcome.WORKS, shape=outputs[0].shape)


def _is_on_purpose(error: Exception, op: str) -> bool:
    """Return whether an error is a deliberate refusal, and not a bug.

    It is if the user's own `raise` or `assert` rejects an argument, or says what is supported. An
    error that was raised while another was being handled never counts.
    """
    is_torchs_assert = traceback.extract_tb(error.__traceback__)[-1].name in _TORCHS_ASSERTS
    if error.__context__ or not (is_torchs_assert or is_raised_on_purpose(error)):
        return False
    # A `backward` has no argument to reject, so a check that fails in it is more likely a bug.
    rejects = is_torchs_assert or isinstance(error, AssertionError | TypeError | ValueError)
    return (rejects and not op.endswith("_backward")) or bool(_MENTIONS_SUPPORT.search(str(error)))


def _try_in_a_fork(caller: Caller, run_trials: Callable[[], Trial]) -> Trial:
    """Run the trial calls in a fork of this process, and return their result.

    A kernel that is handed the wrong dtype may crash, or damage memory that later cases use.
    """

    def in_the_copy() -> tuple[Trial | Exception, list[str]]:
        caller.kind.after_fork()
        try:
            answer: Trial | Exception = run_trials()
        except (Unavailable, LibraryError) as error:
            answer = error
        return answer, [name for name in _SLOW_TO_IMPORT if name in sys.modules]

    reply = in_a_copy_of_the_process(in_the_copy)
    if reply is None:
        return Trial(Outcome.DIES)
    answer, slow_modules = reply
    # Once this process has imported them, later forks need not.
    for name in slow_modules:
        import_module(name)
    if isinstance(answer, Exception):
        raise answer
    return answer
