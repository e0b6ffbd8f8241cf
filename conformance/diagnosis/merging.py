"""Decides which causes are one bug, so that the user gets one finding for it.

A cause is one way in which one op fails. The same bug may show in other dtypes, layouts or ops, or
as another kind of failure. Each pair of causes gets log odds of being one bug: from a rule here if
one applies, or else from `resemblance`. The causes are then clustered by those odds.
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from statistics import fmean

from ...reports.record import Signature
from ..ops.table import OPS
from .cause import Bug, Cause
from .explanations import explanations_of
from .resemblance import Profiled, log_odds, signs_of
from .severity import order_of, severity_of

Group = tuple[Cause, ...]

# Evidence is in log odds that two causes are one bug.
SAME = math.inf
DIFFERENT = -math.inf
_OTHER_BRANCHES = -3.3  # added if two causes in one op were located in different branches
_WORTH_A_HINT = -1.5  # above this, a finding says that it resembles the other
_WEIGHT_OF_THE_BEST = 0.3  # the best pair's part in the link of two groups; the mean has the rest


def bugs_among(causes: Sequence[Cause]) -> list[Bug]:
    """Group the causes into bugs, each with its clearest cause first."""
    profiled = {cause: Profiled.of(cause) for cause in causes}
    odds = {}
    for first, second in itertools.combinations(causes, 2):
        evidence = certain_evidence(first, second)
        if evidence is None and are_comparable(first, second):
            evidence = log_odds(signs_of(profiled[first], profiled[second]))
            if first.branch and second.branch and first.case.op == second.case.op:
                evidence += _OTHER_BRANCHES
        if evidence is not None:
            odds[first, second] = odds[second, first] = evidence
    groups = joined([(cause,) for cause in causes], odds)

    def hints(group: Group) -> list[Cause]:
        others = (other for other in groups if other is not group)
        return [other[0] for other in others if _link(group, other, odds) > _WORTH_A_HINT]

    return [Bug(sorted(group, key=_clarity), hints(group)) for group in groups]


def regrouped(signatures: Mapping[Bug, Signature]) -> list[Bug]:
    """Correct the grouping, now that each bug has a tested signature in its first op.

    Causes with sure triggers that have no condition together are split. Bugs that have come out
    with one condition and one symptom are joined, unless something tells them apart.
    """
    bugs: list[Bug] = []
    by_condition: dict[object, int] = {}  # an index in `bugs`
    for bug, signature in signatures.items():
        if len(bug.ops) > 1:
            bugs.append(bug)
        elif signature.when:
            marks = frozenset((cause.telling_key, cause.branch) for cause in bug.causes)
            key = signature.op, signature.when, signature.symptom, signature.place, marks
            index = by_condition.setdefault(key, len(bugs))
            if index < len(bugs):
                causes = sorted([*bugs[index].causes, *bug.causes], key=_clarity)
                bugs[index] = Bug(causes, [*bugs[index].resembles, *bug.resembles])
            else:
                bugs.append(bug)
        elif bug.causes[1:] and all(_stands_alone(cause) for cause in bug.causes):
            bugs += [Bug([cause]) for cause in bug.causes]
        else:
            bugs.append(bug)
    return bugs


def _stands_alone(cause: Cause) -> bool:
    return cause.has_sure_trigger and not cause.telling_key


def joined(groups: list[Group], odds: Mapping[tuple[Cause, Cause], float]) -> list[Group]:
    """Join the two groups with the strongest link, for as long as any link is above even odds."""
    links = {pair: _link(*pair, odds) for pair in itertools.combinations(groups, 2)}
    # Groups in the same op are joined first, since the evidence is strongest there.
    for may_join in (_have_the_same_ops, _are_in_other_ops):
        while likely := [pair for pair in links if links[pair] > 0 and may_join(*pair)]:
            best = max(likely, key=links.__getitem__)
            groups = [group for group in groups if group not in best]
            links = {pair: link for pair, link in links.items() if set(pair).isdisjoint(best)}
            union = best[0] + best[1]
            links |= {(group, union): _link(group, union, odds) for group in groups}
            groups.append(union)
    return groups


def certain_evidence(first: Cause, second: Cause) -> float | None:
    """Return the log odds from the first rule that applies to two causes, or None if none does."""
    for rule in _RULES:
        if (evidence := rule(first, second)) is not None:
            return evidence
    return None


def are_comparable(first: Cause, second: Cause) -> bool:
    """Return whether two causes' ops have settings in common, or their triggers a term."""
    ours, theirs = first.case.family, second.case.family
    is_kin = issubclass(ours.params, theirs.params) or issubclass(theirs.params, ours.params)
    shared = ours.floors.keys() & theirs.floors.keys()
    return is_kin or len(shared) > 1 or bool(set(first.trigger.terms) & set(second.trigger.terms))


