"""The folder that runs write to: now and then on the way, so that a kill loses little."""

import math
import time
from importlib import import_module
from pathlib import Path

from ...reports.record import Result
from ...reports.store import check_out_dir
from .portable import portable, project_root

_LEAST_SECONDS_BETWEEN = 10
_MOST_SHARE = 0.01  # of the time, for writing on the way


class Report:
    """Raises ReportError now, not after a long run, if the folder cannot be used."""

    def __init__(self, folder: str | Path) -> None:
        check_out_dir(folder, [])
        self.folder = folder
        self._names: list[str] = []
        self._due_at, self._had_failed = -math.inf, False

    def next_backend(self) -> None:
        self._names.append("")
        self._due_at, self._had_failed = -math.inf, False

    @staticmethod
    def warm_up() -> None:
        """For while the workers start, when a core is idle."""
        import_module("...reports.pages", __package__)

    def claim(self, name: str) -> None:
        self._names[-1] = name
        check_out_dir(self.folder, filter(None, self._names))

    def is_due(self, has_failed: bool) -> bool:
        """At once too, so that an earlier run's certificate does not stand for this one."""
        is_news, self._had_failed = has_failed > self._had_failed, has_failed
        return is_news or time.monotonic() > self._due_at

    def write(self, result: Result) -> None:
        from ...reports.pages import write_site

        start = time.monotonic()
        write_site([portable(result, project_root(result.spec, self.folder))], self.folder)
        took = time.monotonic() - start
        self._due_at = start + max(took / _MOST_SHARE, _LEAST_SECONDS_BETWEEN)
