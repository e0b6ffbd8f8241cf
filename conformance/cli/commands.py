"""What each command does. Each imports what it alone needs, to keep the others quick to start."""

import argparse
import faulthandler
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...backends.discovery import check_spec
from ...backends.spec import Spec
from ...reports.layout import INDEX
from ...reports.record import Result
from ...reports.text import one_line
from ..execution.backend_spec import BackendSpec
from ..planning.settings import Settings, flags_of
from .init_command import write_starter

if TYPE_CHECKING:
    from ..diagnosis.failures import Failed
    from ..runner.plan import Progress

DEFAULT_BACKENDS = (Spec("numpy"), Spec("numba"), Spec("gl"))
EXPORTED_CASES = 1_000  # without --level and --max-cases

_STDERR = 2  # the descriptor, which stays valid if `sys.stderr` is replaced


def run_certify(args: argparse.Namespace) -> int:
    """Certify each backend in turn, print its result, and return the worst exit code."""
    from rich.console import Console

    from ...reports.terminal import print_result
    from ..runner.engine import execute
    from ..runner.plan import prepare
    from ..runner.report import Report

    named = [*map(Spec.parse, args.backends), *_programs(args)]
    specs = list(dict.fromkeys(named or DEFAULT_BACKENDS))
    with BackendSpec(specs[0]).importing_for_unknown_ops():
        settings = _settings(args)
    for spec in specs:
        check_spec(spec)
    report = Report(args.out)
    console = Console(highlight=False)
    results: list[Result] = []
    try:
        for spec in specs:
            with _progress_bar(str(spec), visible=args.jobs != 0) as progress:
                plan = prepare(spec, settings, progress)
                results.append(execute(plan, report, progress, _print_first_failure))
            print_result(results[-1], console, args.out)
            if results[-1].interrupted:
                break
            if spec == specs[0] != specs[-1]:
                _print_address(args.out, "Report so far")
    finally:
        if results:
            _print_address(args.out)
    # A plain run certifies what this machine has, and says what the rest would need.
    available = [result for result in results if not result.unavailable]
    return _exit_code(available if available and not named else results)


def run_replay(args: argparse.Namespace) -> int:
    """Run the given cases in order on one backend, and print how each fares."""
    from ..replay import reproduce

    if args.exec is None:
        backend = Spec.parse(args.backend)
        case_ids = args.case_ids
    else:
        backend = Spec(command=args.exec)
        case_ids = [args.backend, *args.case_ids]  # the first positional word is an id too
    if not case_ids:
        raise ValueError("replay needs a backend, and at least one CASE_ID")
    options = _settings(args).options
    spec = backend.imitating(args.like)
    faulthandler.enable(_STDERR, all_threads=False)  # or a crash would end the process in silence
    return reproduce(spec, case_ids, options=options, sanitize=args.sanitize, device=args.device)


def run_report(args: argparse.Namespace) -> int:
    """Merge stored results into one site, without running any kernel."""
    from rich.console import Console

    from ...reports.pages import write_site
    from ...reports.store import read_results
    from ...reports.terminal import print_result
    from ..runner.merge_shards import merge

    settings = _settings(args)
    stored = [result for folder in args.folders for result in read_results(folder)]
    results = merge(stored, settings.fail_under)
    console = Console(highlight=False)
    write_site(results, args.out)
    for result in results:
        print_result(result, console, args.out)
    _print_address(args.out)
    return _exit_code(results)


def run_bench(args: argparse.Namespace) -> int:
    """Time the backends, and write the page. A wrong answer makes the exit code 1."""
    from rich.console import Console

    from ...reports.benchmark_page import check_benchmark_dir, write_benchmark
    from ...reports.benchmark_terminal import print_benchmark
    from .bench.command import bench, select_work
    from .bench.timing import Clock

    work = select_work(args.op, args.layout)
    clock = Clock(args.seconds, args.cpu_time)
    check_benchmark_dir(args.out)
    with _progress_bar("bench", visible=True) as progress:
        specs = [str(Spec.parse(text).imitating(args.like)) for text in args.backends]
        benchmark = bench(specs, _settings(args).options, work, clock, progress)
    console = Console(highlight=False)
    page = write_benchmark(benchmark, args.out)
    print_benchmark(benchmark, console)
    console.print(f"Report: {page.absolute()}", markup=False, soft_wrap=True)
    return 1 if benchmark.failures() else 0


def run_export(args: argparse.Namespace) -> int:
    """Write cases with their answers, for a test rig that cannot run poolcert."""
    from .export.command import MANIFEST, export

    is_unbounded = args.level is None and args.max_cases is None and args.max_bytes is None
    limit = EXPORTED_CASES if is_unbounded else args.max_cases
    settings = _settings(args, level=args.level or "quick", max_cases=limit)
    programs = map(str, _programs(args))
    print(export(settings, Path(args.out), args.format, args.max_bytes, *programs))
    print(f"Manifest: {Path(args.out, MANIFEST).absolute()}")
    return 0


def run_init(args: argparse.Namespace) -> int:
    print(write_starter(args.kind))
    return 0


def run_list(args: argparse.Namespace) -> int:
    from .list_command import print_listing

    print_listing()
    return 0


def _programs(args: argparse.Namespace) -> list[Spec]:
    """Return the backend that --exec names, as a list that may be empty."""
    return [] if args.exec is None else [Spec(command=args.exec)]


def _settings(args: argparse.Namespace, **changes: Any) -> Settings:
    """Return the settings that the parsed flags stand for."""
    return Settings(**{name: getattr(args, name) for name in flags_of(args.command)} | changes)


def _print_address(out: str, label: str = "Report") -> None:
    print(f"{label}: {Path(out, INDEX).absolute()}")


def _print_first_failure(failed: "Failed") -> None:
    """Tell the user early. It goes to stderr, so that stdout still starts with the verdict."""
    text = f"first failure: {failed.failure.message[:200]}, in {failed.case.id[:300]}"
    print(one_line(text), file=sys.stderr, flush=True)


def _exit_code(results: list[Result]) -> int:
    """Return the exit code for several backends. A failure outranks an incomplete run."""
    codes = {result.exit_code for result in results}
    return 1 if 1 in codes else max(codes, default=0)


@contextmanager
def _progress_bar(name: str, visible: bool) -> Iterator["Progress"]:
    """Yield a function that reports progress. It draws only on a terminal."""
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    if not (visible and console.is_terminal):
        yield lambda stage, done, total: None
        return
    columns = (
        progress.SpinnerColumn(),
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.fields[stage]}", style="dim"),
    )
    with progress.Progress(*columns, console=console, transient=True) as bar:
        task = bar.add_task(name, total=None, stage="starting")
        # Never quite complete, so that the clock runs on through counting and shrinking.
        yield lambda stage, done, total: bar.update(
            task, completed=min(done, total - 1), total=total or None, stage=stage
        )
