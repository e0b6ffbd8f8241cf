"""Explains a wrong answer by predicting it, for the `why` line of a finding.

An explanation is another choice of convention, a common mistake, too little precision, or unwritten
memory. Each has a key, and a test on a trial: one case with the backend's answer.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from ...reference.arrays import Array, float_info, is_float
from ...reference.conventions import CONVENTIONS
from ...reference.profiles import GPU_MAXIMUM, LOOSE, PROFILES, Profile
from ..execution.comparison import NOT_FINITE, compare
from ..execution.guarded_memory import poison_of
from ..execution.judge import Trial
from ..execution.symptoms import OFF_BY_ONE
from ..ops.case_id import profile_as_python
from ..ops.common_mistakes import Mistake
from ..ops.table import OPS

PREDICTED = ("value", "shape")  # the kinds of failure that an explanation can account for

# The float type whose rounding errors are looked for in the answers of each dtype.
_NARROWER = {"float64": np.float32, "float32": np.float16}


class Explanation(NamedTuple):
    """One way to get a wrong answer, with a test of whether it gives the backend's answer."""

    headline: str  # what is wrong; empty if fitting it does not show that
    claim: str  # what was compared
    test: Callable[[Trial], bool]
    choices: Mapping[str, str] = {}  # of a profile under which such an answer may be right
    is_vague: bool = False  # many bugs fit it, so it does not tell them apart
    is_shown_by_one_case: bool = True


@cache
def explanations_of(op: str) -> dict[str, Explanation]:
    """Return an op's explanations by key, the most specific first. Users' files store the keys."""
    unwritten = Explanation(
        "outputs hold memory that was never written",
        "the wrong elements hold the poison of a new buffer: an output or a scratch buffer is left "
        "unwritten, or added to without being cleared",
        _is_poison,
        is_vague=True,
    )
    specific = {"unwritten": unwritten}
    loose: dict[str, Explanation] = {}
    for convention, choices in CONVENTIONS.items():
        for name, choice in choices.items():
            group = loose if choice.is_loose else specific
            group[f"{convention}={name}"] = _of_choices({convention: name}, choice.observed)
    if not OPS[op].backward:  # any of the tied cells is then a right index
        for key in ("ties=all", "ties=split"):
            specific[key] = specific[key]._replace(headline="another of the tied cells wins")
    gpu_key = ",".join(map("=".join, GPU_MAXIMUM.items()))
    specific[gpu_key] = _of_choices(GPU_MAXIMUM, "the maximum starts at -inf, and ignores NaN")
    for name, profile in PROFILES.items():
        # A profile with loose choices would fit by admitting much that the kernel does not do.
        differences = profile.differences()
        if len(differences) > 1 and LOOSE.isdisjoint(differences.values()):
            loose[name] = _of_choices(differences, f"it gives the answers of the {name} profile")
    for mistake in OPS[op].mistakes:
        claim = f"{'matches' if mistake.is_vague else 'matches a common mistake'}: {mistake.text}"
        group = loose if mistake.is_vague else specific
        group[mistake.key] = Explanation(
            headline=mistake.text.partition(": ")[0],
            claim=claim,
            test=partial(_makes_mistake, mistake),
            choices=mistake.choices,
            is_vague=mistake.is_vague,
            is_shown_by_one_case=not mistake.is_vague,
        )
    specific["low_precision"] = Explanation(
        "precision is lost, as if a narrower float type were used on the way",
        "the errors are the size of float16's rounding (of float32's, for float64), or overflow it",
        _is_of_lower_precision,
        is_shown_by_one_case=False,
    )
    return specific | loose


def fitting(trial: Trial, keys: Collection[str] | None = None) -> list[str]:
    """Return the keys, among `keys` if given, whose explanations give this trial's wrong answer."""
    if not trial.failure or trial.failure.kind not in PREDICTED or trial.case.miniature:
        return []
    by_key = explanations_of(trial.case.op)
    return [key for key in by_key if (keys is None or key in keys) and _holds(by_key[key], trial)]


def add_fitting(keys: Collection[str], trial: Trial) -> None:
    """Add the keys that fit a failure to its symptoms."""
    if keys and trial.failure:
        symptoms = trial.failure.symptoms.union(fitting(trial, keys))
        trial.failure = trial.failure._replace(symptoms=symptoms)


