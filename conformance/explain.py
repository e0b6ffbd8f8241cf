"""Explanations of a wrong answer: another profile's choice, a common slip, or unwritten memory."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial

import numpy as np

from ..reference.arrays import Array, is_float
from ..reference.profiles import CHOICES, PROFILES
from .judge import Trial, compare
from .memory import poison_of
from .ops import OPS
from .slips import Slip

Test = Callable[[Trial], bool]

_REMEDIES = {
    "last_window": "the output size",
    "overhang": "the divisor",
    "short_input": "the output size",
    "nan": "how NaN is compared",
    "ties": "which tie wins",
    "empty_window": "what an empty window gives",
    "duplicates": "how duplicate indices are combined",
    "half_sums": "the accumulator's type",
    "subnormals": "how subnormals are treated",
}


def explanations(trial: Trial) -> list[str]:
    """Every explanation that gives this trial's wrong answer, the most specific first."""
    return [text for text in _tests(trial.case.op) if fits(text, trial)]


def fits(explanation: str, trial: Trial) -> bool:
    if not trial.failure or trial.failure.kind not in ("value", "shape"):
        return False
    try:
        with np.errstate(all="ignore"):
            return _tests(trial.case.op)[explanation](trial)
    except ValueError:  # what it supposes is no valid call on these arrays
        return False


def contradicts(explanation: str, trial: Trial) -> bool:
    """Whether a case that passes would fail under the profile that an explanation suggests."""
    test = _tests(trial.case.op)[explanation]
    if trial.failure or trial.refusal or not (isinstance(test, partial) and test.func is _follows):
        return False
    profile = trial.case.p.profile
    with suppress(ValueError):
        return replace(profile, **test.args[0]) != profile and not test(trial)
    return False


@cache
def _tests(op: str) -> dict[str, Test]:
    tests: dict[str, Test] = {
        "output is left unwritten, or added to without being cleared: the wrong elements still "
        "hold the poison from self.empty": _is_poison
    }
    loose: dict[str, Test] = {}
    for convention, choices in CHOICES.items():
        for choice in choices:
            frees = choice in ("any", "unspecified", "native", "flush")
            text = _convention_text(convention, choice)
            (loose if frees else tests)[text] = partial(_follows, {convention: choice})
    for name, profile in PROFILES.items():
        if len(profile.differences()) > 1:
            text = f"matches the {name} profile: declare it, or follow the declared one"
            loose[text] = partial(_follows, profile.differences())
    slips = {f"matches a common slip: {slip.text}": partial(_made, slip) for slip in OPS[op].slips}
    return tests | slips | loose


def _convention_text(convention: str, choice: str) -> str:
    having = [name for name, one in PROFILES.items() if getattr(one, convention) == choice]
    source = f", as in the {having[0]} profile" if having else ""
    return f'matches {convention}="{choice}"{source}: declare it or change {_REMEDIES[convention]}'


def _follows(choices: dict[str, str], trial: Trial) -> bool:
    case = trial.case
    p = replace(case.p, profile=replace(case.p.profile, **choices))
    return p != case.p and not compare(OPS[case.op].expected(trial.arrays, p), trial.got)


def _made(slip: Slip, trial: Trial) -> bool:
    op = OPS[trial.case.op]
    predicted = slip.predict(
        lambda arrays, p: op.expected(arrays, p)[0], trial.arrays, trial.case.p
    )
    return not compare([predicted], trial.got)


def _is_poison(trial: Trial) -> bool:
    if not trial.failure or trial.failure.kind != "value":
        return False
    pairs = zip(trial.expected, trial.got, strict=True)
    return all(
        got.shape == right.value.shape and _holds(got[right.wrong(got)], poison_of(trial.case))
        for right, got in pairs
    )


def _holds(values: Array, byte: int) -> bool:
    poison = np.frombuffer(bytes([byte]) * values.itemsize, values.dtype)
    if is_float(values.dtype) and poison[0] == poison[0]:
        # Adding to the finite poison moves it a little, or far if the terms are as large.
        return bool((np.abs(values.astype(np.float64) / float(poison[0]) - 1) < 0.9).all())
    return values.tobytes() == poison.tobytes() * values.size
