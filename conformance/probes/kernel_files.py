"""Tells the probes for shaders and libraries, in a counting worker, which files to measure."""

from dataclasses import replace
from pathlib import Path

from .model import Tally
from .sources import UNUSED, Source, Sources, read_source


class KernelFiles:
    """The backend's source files, together with those that turn up while cases run.

    A case may make a Shader or a Library that none had made when the sources were found.
    """

    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self._known = {source.file: source for source in sources.files}
        self._late: list[Source] = []

    def source_of(self, name: str, language: str) -> Source | None:
        """Return the source of a file that a kernel uses, or None if it is not measured."""
        file = Path(name).resolve()
        source = self._known.get(file)
        # An unknown file is added only if the backend does not list its files itself.
        is_newly_used = source.unmeasured == UNUSED if source else not self._sources.listed
        if is_newly_used:
            required = source.required if source else ()
            source = replace(read_source(file, self._sources.root, language), required=required)
            self._known[file] = source
            self._late.append(source)
        return source if source and not source.unmeasured else None

    def path_of(self, name: str, language: str) -> str | None:
        """Return a file's path in the report, or None if it is not measured."""
        source = self.source_of(name, language)
        return source.path if source else None

    def drain_into(self, tally: Tally) -> None:
        """Tell the parent process, through `tally`, of the files that turned up late."""
        tally.sources += self._late
