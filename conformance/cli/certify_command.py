"""`poolcert certify`: judges each backend or kernel file in turn, and prints its result."""

import sys
from collections.abc import Sequence
from contextlib import closing, nullcontext, redirect_stdout
from dataclasses import replace

from rich.console import Console

from ...backends.discovery import check_spec
from ...backends.errors import LoadError, LoadTimeout, NoKernel
from ...reports.json_line import json_line
from ...reports.record import Result
from ...reports.terminal import print_result
from ...reports.text import one_line
from ..diagnosis.failures import Failed
from ..execution.launcher import Launcher
from ..planning.settings import Settings
from ..runner.engine import execute
from ..runner.plan import prepare
from ..runner.report import Report
from .folders import Kernel, earlier_result, files_beside, fingerprint
from .progress import print_address, progress_display

_DOES_NOT_LOAD = 2  # the exit code


def certify_all(kernels: Sequence[Kernel], settings: Settings, as_json: bool) -> list[Result]:
    """Certify the kernels, and return the results. With `as_json`, only JSON goes to stdout."""
    out = str(settings.out)
    lines = sys.stdout
    report = Report(out, has_many=any(kernel.name for kernel in kernels))
    results: list[Result] = []
    with redirect_stdout(sys.stderr) if as_json else nullcontext(), closing(Launcher()) as launcher:
        console = Console(highlight=False)
        try:
            for kernel in kernels:
                digest = fingerprint(kernel, settings) if kernel.name else ""
                earlier = earlier_result(kernel, digest, out) if digest else None
                try:
                    result = earlier or _certified(kernel, settings, digest, report, launcher)
                except LoadError as error:
                    if isinstance(error, NoKernel) and kernel.is_imported:
                        continue  # It is a helper of the others.
                    if not (kernel.name or as_json):
                        raise
                    result = _unloaded(kernel, error, settings, digest)
                    report.write(result)
                results.append(result)
                if as_json:
                    file = kernel.spec.location or str(kernel.spec)
                    print(
                        json_line(result, file, out, is_reused=bool(earlier)),
                        file=lines,
                        flush=True,
                    )
                elif earlier:
                    print(one_line(f"{result.backend}: {result.verdict}, as in the last run"))
                else:
                    print_result(result, console, out)
                if result.interrupted:
                    break
                if kernel == kernels[0] != kernels[-1] and not kernel.name:
                    print_address(out, "Report so far")
        finally:
            if results:
                report.finish(results)
                print_address(out)
    return results


def _certified(
    kernel: Kernel, settings: Settings, digest: str, report: Report, launcher: Launcher
) -> Result:
    check_spec(kernel.spec)
    with progress_display(kernel.name or str(kernel.spec), visible=settings.jobs != 0) as progress:
        plan = prepare(kernel.spec, replace(settings, name=kernel.name), progress, launcher)
        return execute(replace(plan, fingerprint=digest), report, progress, _print_first_failure)


def _unloaded(kernel: Kernel, error: LoadError, settings: Settings, digest: str) -> Result:
    """Return the result of a kernel that does not load. It replaces any earlier certificate."""
    spec = str(kernel.spec)
    reasons = [f"it does not load: {error}"]
    result = Result(
        kernel.name or spec, "incomplete", spec=spec, level=settings.level, exit_code=_DOES_NOT_LOAD
    )
    # Only a hang is worth remembering. Any other attempt is quick, and its cause may lie anywhere.
    if isinstance(error, LoadTimeout) and digest:
        result = replace(result, fingerprint=digest, files_read=files_beside(kernel))
    return replace(result, reasons=reasons, shortfalls=reasons)


def _print_first_failure(failed: Failed) -> None:
    """Tell the user early. It goes to stderr, so that stdout still starts with the verdict."""
    text = f"first failure: {failed.failure.message[:200]}, in {failed.case.id[:300]}"
    print(one_line(text), file=sys.stderr, flush=True)
