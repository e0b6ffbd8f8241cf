"""The merging alone, on causes that are made by hand."""

import itertools
from dataclasses import replace

import pytest

from poolcert.conformance import Case
from poolcert.conformance.diagnosis.cause import Bug, Cause
from poolcert.conformance.diagnosis.failures import Failed
from poolcert.conformance.diagnosis.merging import DIFFERENT, bugs_among, joined, regrouped
from poolcert.conformance.diagnosis.signatures import is_same_bug
from poolcert.conformance.execution.failure import Failure
from poolcert.reports.condition import Condition

CRASH = Failure("crash", "segmentation fault", signal=11)
ERROR = Failure("error", "raised KeyError: 3", place="k.py, line 5", headline="raises KeyError")
VALUE = Failure("value", "output[0] is 2, expected 1")


def cause(failure, op="avg_pool", channels=1, **fields):
    failed = Failed(Case.from_id(f"{op}/float32/1x{channels}x2x2/ramp.0/kernel=2"), failure)
    return Cause(failed, failed, [failed], **fields)


@pytest.mark.parametrize(
    ("first", "second", "bugs"),
    [
        (cause(ERROR), cause(ERROR._replace(message="raised KeyError: 70"), "max_pool"), 1),
        (cause(ERROR), cause(ERROR._replace(place="k.py, line 9")), 2),
        (cause(ERROR), cause(ERROR._replace(headline="raises TypeError"), "max_pool"), 2),
        (*(cause(CRASH._replace(backtrace=("k.c:4",)), op) for op in ("avg_pool", "max_pool")), 1),
        (
            cause(CRASH._replace(backtrace=("k.c:4",))),
            cause(CRASH._replace(backtrace=("k.c:8",)), "max_pool"),
            2,
        ),
        (*(cause(VALUE, op, explanation="undilated") for op in ("avg_pool", "max_pool")), 1),
        (*(cause(VALUE, op, branch=("k.py", 3, 0, "true")) for op in ("avg_pool", "l2_pool")), 1),
        (cause(VALUE), cause(VALUE._replace(kind="state")), 2),
    ],
)
def test_what_is_certain(first, second, bugs):
    assert len(bugs_among([first, second])) == len(bugs_among([second, first])) == bugs


@pytest.mark.parametrize(
    ("first", "second", "fields", "bugs"),
    [
        ("padded", "padded", {}, 1),
        ("padded", "padded and dilated", {}, 2),
        ("always", "always", {}, 2),
        ("padded", "padded", {"explanation": "undilated"}, 2),
        ("padded", "padded", {"branch": ("k.py", 3, 0, "true")}, 2),
    ],
)
def test_bugs_that_come_out_with_one_condition_are_joined(first, second, fields, bugs):
    causes = [
        cause(VALUE, trigger=Condition.parse(first)),
        cause(VALUE, trigger=Condition.parse(second), **fields),
    ]
    grouped = regrouped({Bug([own]): own.signature for own in causes})

    assert len(grouped) == bugs
    assert [own for bug in grouped for own in bug.causes] == causes


def groups_with(odds):
    causes = [cause(VALUE) for _ in range(3)]
    links = dict(zip(itertools.combinations(causes, 2), odds, strict=True))
    links |= {pair[::-1]: link for pair, link in links.items()}
    groups = joined([(single,) for single in causes], links)
    return sorted(sorted(map(causes.index, group)) for group in groups)


def test_weak_links_make_no_chain():
    assert groups_with([2, 1, 1]) == [[0, 1, 2]]
    assert groups_with([2, -6, 1]) == [[0, 1], [2]]
    assert groups_with([2, DIFFERENT, 9]) == [[0], [1, 2]]


@pytest.mark.parametrize(
    ("when", "channels", "is_same"),
    [("channels >= 9", 9, True), ("batch == 1 and channels <= 2", 1, False), ("always", 1, False)],
)
def test_two_shards_have_one_bug_if_one_covers_the_others_witness(when, channels, is_same):
    ours = cause(VALUE, channels=8, trigger=Condition.parse("channels >= 8"))
    theirs = cause(VALUE, channels=channels, trigger=Condition.parse(when))
    raising = replace(theirs, shrunk=Failed(theirs.case, ERROR))

    assert is_same_bug(ours.signature, theirs.signature) == is_same
    assert not is_same_bug(ours.signature, raising.signature)
