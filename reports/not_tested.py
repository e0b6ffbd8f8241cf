"""What a run did not test, in the words that the terminal and the pages share.

A certificate has to name its limits: what the backend does not declare, what its `supports` method
rules out, what it refused, and what the user's flags left out.
"""

from collections import Counter
from collections.abc import Iterator, Mapping

from .condition import Condition, Has, Lacks
from .record import TAKEN_FOR, OpResult, Result
from .text import plural

_LONGEST_SUMMARY = 160  # characters, which is about two lines at the top of a certificate


def has_limits(op: OpResult) -> bool:
    """Return whether the backend's `supports` rules out some calls of this op."""
    return bool(op.left_out or op.leaves_out_more or op.limits or op.out_of_scope)


def left_out(result: Result) -> list[str]:
    """Return what `supports` rules out, with a text for each group of ops that share limits."""
    return [f"{ops}: {words}" if ops else words for ops, words in _limits_by_ops(result)]


def left_out_lines(result: Result) -> list[str]:
    """Return the same as `left_out`, as lines for the terminal, where they have no heading."""
    if not any(op.left_out or op.leaves_out_more for op in result.ops):
        return [f"left out: {words}" for words in left_out(result)]  # an older result's words
    cause = "the API or the signature" if TAKEN_FOR in result.environment else "supports()"
    return [
        f"not tested{f' in {ops}' if ops else ''}, as {cause} rules it out: {words}"
        for ops, words in _limits_by_ops(result)
    ]


def left_out_in_short(result: Result) -> str:
    """Return one sentence on what the backend does not declare, and what `supports` rules out."""
    counts = [plural(len(names), what[:-1]) for what, names in result.absent.items() if names]
    parts = [f"{', '.join(counts)} that the backend does not declare"] if counts else []
    limits = left_out(result)
    if len("; ".join(limits)) > _LONGEST_SUMMARY:
        limits = [f"some settings of {plural(sum(map(has_limits, result.ops)), 'op')}"]
    return "; ".join(filter(None, [*parts, ". ".join(limits)]))


def absent_remark(result: Result, what: str) -> str:
    """Return what a list of undeclared views or layouts means, which few would see in the names."""
    if what == "views":
        return ", so no input with such strides"
    lacks_channels_last = any(name.endswith("C") for name in result.absent[what])
    has_channels_last = any(name.endswith("C") for name in result.layouts)
    if what == "layouts" and lacks_channels_last and not has_channels_last:
        return ", so nothing with channels last"
    return ""


def not_reached(result: Result) -> str:
    """Return what --max-work kept out of the run, or nothing if there was no such limit."""
    if "max-work" not in result.filters:
        return ""
    text = f"cases with more than {int(result.filters['max-work'][0]):,} taps"
    if blocks := max((op.most_blocks for op in result.ops), default=0):
        text += f", and launches of more than {plural(blocks, 'block')}"
    return text


def filtered_out(result: Result, flag: str) -> list[str]:
    """Return what one flag of `result.filters` kept out of the run."""
    values = result.filters[flag]
    if flag == "only":
        return [f"the cases that do not meet: {condition}" for condition in values]
    if flag == "skip":
        return [f"the cases that meet: {condition}" for condition in values]
    return [not_reached(result) if flag == "max-work" else f"all but {', '.join(values)}"]


def out_of_scope(result: Result) -> dict[tuple[str, ...], list[str]]:
    """Return the ops, grouped by the traits that `supports` rules out for them."""
    groups: dict[tuple[str, ...], list[str]] = {}
    for op in result.ops:
        if op.out_of_scope:
            groups.setdefault(tuple(op.out_of_scope), []).append(op.op)
    return groups


def refusals(result: Result) -> dict[str, dict[str, int]]:
    """Return the number of refused cases, by reason and then by op."""
    groups: dict[str, dict[str, int]] = {}
    for op in result.ops:
        for reason, count in op.refusals.items():
            groups.setdefault(reason, {})[op.op] = count
    return groups


def not_judged(result: Result) -> list[str]:
    """Return a sentence for each limit that kept cases from being judged."""
    counts = sum((Counter(op.not_judged) for op in result.ops), Counter[str]())
    return [f"{plural(count, 'case')}, as {reason}" for reason, count in counts.items()]


def _limits_by_ops(result: Result) -> Iterator[tuple[str, str]]:
    """Yield the names of ops that share their limits, or "" for all ops, with those limits."""
    groups: dict[object, list[OpResult]] = {}
    for op in filter(has_limits, result.ops):
        stored_words = frozenset(op.limits or op.out_of_scope)
        groups.setdefault((frozenset(op.left_out), op.leaves_out_more, stored_words), []).append(op)
    for ops in groups.values():
        names = ", ".join(op.op for op in ops) if len(ops) < len(result.ops) else ""
        yield names, _limits_text(ops[0], result.meanings)


def _limits_text(op: OpResult, meanings: Mapping[str, str]) -> str:
    parts = [_explained(condition, meanings) for condition in op.left_out]
    if op.leaves_out_more:
        parts.append("some other combinations" if parts else "some combinations of settings")
    # An older result has no conditions, but words such as "no padding", or only traits.
    return "; ".join(parts) or ", ".join(op.limits or [f"no {name}" for name in op.out_of_scope])


def _explained(condition: Condition, meanings: Mapping[str, str]) -> str:
    """Return a condition as it is typed, with its meaning in brackets if it is a single trait."""
    match condition.terms:
        case (Has((trait,)),) if trait in meanings:
            return f"{condition} ({meanings[trait]})"
        case (Lacks(trait),) if trait in meanings:
            return f"{condition} ({trait} means {meanings[trait]})"
    return str(condition)
