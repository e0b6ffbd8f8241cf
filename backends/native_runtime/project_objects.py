"""Chooses the object files of a project's build that go into a library, beside the named files.

A build also has programs, mocks for its tests, and code that needs libraries which nobody named.
So the choice follows the symbols: first all that the named files need, and then whatever else links
cleanly, since the adapter may call it.
"""

import gzip
import os
import re
import shutil
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ..languages import CUDA
from ..paths import with_includes
from ..reading.files import is_installed
from . import toolchain
from .build import compile_only, prerequisites, undefined_symbols
from .cache import cached, key_of
from .compile_commands import ASSEMBLY, Entry
from .errors import LibraryError
from .recipe import Recipe, Rest
from .symbols import OWN, SymbolGraph, ranks_of, symbols_of

_OBJECT = "object.o"
# The flags of a compiler that the linker needs too.
_FOR_LINKING = re.compile(r"-fopenmp.*|-pthread|-stdlib=.*|-fopenacc")


class _Linked(NamedTuple):
    """An object file that is up to date, and can go into a shared library."""

    entry: Entry
    path: str
    inputs: tuple[str, ...]  # its source, and the project's headers that it includes


def rest_of_project(
    named: Recipe,
    named_entries: Sequence[Entry],
    entries: Sequence[Entry],
    database: str,
    targets: Sequence[str],
) -> Rest:
    """Return what to link to the files of `named`, from `targets` where there is a choice.

    Raise LibraryError if a function is missing, or if it is not clear which definition is meant.
    """
    build_first = f"build the project first, as with `cmake --build {os.path.dirname(database)}`"
    named_files = {entry.file for entry in named_entries}
    others = [e for e in entries if e.file not in named_files and e.language is not CUDA]
    built = {entry.output: entry for entry in others if os.path.isfile(entry.output)}
    is_whole = len(built) == len(others)
    try:
        folder = compile_only(named).folder
    except LibraryError as error:
        if not is_whole and re.search(r"module file|No such file", str(error)):
            raise LibraryError(f"{error}; {build_first}") from None
        raise
    _require_same_modules(folder, named.include_dirs)

    own = [str(folder / f"{number}.o") for number in range(len(named.units))]
    symbols = symbols_of([*own, *built])
    own_targets = {entry.target for entry in named_entries}
    ranks = ranks_of(built.values(), symbols, own_targets, targets)
    graph = SymbolGraph(built, symbols, ranks)
    required = graph.with_needs(own, [])
    graph.require_no_rivals(graph.needs(required) - graph.definitions(own))
    chosen = graph.with_all_that_fit(required)
    paths = [path for path in built if path in chosen]  # in the project's own order
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        objects = threads.map(partial(_linkable, database), [built[path] for path in paths])
        linked = dict(zip(paths, objects, strict=True))

    # Only the linker knows which symbols the system's libraries and the user's flags supply.
    missing = undefined_symbols(named._replace(rest=_as_rest(linked.values(), named_entries)))
    # An object that runs code as it loads may register a kernel, though nothing calls it.
    registering = [path for path in paths if ranks[path] <= OWN and _runs_on_loading(path)]
    if lacking := sorted(missing & graph.needs(graph.with_needs(registering, required))):
        advice = "add its library to flags, as in -lblas" if is_whole else build_first
        raise LibraryError(f"nothing in the project's build defines {lacking[0]}; {advice}")
    kept = [linked[path] for path in graph.without_broken(paths, own, missing)]

    earlier = entries[: min(map(entries.index, named_entries))]
    first = (o.path for o in kept if o.entry in earlier and o.entry.target in own_targets)
    called = (o.entry.file for o in kept if graph.is_used_by(o.entry.output, own))
    return _as_rest(kept, named_entries)._replace(first=tuple(first), called=tuple(sorted(called)))


def _as_rest(objects: Collection[_Linked], named_entries: Sequence[Entry]) -> Rest:
    """Return the objects with the flags that link them: their languages' runtimes, and OpenMP."""
    entries = [*named_entries, *(linked.entry for linked in objects)]
    flags = [flag for entry in entries for flag in entry.flags if _FOR_LINKING.fullmatch(flag)]
    flags += [entry.language.compiler.runtime for entry in entries if entry.language.compiler]
    return Rest(
        objects=tuple(linked.path for linked in objects),
        flags=tuple(dict.fromkeys(flags)),
        files=tuple(dict.fromkeys(file for linked in objects for file in linked.inputs)),
    )


def _runs_on_loading(path: str) -> bool:
    return b".init_array" in Path(path).read_bytes()


def _linkable(database: str, entry: Entry) -> _Linked:
    """Return an entry's object, compiled again if it is stale or unfit for a shared library."""
    command = [toolchain.program(entry.compiler), *entry.flags, "-fPIC", entry.file]
    failure = f"{os.path.basename(entry.file)} does not compile"
    include_dirs = [flag[2:] for flag in entry.flags if flag.startswith("-I")]

    def build_into(work: Path) -> list[str]:
        if entry.language.name == "fortran" or entry.file.endswith(ASSEMBLY):
            inputs = with_includes([entry.file], include_dirs)
        else:
            inputs = prerequisites(toolchain.run([*command, "-M"], failure, work))
        built_at = os.path.getmtime(entry.output)
        # An object that is older than the database may have been built with other flags.
        is_fresh = all(os.path.getmtime(file) <= built_at for file in (database, *inputs))
        if entry.is_linkable and is_fresh:
            shutil.copyfile(entry.output, work / _OBJECT)
        else:
            toolchain.run([*command, "-g", "-c", "-o", _OBJECT], failure, work)
            _require_same_modules(work, include_dirs)
        return [*inputs, entry.output]

    folder, inputs = cached(key_of(command, entry.output, entry.is_linkable), build_into)
    own = (file for file in inputs if not (file.startswith("/usr/") or is_installed(file)))
    return _Linked(entry, str(folder / _OBJECT), tuple(own))


def _require_same_modules(folder: Path, include_dirs: Sequence[str]) -> None:
    """Raise if a Fortran module that was just compiled in `folder` differs from the project's.

    The module's users hold copies of its constants and layouts, so only a real build can mend them.
    """

    def interface(module: Path) -> bytes:
        return gzip.decompress(module.read_bytes()).partition(b"\n")[2]  # after the source's name

    for module in folder.glob("*.mod"):
        older = (Path(include_dir, module.name) for include_dir in include_dirs)
        theirs = next(filter(Path.is_file, older), None)
        with suppress(gzip.BadGzipFile):  # only gfortran's modules can be compared
            if theirs and interface(theirs) != interface(module):
                raise LibraryError(
                    f"module {module.stem} has changed since the project's build: build it again"
                )
