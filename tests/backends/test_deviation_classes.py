"""What the shipped files and docs/runtimes.md say of other runtimes. None need be installed."""

import re
from collections import Counter

import pytest
from support import CHECKOUT

from poolcert.conformance.diagnosis.known_deviations import SHIPPED, read_known
from poolcert.conformance.diagnosis.signatures import is_fatal
from poolcert.reports.record import NATURES

ENTRIES = {file.stem: read_known(file) for file in sorted(SHIPPED.glob("*.toml"))}
each_runtime = pytest.mark.parametrize("runtime", ENTRIES)


def deviations(runtime):
    return {
        (entry.reason.rpartition(" (")[0], entry.nature, entry.source) for entry in ENTRIES[runtime]
    }


def rows_under(heading):
    """The rows of the tables between this heading and the next, as lists of cells."""
    page = (CHECKOUT / "docs/runtimes.md").read_text(encoding="utf-8")
    (section,) = [part for part in re.split(r"^#+ ", page, flags=re.M) if part.startswith(heading)]
    lines = [line for line in section.splitlines() if line.startswith("| ")]
    return [[cell.strip(" `") for cell in line.split("|")[1:-1]] for line in lines]


@each_runtime
def test_every_entry_has_a_class_and_a_source(runtime):
    for entry in ENTRIES[runtime]:
        assert entry.nature in NATURES, entry.reason
        assert entry.source.strip(), entry.reason
        assert is_fatal(entry.signature) == (entry.nature == "crash"), entry.reason


@each_runtime
def test_entries_with_one_reason_agree(runtime):
    claims = {(entry.reason, entry.nature, entry.source) for entry in ENTRIES[runtime]}
    reasons = Counter(reason for reason, *_ in claims)
    assert [reason for reason, count in reasons.items() if count > 1] == []


def test_the_counts_in_the_docs_are_those_of_the_files():
    counts = {name: Counter(nature for _, nature, _ in deviations(name)) for name in ENTRIES}
    counts["All"] = sum(counts.values(), Counter())
    rows = rows_under("Known deviations")
    rows = rows[rows.index(["Runtime", "Version", *NATURES, "All"]) + 1 :]
    assert {name: list(map(int, numbers)) for name, _, *numbers in rows} == {
        name: [*(count[nature] for nature in NATURES), count.total()]
        for name, count in counts.items()
    }


def test_the_docs_have_a_row_for_each_deviation():
    _, *rows = rows_under("Each deviation")
    assert Counter((runtime, nature) for runtime, nature, _ in rows) == Counter(
        (runtime, nature) for runtime in ENTRIES for _, nature, _ in deviations(runtime)
    )
