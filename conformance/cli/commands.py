"""What each command does. Each imports what it alone needs, to keep the others quick to start."""

import argparse
import faulthandler
from pathlib import Path
from typing import Any

from ...backends.callables.targets import apis_named
from ...backends.discovery import check_spec
from ...backends.spec import Spec
from ...reports.record import Result
from ..execution.backend_spec import BackendSpec
from ..planning.settings import Settings, flags_of
from .init_command import write_starter
from .progress import print_address, progress_display

DEFAULT_BACKENDS = (Spec("numpy"), Spec("numba"), Spec("gl"))
EXPORTED_CASES = 1_000  # without --level and --max-cases

_STDERR = 2  # the descriptor, which stays valid if `sys.stderr` is replaced


def run_certify(args: argparse.Namespace) -> int:
    """Certify each backend or kernel file in turn, and return the worst exit code."""
    from .certify_command import certify_all
    from .folders import Kernel, is_folder, kernels_in

    named = [*map(Spec.parse, args.backends), *_programs(args)]
    kernels: list[Kernel] = []
    for spec in dict.fromkeys(named or DEFAULT_BACKENDS):
        kernels += kernels_in(Path(spec.location)) if is_folder(spec) else [Kernel(spec)]
    with BackendSpec(kernels[0].spec).importing_for_unknown_ops():
        settings = _settings(args)
    if settings.like:
        apis_named(settings.like)  # A misspelt name is no fault of each file's.
    for kernel in kernels:
        if not (kernel.name or args.json):
            check_spec(kernel.spec)
    results = certify_all(kernels, settings, args.json)
    # A plain run certifies what this machine has, and says what the rest would need.
    available = [result for result in results if not result.unavailable]
    return _exit_code(available if available and not named else results)


def run_query(args: argparse.Namespace) -> int:
    from ...reports.store import read_results
    from .query_command import print_answers

    results = [
        result for folder in args.folders or ["poolcert-report"] for result in read_results(folder)
    ]
    print_answers(results, args.condition, args.op or [])
    return 0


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
    print_address(args.out)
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
    with progress_display("bench", visible=True) as progress:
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


def _exit_code(results: list[Result]) -> int:
    """Return the exit code for several backends. A failure is the worst, and a pass the best."""
    codes = {result.exit_code for result in results} - {0}
    return min(codes, default=0 if results else 3)
