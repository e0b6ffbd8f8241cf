"""Prints a result in the terminal: the verdict, a table of ops, the limits, and the findings."""

from collections.abc import Iterator
from pathlib import Path

from rich.console import Console
from rich.table import Table
from rich.text import Text

from . import claims, coverage_claims, fallbacks, not_tested
from .finding_text import finding_line, finding_text
from .layer_table import layer_table
from .layout import backend_folder
from .record import EMULATION, NOT_TESTED, REFUSED_OPS, RUNS_ON, TAKEN_FOR, Result
from .text import one_line, plural, visible
from .totals import branch_totals, counted_functions, never_entered, was_entered

# These keep a result within a screen or two. The certificate has all that they cut.
FINDINGS_IN_FULL = 3
_MOST_LINES_OF_A_KIND = 4
_MOST_NAMES = 5
_MOST_BASELINE_CHANGES = 10

_COLOURS = {
    "certified": "green",
    "passed": "green",
    "known": "cyan",
    "failed": "red",
    "incomplete": "yellow",
}


def print_result(result: Result, console: Console, out_dir: str | Path | None = None) -> None:
    """Print the verdict and what led to it. `out_dir` is where the report was written."""
    _print(console, _verdict_line(result))
    if result.ops:
        console.print(_op_table(result))
    if result.model:
        _print(console, Text(one_line(f"  model {result.model}, {claims.layer_summary(result)}")))
    if result.layers:
        console.print(layer_table(result))
    limits = _shortened(not_tested.left_out_lines(result), "not tested")
    remarks = [
        f"{key}: {result.environment[key]}"
        for key in (TAKEN_FOR, NOT_TESTED, REFUSED_OPS, RUNS_ON, EMULATION)
        if key in result.environment
    ]
    for line in [
        *remarks,
        *limits,
        *_evidence_lines(result),
        *_coverage_lines(result),
        *result.reasons,
    ]:
        _print(console, Text("  " + visible(line).replace("\n", "\n    ")))
    _print_findings(result, console, out_dir)
    for line in _closing_lines(result):
        _print(console, Text(one_line(line)))
    console.print()


def _print(console: Console, text: Text) -> None:
    # Text is never read as markup, and soft wrapping keeps a command whole for copying.
    console.print(text, soft_wrap=True)


def _verdict_line(result: Result) -> Text:
    return Text.assemble(
        (f"{one_line(result.backend)}: ", "bold"),
        (result.verdict, f"bold {_COLOURS[result.verdict]}"),
        one_line(f" ({'; '.join(claims.scope(result))}), {claims.case_summary(result)}"),
        f" in {result.seconds:.1f} s" if result.seconds else "",
    )


def _op_table(result: Result) -> Table:
    """Return a row for each op. A column of counts is left out if all of them are 0."""
    columns = {
        "passed": [op.counts.passed for op in result.ops],
        "failed": [op.counts.failed for op in result.ops],
        "known": [op.counts.known for op in result.ops],
        "refused": [op.counts.unsupported for op in result.ops],
        "fell back": [op.counts.fell_back for op in result.ops],
        "not judged": [op.counts.over_limit for op in result.ops],
    }
    columns = {name: counts for name, counts in columns.items() if name == "passed" or any(counts)}
    table = Table(box=None, padding=(0, 0, 0, 2), header_style="dim")
    table.add_column("op", overflow="fold")
    for name in columns:
        table.add_column(name, justify="right", overflow="fold")
    table.add_column(overflow="fold")
    for op, *counts in zip(result.ops, *columns.values(), strict=True):
        verdict = claims.op_verdict(result, op)
        word = Text("ok" if verdict == "passed" else verdict, _COLOURS[verdict])
        table.add_row(Text(one_line(op.op)), *(f"{count:,}" for count in counts), word)
    return table


def _evidence_lines(result: Result) -> list[str]:
    """Return the lines that say where a right answer is no evidence that a kernel ran."""
    lines = [
        f"fell back, and not counted as passed: {text}" for text in fallbacks.sentences(result)
    ]
    lines = _shortened(lines, "fell back")
    refused = [
        f"refused: {plural(sum(counts.values()), 'case')}: {reason}"
        for reason, counts in not_tested.refusals(result).items()
    ]
    lines += _shortened(refused, "refused")
    lines += [f"not judged: {text}" for text in not_tested.not_judged(result)]
    if result.never_launched:
        lines.append(f"not tested, as no case launched it: {_first_names(result.never_launched)}")
    if plain := fallbacks.ops_without_kernel(result):
        lines.append(f"passed as plain code, with no kernel: {_first_names(plain)}")
    if beyond := not_tested.not_reached(result):
        lines.append(f"not reached: {beyond}")
    return lines


