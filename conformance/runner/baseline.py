"""--baseline: compares a run with an earlier report, for fixed and worse findings and branches."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from ...reports.errors import ReportError
from ...reports.finding_text import finding_line
from ...reports.record import Comparison, Result, SourceFile
from ...reports.store import read_results
from ..diagnosis.signatures import shows_in_one_call
from .excuses import Excuses


class Baseline:
    def __init__(self, path: str | Path) -> None:
        """Read the report at once, since this run may overwrite it. Raise ReportError if bad."""
        self._path = path
        try:
            self._results = read_results(path)
        except ReportError as error:
            raise ReportError(f"--baseline takes an earlier run's report folder: {error}") from None

    def result_for(self, backend: str) -> Result:
        """Return a backend's earlier result. Raise ValueError if there is no finished one."""
        named = [result for result in self._results if result.backend == backend]
        if not named:
            names = ", ".join(result.backend for result in self._results)
            raise ValueError(f"the baseline {self._path} has no result for {backend}, only {names}")
        if named[0].unfinished:
            raise ValueError(f"the baseline {self._path} is of a run that did not end")
        return named[0]

    def compare(self, result: Result, excuses: Excuses) -> Comparison:
        """Return what has become of each earlier finding, and the branches gained and lost."""
        old = self.result_for(result.backend)
        comparison = Comparison()
        failing = {op for finding in result.findings for op in finding.ops}
        for finding in old.findings:
            of_finding = [excuse for excuse in excuses.all if excuse.source is finding]
            comparison.is_rough |= any(excuse.signature.is_rough for excuse in of_finding)
            # No single case shows a leak or spoiled state, so it is gone if its op has no finding.
            gone = [
                excuse.state == "gone"
                or not (shows_in_one_call(excuse.signature) or excuse.signature.op in failing)
                for excuse in of_finding
            ]
            if worse := [excuse.worse_in for excuse in of_finding if excuse.worse_in]:
                comparison.worse[finding_line(finding)] = worse[0]
            elif any(excuse.count for excuse in of_finding):
                continue
            elif held := [excuse.signature for excuse in of_finding if excuse.state == "holds"]:
                if held[0].op in failing:  # or else a known deviation has taken it
                    case = f"{held[0].witness}, which now fails in another way"
                    comparison.worse[finding_line(finding)] = case
            elif sum(gone) == len(finding.signatures) > 0:
                comparison.fixed.append(finding_line(finding))
            else:
                comparison.unchecked.append(finding_line(finding))
        # A run that was cut short has not had the chance to take a branch.
        before = {} if any(op.cut_short for op in result.ops) else _branches(old.coverage)
        for key, (place, taken) in _branches(result.coverage).items():
            if key in before and taken != before[key][1]:
                (comparison.gained if taken else comparison.lost).append(place)
        return comparison


def _branches(files: Sequence[SourceFile]) -> dict[object, tuple[str, bool]]:
    """Return each branch's description, and whether it was taken.

    The keys go by the text of the line and not its number, so an edit above it changes nothing.
    """
    branches: dict[object, tuple[str, bool]] = {}
    seen: Counter[object] = Counter()
    for file in files:
        texts = dict(enumerate(file.text.split("\n"), 1))
        for line in file.lines:
            for branch in line.branches:
                key = file.path, texts.get(line.line, "").strip(), branch.label
                seen[key] += 1
                place = f"{file.path}, line {line.line}: {branch.label}"
                branches[key, seen[key]] = place, branch.count > 0
    return branches
