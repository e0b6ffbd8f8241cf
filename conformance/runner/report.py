"""Writes a run's report, during the run as well as at its end, so that a kill loses little."""

import math
import time
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from ...reports.record import Result
from ...reports.store import check_out_dir
from .portable import portable, project_root

_LEAST_SECONDS_BETWEEN = 10
_MOST_SHARE = 0.01  # writing during a run may take this share of its time


class Report:
    """The folder to which one or more backends' runs write.

    It raises ReportError at once, and not after a long run, if the folder cannot be used.
    """

    def __init__(self, folder: str | Path, has_many: bool = False) -> None:
        """If the report `has_many` backends, the pages that span them are seldom written."""
        self._index_due_at = -math.inf
        self._has_many = has_many
        check_out_dir(folder, [])
        self.folder = folder
        self._names: list[str] = []  # of the backends so far; "" for one that has not loaded
        self._due_at = -math.inf
        self._had_failed = False

    def next_backend(self) -> None:
        self._names.append("")
        self._due_at = -math.inf
        self._had_failed = False

    @staticmethod
    def warm_up() -> None:
        """Import the page writer ahead of time, while the workers start and a core is idle."""
        import_module("...reports.pages", __package__)

    def claim(self, name: str) -> None:
        """Name the current backend. Raise ReportError if its pages cannot go in the folder."""
        self._names[-1] = name
        check_out_dir(self.folder, filter(None, self._names))

    def is_due(self, has_failed: bool) -> bool:
        """Return whether to write: at the first call, at the first failure, and now and then.

        The first write keeps an earlier run's certificate from standing for this run.
        """
        is_first_failure = has_failed and not self._had_failed
        self._had_failed = has_failed
        return is_first_failure or time.monotonic() > self._due_at

    def write(self, result: Result) -> None:
        from ...reports.pages import write_site

        start = time.monotonic()
        with_index = not self._has_many or start > self._index_due_at
        write_site(
            [portable(result, project_root(result.spec, self.folder))], self.folder, with_index
        )
        took = time.monotonic() - start
        self._due_at = start + max(took / _MOST_SHARE, _LEAST_SECONDS_BETWEEN)
        if with_index:
            self._index_due_at = self._due_at

    def finish(self, results: Sequence[Result]) -> None:
        """Write the pages that span the backends, if they may be behind, with these in order."""
        from ...reports.pages import refresh_index

        if self._has_many:
            refresh_index(self.folder, [result.backend for result in results])