def _coverage_lines(result: Result) -> list[str]:
    """Return the line with the branch coverage, and then the lines that limit it."""
    totals = branch_totals(result)
    line = f"coverage: {coverage_claims.coverage_claim(result)}"
    if totals.measured:
        branches = f"{totals.taken:,}/{totals.total:,} branches, " if totals.total else ""
        line += f" ({branches}{totals.lines_run:,}/{totals.lines:,} lines)"
    elif not result.coverage:
        line += f" ({coverage_claims.why_unmeasured(result)})"
    limits = [f"  adapter only: {result.adapter_only}"] if result.adapter_only else []
    limits += [
        f"  {source.path} is not measured: {source.unmeasured}"
        for source in result.coverage
        if source.unmeasured
    ]
    limits += [f"  {source.path}: {source.note}" for source in result.coverage if source.note]
    limits += [f"  {note}" for note in coverage_claims.notes(result)]
    return [line, *limits, *_function_lines(result)]


def _function_lines(result: Result) -> list[str]:
    """Return the lines that say what the figures are about, if they leave out some functions."""
    functions = [function for source in result.coverage for function in source.functions]
    lines = []
    if not all(function.counts for function in functions):
        counted = sorted(counted_functions(result), key=lambda row: -row.totals.total)
        if names := [row.function.name for row in counted]:
            lines.append(f"  the figures are for: {_first_names(names)}")
    unentered = coverage_claims.unentered_words(result)
    unentered_files = []
    for source in result.coverage:
        # Another arm of an `#if` may define a function again, under the name of one that ran.
        entered = {function.name for function in source.functions if function.calls}
        names = [
            f"the {function.name} at line {function.line}"
            if function.name in entered
            else function.name
            for function in never_entered(source)
        ]
        if names and not (was_entered(source) or any(f.counts for f in source.functions)):
            unentered_files.append(source.path)
        elif names:
            lines.append(f"  {unentered} in {source.path}: {_first_names(names)}")
    lines = _shortened(lines, f"  {unentered}")
    if unentered_files:
        lines.append(f"  files {unentered}: {_first_names(unentered_files)}")
    return lines


def _shortened(lines: list[str], label: str) -> list[str]:
    """Return the first few lines, and a pointer to the certificate if there are more."""
    if len(lines) <= _MOST_LINES_OF_A_KIND:
        return lines
    return [*lines[: _MOST_LINES_OF_A_KIND - 1], f"{label}: more, as the certificate says"]


def _first_names(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMES:,} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(names[:_MOST_NAMES]) + more


def _closing_lines(result: Result) -> Iterator[str]:
    """Yield what --detect-profile, --baseline and --fail-on have to say after the findings."""
    if result.detected:
        left = plural(len(result.findings), "finding") if result.findings else "nothing"
        yield from ("", f"The closest profile, which leaves {left}:", f"    {result.detected}")
    if (baseline := result.baseline) is not None:
        marks = [finding.against_baseline for finding in result.findings]
        gained = plural(len(baseline.gained), "branch", "branches")
        branches = f"; {gained} gained, {len(baseline.lost)} lost"
        yield ""
        yield (
            f"Against the baseline: {marks.count('new')} new, {len(baseline.fixed)} fixed, "
            f"{marks.count('unchanged')} unchanged"
            + (branches if baseline.gained or baseline.lost else "")
        )
        lists = {
            "worse, and so new": [f"{old}; see {case}" for old, case in baseline.worse.items()],
            "fixed": baseline.fixed,
            "not checked": baseline.unchecked,
            "branch no longer taken": baseline.lost,
        }
        for label, texts in lists.items():
            yield from (f"  {label}: {text}" for text in texts[:_MOST_BASELINE_CHANGES])
        if baseline.is_rough:
            yield "  An earlier version wrote the baseline, with rough conditions: write it again."
    if result.fail_on and result.findings and result.exit_code != 1:
        yield from ("", f"No finding is of a kind that fails the run: {', '.join(result.fail_on)}")


def _print_findings(result: Result, console: Console, out_dir: str | Path | None) -> None:
    """Print the first few findings and all new ones in full, and the others in two lines."""
    folder = None if out_dir is None else backend_folder(out_dir, result.backend)
    for number, finding in enumerate(result.findings, 1):
        if number <= FINDINGS_IN_FULL + 1:
            console.print()
        if number <= FINDINGS_IN_FULL or finding.against_baseline == "new":
            text = finding_text(finding, folder, result)
        else:
            text = (
                f"{finding_line(finding)}\n  {one_line(f'{finding.severity:11} {finding.case_id}')}"
            )
        label = f"Finding {number} of {len(result.findings)}: "
        _print(console, Text.assemble((label, "bold red"), text))
