"""Tells the user how a long command is going, and where its report is."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from ...reports.layout import INDEX
from ...reports.text import one_line

if TYPE_CHECKING:
    from ..runner.plan import Progress

_SECONDS_BETWEEN_LINES = 30


def print_address(out: str, label: str = "Report") -> None:
    print(f"{label}: {Path(out, INDEX).absolute()}")


@contextmanager
def _as_lines(name: str) -> Iterator["Progress"]:
    """Print the latest progress now and then, as a CI's log wants it, even during one slow call."""
    start = time.monotonic()
    latest = "starting", 0, 0
    has_ended = threading.Event()

    def note(stage: str, done: int, total: int) -> None:
        nonlocal latest
        latest = stage, done, total

    def print_lines() -> None:
        while not has_ended.wait(_SECONDS_BETWEEN_LINES):
            stage, done, total = latest
            cases = f"{done:,} of {total:,} cases" if total else "no case yet"
            text = f"{name}: {cases} after {time.monotonic() - start:.0f} s; now: {stage}"
            print(one_line(text), file=sys.stderr, flush=True)

    threading.Thread(target=print_lines, daemon=True).start()
    try:
        yield note
    finally:
        has_ended.set()


@contextmanager
def progress_display(name: str, visible: bool) -> Iterator["Progress"]:
    """Yield a function that reports progress. It draws a bar on a terminal, or prints lines."""
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    if not (visible and console.is_terminal):
        with _as_lines(name) as note:
            yield note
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