def contradicts(key: str, trial: Trial) -> bool:
    """Return whether a case passed that would fail if the explanation held for every call."""
    explanation = explanations_of(trial.case.op)[key]
    return not (trial.failure or trial.refusal) and _holds(explanation, trial) is False


def is_telling(op: str, key: str) -> bool:
    """Return whether failures that share this explanation are likely to share their cause."""
    return bool(key) and not explanations_of(op)[key].is_vague


def declaration(profile: Profile) -> str:
    """Return the line that declares a profile in an adapter's class."""
    named = (other for other in PROFILES.values() if other == profile)
    text = profile_as_python(next(named, replace(profile, name="custom")))
    return f"profiles = ({text.replace(repr('custom') + ', ', '')},)".replace("'", '"')


def _holds(explanation: Explanation, trial: Trial) -> bool | None:
    """Return whether the explanation gives the answer, or None if it implies an invalid call."""
    try:
        with np.errstate(all="ignore"):
            return explanation.test(trial)
    except ValueError:
        return None


def _of_choices(choices: Mapping[str, str], headline: str) -> Explanation:
    """Return the explanation that the backend makes these choices of convention."""
    claim = "matches " + " with ".join(f'{key}="{name}"' for key, name in choices.items())
    for name, profile in PROFILES.items():
        if profile.differences().items() >= choices.items():
            claim += f", as in the {name} profile"
            break
    is_vague = "unspecified" in choices.values()  # whatever a kernel does fits that
    return Explanation(headline, claim, partial(_follows, choices), choices, is_vague)


def _follows(choices: Mapping[str, str], trial: Trial) -> bool:
    """Return whether the answer is right under a profile with these choices."""
    case = trial.case
    p = replace(case.p, profile=replace(case.p.profile, **choices))
    if p == case.p:
        return not trial.failure
    return not compare(OPS[case.op].expected(trial.arrays, p), trial.got)


def _makes_mistake(mistake: Mistake, trial: Trial) -> bool:
    op = OPS[trial.case.op]
    predicted = mistake.predict(partial(op.call, op.expect), trial.arrays, trial.case.p)
    return not compare(predicted if isinstance(predicted, tuple) else [predicted], trial.got)


def _is_of_lower_precision(trial: Trial) -> bool:
    """Return whether rounding or overflow in the next narrower float type explains the errors."""
    case = trial.case
    if not trial.failure or trial.failure.kind != "value" or case.dtype not in _NARROWER:
        return not trial.failure
    narrow = float_info(np.dtype(_NARROWER[case.dtype]))
    terms = case.family.terms(case.p, case.shapes)
    # A sum's error grows with its length, but far more slowly than its worst case does.
    roundings = 2 + terms / 16
    arrays = [*trial.arrays, *(right.value for right in trial.expected)]
    floats = (array for array in arrays if is_float(array.dtype))
    scale = max(float(np.abs(a[np.isfinite(a)]).max(initial=0)) for a in floats)
    if trial.failure.damage.largest_error == NOT_FINITE:
        return scale * terms > float(narrow.max)
    if roundings * float(narrow.eps) > 0.5:  # Almost any wrong answer would fit.
        return False
    tolerance = roundings * (float(narrow.eps) * scale + float(narrow.smallest_subnormal))
    return trial.failure.damage.largest_error <= tolerance


def _is_poison(trial: Trial) -> bool:
    """Return whether each wrong element still holds the poison that fills new outputs."""
    if not trial.failure or trial.failure.kind != "value":
        return not trial.failure
    if OFF_BY_ONE in trial.failure.symptoms:  # a byte of poison is a likely result too
        return False
    pairs = zip(trial.expected, trial.got, strict=True)
    return all(
        got.shape == right.value.shape and _are_poison(got[right.wrong(got)], poison_of(trial.case))
        for right, got in pairs
    )


def _are_poison(values: Array, byte: int) -> bool:
    poison = np.frombuffer(bytes([byte]) * values.itemsize, values.dtype)
    if is_float(values.dtype) and poison[0] == poison[0]:  # the poison is not NaN
        # Adding to the finite poison moves it a little, or far if the terms are as large.
        return bool((np.abs(values.astype(np.float64) / float(poison[0]) - 1) < 0.9).all())
    return values.tobytes() == poison.tobytes() * values.size
