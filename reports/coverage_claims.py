"""What a result may say of its coverage, in the words that the terminal and the pages share."""

from collections.abc import Iterator
from dataclasses import replace

from .record import Result, SourceFile
from .text import percent, plural
from .totals import Totals, branch_totals, was_entered


def coverage_claim(result: Result) -> str:
    """Return the coverage with all that limits it, such as "100% of branches, adapter only"."""
    totals = branch_totals(result)
    if not totals.measured:
        return "not measured"
    parts = [_branch_share(totals)]
    if 0 < totals.taken == totals.total and totals.lines_run < totals.lines:
        parts.append(f"{plural(totals.lines - totals.lines_run, 'line')} not run")
    if totals.never_entered:
        parts.append(f"{plural(totals.never_entered, 'function')} {unentered_words(result)}")
    if result.adapter_only is not None:
        parts.append("adapter only")
    if unmeasured_files := sum(source.unmeasured is not None for source in result.coverage):
        parts.append(f"{plural(unmeasured_files, 'file')} not measured")
    excluded = []
    if totals.excluded:
        excluded.append(plural(totals.excluded, "line"))
    if totals.waived:
        excluded.append(plural(totals.waived, "branch", "branches"))
    if excluded:
        parts.append(f"{' and '.join(excluded)} excluded")
    return ", ".join(parts)


def file_claim(result: Result, source: SourceFile) -> str:
    """Return the same as `coverage_claim`, for one file."""
    if source.unmeasured is None and source.lines and not was_entered(source):
        return unentered_words(result)
    return coverage_claim(replace(result, coverage=[source]))


def notes(result: Result) -> Iterator[str]:
    """Yield a sentence for each kind of case that the counts leave out."""
    if result.uncounted:
        later = plural(result.uncounted, "later case")
        yield f"the counts leave out {later}, since earlier ones had taken every line and branch"
    if result.late_for_counting and branch_totals(result).measured:
        late = plural(result.late_for_counting, "case")
        yield f"the counts leave out {late}, as counting had used its share of --time"
    if _has_deaths(result) and branch_totals(result).measured:
        yield "a case that crashes or hangs leaves no counts, even in the functions that it entered"


def unentered_words(result: Result) -> str:
    """Return what can be said of code without counts, which an uncounted case may have entered."""
    if result.late_for_counting:
        return "entered by no counted case"
    return "entered by no surviving case" if _has_deaths(result) else "never entered"


def _has_deaths(result: Result) -> bool:
    return any(f.backtrace or f.kinds & {"crash", "timeout"} for f in result.findings)


def why_unmeasured(result: Result) -> str:
    """Return the reason why no file of a result has counts."""
    reasons = dict.fromkeys(source.unmeasured for source in result.coverage if source.unmeasured)
    if reasons or result.unmeasured:
        return "; ".join(reasons) or result.unmeasured
    if result.shortfalls or result.unfinished or not result.counts.judged:
        return "the run ended before any code was counted"
    return "the backend names no source files, or --no-coverage was given"


def _branch_share(totals: Totals) -> str:
    if totals.total:
        return f"{percent(totals.taken, totals.total)} of branches"
    if totals.lines:
        return f"no branches, {percent(totals.lines_run, totals.lines)} of lines"
    return "nothing ran"