def _clarity(cause: Cause) -> tuple[object, ...]:
    """Return a sort key that is least for the cause that shows the bug best."""
    is_bare = not (cause.explanation or cause.shown.failure.backtrace)
    return order_of(severity_of(cause)), is_bare, OPS[cause.case.op].backward, cause.case.size


def _link(first: Group, second: Group, odds: Mapping[tuple[Cause, Cause], float]) -> float:
    """Return the log odds that two groups are one bug. All pairs count, so no weak chain forms."""
    between = [odds[pair] for pair in itertools.product(first, second) if pair in odds]
    if SAME in between:
        return SAME
    if not between or DIFFERENT in between:
        return DIFFERENT
    return _WEIGHT_OF_THE_BEST * max(between) + (1 - _WEIGHT_OF_THE_BEST) * fmean(between)


def _ops(group: Group) -> set[str]:
    return {cause.case.op for cause in group}


def _have_the_same_ops(first: Group, second: Group) -> bool:
    return _ops(first) == _ops(second)


def _are_in_other_ops(first: Group, second: Group) -> bool:
    """Return whether two groups may be one bug that shows in different ops.

    They may not if they were told apart in an op that both have, or crash in different places.
    """
    ours, theirs = (set(map(_frames, group)) - {()} for group in (first, second))
    crash_apart = ours and theirs and ours.isdisjoint(theirs)
    return _ops(first).isdisjoint(_ops(second)) and not crash_apart


def _frames(cause: Cause) -> tuple[str, ...]:
    """Return the two innermost frames, since the first may be a helper that many kernels misuse."""
    return cause.shown.failure.backtrace[:2]


def _by_missing_check(first: Cause, second: Cause) -> float | None:
    """Compare causes that are invalid calls, by the rule that the backend failed to check."""
    checks = {(cause.case.invalid or "").partition("_")[0] for cause in (first, second)}
    if checks == {""}:
        return None
    if len(checks) > 1:
        return DIFFERENT
    return SAME if are_comparable(first, second) else None


def _by_state(first: Cause, second: Cause) -> float | None:
    """Join causes that depend on earlier calls with each other, and with no other kind."""
    if "state" not in (first.kind, second.kind):
        return None
    return SAME if first.kind == second.kind and are_comparable(first, second) else DIFFERENT


def _by_size(first: Cause, second: Cause) -> float | None:
    """Keep causes that need a huge array apart from the others, and join them within an op."""
    if first.case.has_huge_array != second.case.has_huge_array:
        return DIFFERENT
    return SAME if first.case.has_huge_array and first.case.op == second.case.op else None


def _by_place(first: Cause, second: Cause) -> float | None:
    """Compare causes by where they happen: a branch, native frames or a line of Python."""
    ours, theirs = first.shown.failure, second.shown.failure
    if first.branch and first.branch == second.branch:
        return SAME
    if ours.backtrace and theirs.backtrace:
        if _frames(first) == _frames(second):
            return SAME
        if first.case.op != second.case.op:
            return _WORTH_A_HINT / 2 if ours.backtrace[0] == theirs.backtrace[0] else DIFFERENT
    elif ours.signal and theirs.signal and ours.place and theirs.place:
        return SAME if (ours.signal, ours.place) == (theirs.signal, theirs.place) else DIFFERENT
    elif (
        first.kind == second.kind
        and first.kind in ("crash", "timeout")
        and ours.stable_message == theirs.stable_message
    ):
        # Nothing says where it happens, so one symptom is all there is to go by.
        return SAME if first.case.op == second.case.op else None
    return None


def _by_error(first: Cause, second: Cause) -> float | None:
    """Compare two exceptions, or two wrong dtypes, by their text and the line that raised."""
    ours, theirs = first.shrunk.failure, second.shrunk.failure
    if {first.kind, second.kind} == {"error", "timeout"}:
        return DIFFERENT
    if first.kind != second.kind or first.kind not in ("error", "dtype"):
        return None
    # An adapter raises a runtime's error from a line of its own for each op.
    is_in_other_op = first.case.op != second.case.op and are_comparable(first, second)
    if ours.headline != theirs.headline or not (ours.place == theirs.place or is_in_other_op):
        return DIFFERENT
    return SAME if ours.stable_message == theirs.stable_message else None


def _by_explanation(first: Cause, second: Cause) -> float | None:
    """Join causes that the same mistake or the same convention explains."""
    if first.telling_key and first.telling_key == second.telling_key:
        return SAME
    # A gradient is never given NaN, so it may show only a part of the forward op's conventions.
    for whole, part in ((first, second), (second, first)):
        if whole.telling_key in part.explanations and part.telling_key:
            by_key = explanations_of(part.case.op)
            if by_key[whole.telling_key].choices.keys() & by_key[part.telling_key].choices.keys():
                return SAME
    return None


_RULES = (_by_missing_check, _by_state, _by_size, _by_place, _by_error, _by_explanation)
