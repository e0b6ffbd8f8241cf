"""The probe for C, C++ and Fortran: has a counting build run in place of the code as shipped.

A library is built again from its recipe, with gcc's counters. A separate program comes with its own
counting copy, and sends its counts through a pipe.
"""

from pathlib import Path
from typing import TYPE_CHECKING

from ....backends import Unavailable, hooks, program
from ....backends import library as libraries
from ....backends.native_runtime.errors import LibraryError
from ....backends.native_runtime.recipe import Recipe
from ....backends.pipe.link import Link
from ..kernel_files import KernelFiles
from ..model import Named, Position, Tally, keep_nearest
from ..sources import Sources
from .notes import Notes

if TYPE_CHECKING:
    from .counted import CountedLibrary

_MOST_NAMES = 6  # of files, in a note that should fit on a line


class GcovProbe:
    """Implements `Probe` for compiled code, through hooks in `Library` and in programs."""

    def __init__(self, sources: Sources) -> None:
        self._files = KernelFiles(sources)
        self._seen: set[Recipe] = set()
        self._libraries: dict[Recipe | str, CountedLibrary] = {}  # a program's key is its path
        self._unmeasured: dict[str, str] = {}
        self._notes: dict[str, str] = {}
        self._tracing = False
        self._last_operands: dict[Position, tuple[int, int]] = {}
        self._sources = sources
        self._counting_builds: dict[Recipe, Path] = {}
        libraries.probe = self.substitute
        program.probe = self._follow_program

    def substitute(self, recipe: Recipe, kernel: hooks.Kernel) -> Path | None:
        """Return the path of a library's counting build, or None if it is not measured."""
        if recipe not in self._seen:
            self._seen.add(recipe)
            self._instrument(recipe, kernel)
        return self._counting_builds.get(recipe)

    def trace(self, enabled: bool) -> None:
        self._tracing = enabled
        self._last_operands = {}
        for library in self._libraries.values():
            library.binary.trace(enabled)

    def end_case(self, case: Named) -> None:
        self._last_operands = {}
        for library in self._libraries.values():
            library.end_case(case)
            if self._tracing:
                keep_nearest(self._last_operands, library.take_operands())

    def comparisons(self) -> dict[Position, tuple[int, int]]:
        return self._last_operands

    def drain_into(self, tally: Tally) -> None:
        self._files.drain_into(tally)
        tally.unmeasured |= self._unmeasured
        tally.notes |= self._notes
        for library in self._libraries.values():
            library.drain_into(tally)

    def close(self) -> None:
        libraries.probe = program.probe = None
        self.trace(False)

    def _follow_program(self, link: Link, path: str) -> None:
        """Read counts through `link` from the program at `path`, which has just started."""
        from .counted import CountedLibrary
        from .piped import PipedCounters

        sources = {str(source.file): source for source in self._sources.measurable}
        try:
            if path not in self._libraries:
                counters = PipedCounters(link, Notes(path))
                self._libraries[path] = CountedLibrary(counters, list(sources), sources)
            elif isinstance(binary := self._libraries[path].binary, PipedCounters):
                binary.follow(link)
        except LibraryError as error:
            self._unmeasured |= {source.path: str(error) for source in sources.values()}

    def _instrument(self, recipe: Recipe, kernel: hooks.Kernel) -> None:
        """Build and load a library with counters, or record why its files cannot be measured."""
        from .binary import Binary  # most backends never need these
        from .counted import CountedLibrary

        by_file = {file: self._files.source_of(file, kernel.language) for file in kernel.files}
        sources = {file: source for file, source in by_file.items() if source}
        if not sources:
            return
        if called := [Path(file).name for file in recipe.rest.called]:
            names = ", ".join(called[:_MOST_NAMES])
            if len(called) > _MOST_NAMES:
                names += " and more"
            note = f"the library also uses {names}, of which nothing is measured"
            self._notes[next(iter(sources.values())).path] = note
        try:
            binary = Binary(recipe)
            self._libraries[recipe] = CountedLibrary(
                binary, kernel.files, sources, recipe.every_flag
            )
            self._counting_builds[recipe] = binary.path
            binary.trace(self._tracing)
        except (LibraryError, Unavailable) as error:
            reason = f"cannot be instrumented, which takes gcc: {error}"
            self._unmeasured |= {source.path: reason for source in sources.values()}
