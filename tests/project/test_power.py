"""The suite catches the faults of the catalogue, shrinks them, and passes each correct variant."""

import statistics
from functools import cache

import pytest
from catalogue import CORRECT, FAULTS
from power.first_failure import (
    first_failure,
    first_failure_among_all_ops,
    input_size,
    without_sentences,
)
from power.shared_plans import scope_of

from poolcert.conformance import certify
from poolcert.conformance.ops import OPS

pytestmark = pytest.mark.slow

CASES_PER_CORRECT_OP = 200
# This needs scales that no case has, since right kernels overflow on them. docs/power.md says so.
IN_REACH = [name for name in FAULTS if name != "OutputMultiplierAboveOneAborts"]


@pytest.fixture(autouse=True)
def only_verdicts():
    with without_sentences():
        yield


@cache
def quick_findings(name):
    return first_failure(FAULTS[name], "quick").findings


@pytest.mark.parametrize("name", sorted(IN_REACH, key=lambda name: scope_of(FAULTS[name])))
def test_quick_or_else_standard_catches(name):
    assert quick_findings(name) or first_failure_among_all_ops(FAULTS[name]).findings


def test_quick_catches_most():
    missed = [name for name in FAULTS if not quick_findings(name)]
    assert len(missed) <= 0.15 * len(FAULTS), missed


def test_the_median_shrunk_input_can_be_checked_by_hand():
    sizes = [input_size(finding) for name in FAULTS for finding in quick_findings(name)]
    assert statistics.median(sizes) <= 9


@pytest.mark.parametrize("name", CORRECT)
def test_a_correct_variant_passes(name):
    budget = CASES_PER_CORRECT_OP * sum(hasattr(CORRECT[name], op) for op in OPS)
    result = certify(CORRECT[name], level="quick", max_cases=budget, jobs=1, no_coverage=True)
    assert [finding.case_id for finding in result.findings] == []
    assert result.verdict == "certified"
    assert result.counts.passed > budget / 2
