"""A run beside an earlier report: the findings that are fixed or worse, and the branches."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from ...reports.finding_text import finding_line
from ...reports.record import Comparison, Result, SourceFile
from ...reports.store import read_results
from ..diagnosis.signatures import shows_in_one_call
from .excuses import Excuses


class Baseline:
    def __init__(self, path: str | Path) -> None:
        """Read at once, since this run's report may take its place. Raises ReportError."""
        self._path = path
        self._results = read_results(path)

    def result_for(self, backend: str) -> Result:
        """Raises ValueError if the report has no whole result for it."""
        named = [result for result in self._results if result.backend == backend]
        if not named:
            names = ", ".join(result.backend for result in self._results)
            raise ValueError(f"the baseline {self._path} has no result for {backend}, only {names}")
        if named[0].unfinished:
            raise ValueError(f"the baseline {self._path} is of a run that did not end")
        return named[0]

    def compare(self, result: Result, excuses: Excuses) -> Comparison:
        old = self.result_for(result.backend)
        comparison = Comparison()
        failing = {op for finding in result.findings for op in finding.ops}
        for finding in old.findings:
            own = [excuse for excuse in excuses.all if excuse.source is finding]
            comparison.is_rough |= any(excuse.signature.is_rough for excuse in own)
            # No one case shows a leak or a lasting state, so only a clean op shows that it is gone.
            gone = [
                excuse.state == "gone"
                or not (shows_in_one_call(excuse.signature) or excuse.signature.op in failing)
                for excuse in own
            ]
            if worse := [excuse.worse_in for excuse in own if excuse.worse_in]:
                comparison.worse[finding_line(finding)] = worse[0]
            elif any(excuse.count for excuse in own):
                continue
            elif held := [excuse.signature for excuse in own if excuse.state == "holds"]:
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
    """By the text of their lines, so that an edit above them changes nothing."""
    found: dict[object, tuple[str, bool]] = {}
    seen: Counter[object] = Counter()
    for file in files:
        texts = dict(enumerate(file.text.split("\n"), 1))
        for line in file.lines:
            for branch in line.branches:
                key = file.path, texts.get(line.line, "").strip(), branch.label
                seen[key] += 1
                place = f"{file.path}, line {line.line}: {branch.label}"
                found[key, seen[key]] = place, branch.count > 0
    return found
