"""Known deviations for display, grouped by reason: one often needs an entry for each op."""

from collections import Counter
from dataclasses import dataclass

from .record import NATURES, Deviation, Result
from .text import plural

# Short enough for a label. NATURES has the meanings.
_LABELS = {"spec": "against its specification", "crash": "crash", "unspecified": "unspecified"}


@dataclass
class Known:
    """One known deviation, with all the entries of the file that give its reason."""

    reason: str
    entries: list[Deviation]

    @property
    def nature(self) -> str:
        """The first class of NATURES that an entry has, if any has one."""
        return next(
            (key for key in NATURES if any(entry.nature == key for entry in self.entries)), ""
        )

    @property
    def label(self) -> str:
        return _LABELS.get(self.nature, "")

    @property
    def meaning(self) -> str:
        return f"the backend {NATURES[self.nature]}" if self.nature else ""

    @property
    def ops(self) -> list[str]:
        return list(dict.fromkeys(entry.op for entry in self.entries))

    @property
    def sources(self) -> list[str]:
        return list(dict.fromkeys(entry.source for entry in self.entries if entry.source))

    @property
    def cases(self) -> int:
        return sum(entry.cases for entry in self.entries)


def known_deviations(result: Result) -> list[Known]:
    """Return the deviations that still hold, in the order of their classes."""
    groups: dict[str, Known] = {}
    for entry in result.deviations:
        if not (entry.stale or entry.worse_in):
            groups.setdefault(entry.reason, Known(entry.reason, [])).entries.append(entry)
    return sorted(groups.values(), key=lambda known: [*NATURES, ""].index(known.nature))


def bugs_in_short(result: Result) -> str:
    """Return how many different bugs the findings and the known deviations come to."""
    distinct = [finding for finding in result.findings if not finding.resembles]
    known = known_deviations(result)
    # What differs only where nothing is specified is no bug.
    known_bugs = [deviation for deviation in known if deviation.nature != "unspecified"]
    text = plural(len(distinct) + len(known_bugs), "different bug")
    if known_bugs:
        text += f", {len(known_bugs):,} of them known"
    if everyday := sum(finding.is_wrong_on_ordinary_input for finding in distinct):
        text += f". Findings with a wrong value on ordinary input: {everyday:,}"
    if twins := len(result.findings) - len(distinct):
        text += f". Not counted: {plural(twins, 'finding')} that may repeat another"
    return text


def by_class(known: list[Known]) -> str:
    """Return counts such as "3 against its specification, 2 unspecified", if any has a class."""
    counts = Counter(deviation.nature for deviation in known)
    if not any(counts):
        return ""
    labels = _LABELS | {"": "without a class"}
    if counts["crash"] > 1:
        labels["crash"] = "crashes"
    return ", ".join(f"{count} {labels[nature]}" for nature, count in counts.items())
