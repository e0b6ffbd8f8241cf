"""Chooses the object files of a project's build that go into a library, beside the named files.

A build also has programs, mocks for its tests, and code that needs libraries which nobody named.
So the choice follows the symbols: first all that the named files need, and then whatever else links
cleanly, since the adapter may call it.
"""

import gzip
import os
import re
import shutil
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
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

_OBJECT = "object.o"
# A line of `nm -A -P`: the file, the symbol and its type.
_SYMBOL = re.compile(r"^(.*): (\S+) (\w)", re.MULTILINE)
_STRONG = "BDGRSTi"  # the types of which a second definition is an error
_WEAK = "CVWu"
# Where several objects define a symbol, this is their order. A program's comes last, as a test may
# have a mock, and is linked only if something needs it.
_CHOSEN, _OWN, _OF_A_LIBRARY, _OF_A_PROGRAM = range(4)
# The flags of a compiler that the linker needs too.
_FOR_LINKING = re.compile(r"-fopenmp.*|-pthread|-stdlib=.*|-fopenacc")


class _Linked(NamedTuple):
    """An object file that is up to date, and can go into a shared library."""

    entry: Entry
    path: str
    inputs: tuple[str, ...]  # its source, and the project's headers that it includes


class _Symbols(NamedTuple):
    strong: set[str]
    weak: set[str]
    needed: set[str]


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
    symbols = _symbols_of([*own, *built])
    own_targets = {entry.target for entry in named_entries}
    ranks = _ranks(built.values(), symbols, own_targets, targets)
    in_order = sorted(built, key=ranks.__getitem__)
    definers: dict[str, str] = {}
    for path in in_order:
        for name in _definitions([path], symbols):
            definers.setdefault(name, path)
    required = _with_needs(own, [], definers, symbols)
    for name in sorted(_needs(required, symbols) - _definitions(own, symbols)):
        rivals = [path for path in in_order if name in symbols[path].strong]
        _require_one_way(name, [built[path] for path in rivals if ranks[path] == ranks[rivals[0]]])
    chosen = required
    for path in in_order:
        # Another library's object that only registers itself may be a plug-in, or a test's.
        is_plug_in = ranks[path] == _OF_A_LIBRARY and not symbols[path].strong
        if is_plug_in or ranks[path] == _OF_A_PROGRAM:
            continue
        larger = _with_needs([path], chosen, definers, symbols)
        if len(larger) > len(chosen) and not _has_duplicates(larger, symbols):
            chosen = larger
    paths = [path for path in built if path in chosen]  # in the project's own order
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        linked = dict(
            zip(
                paths,
                threads.map(partial(_linkable, database), [built[p] for p in paths]),
                strict=True,
            )
        )

    # Only the linker knows which symbols the system's libraries and the user's flags supply.
    missing = undefined_symbols(named._replace(rest=_as_rest(linked.values(), named_entries)))
    # An object that runs code as it loads may register a kernel, though nothing calls it.
    registering = [path for path in paths if ranks[path] <= _OWN and _runs_on_loading(path)]
    if lacking := sorted(
        missing & _needs(_with_needs(registering, required, definers, symbols), symbols)
    ):
        advice = "add its library to flags, as in -lblas" if is_whole else build_first
        raise LibraryError(f"nothing in the project's build defines {lacking[0]}; {advice}")
    while broken := [path for path in linked if symbols[path].needed & missing]:
        for path in broken:
            del linked[path]
        missing |= _definitions(broken, symbols) - _definitions([*own, *linked], symbols)
    # Another object's strong definition also replaces a weak one of a named file.
    wanted = _needs(own, symbols).union(*(symbols[path].weak for path in own))
    wanted -= {name for path in own for name in symbols[path].strong}
    called = (built[path].file for path in linked if symbols[path].strong & wanted)
    earlier = entries[: min(map(entries.index, named_entries))]
    before = [
        path for path in linked if built[path] in earlier and built[path].target in own_targets
    ]
    rest = _as_rest(linked.values(), named_entries)
    return rest._replace(
        called=tuple(sorted(called)), first=tuple(linked[path].path for path in before)
    )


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


def _ranks(
    entries: Collection[Entry],
    symbols: dict[str, _Symbols],
    own_targets: set[str],
    chosen_targets: Sequence[str],
) -> dict[str, int]:
    """Return for each object how late its definitions are considered."""
    mains = {entry for entry in entries if "main" in symbols[entry.output].strong}
    programs = {entry.target for entry in mains} - own_targets - {""}

    def rank(entry: Entry) -> int:
        if entry in mains:
            return _OF_A_PROGRAM
        if entry.target_name in chosen_targets:
            return _CHOSEN
        if entry.target in programs:
            return _OF_A_PROGRAM
        return _OWN if entry.target in own_targets else _OF_A_LIBRARY

    return {entry.output: rank(entry) for entry in entries}


def _require_one_way(symbol: str, rivals: Sequence[Entry]) -> None:
    """Raise if objects with an equal claim define a symbol. A guess might test a mock."""
    if len({entry.way for entry in rivals}) > 1:
        names = ", ".join(sorted({entry.target_name for entry in rivals}))
        raise LibraryError(f"{symbol} is defined in each of {names}: choose one with `target`")


def _runs_on_loading(path: str) -> bool:
    return b".init_array" in Path(path).read_bytes()


def _with_needs(
    added: Sequence[str],
    chosen: Sequence[str],
    definers: dict[str, str],
    symbols: dict[str, _Symbols],
) -> list[str]:
    """Return the chosen objects, the added ones, and all that those need, as a linker would."""
    new = [path for path in added if path not in chosen]
    defined = _definitions([*chosen, *new], symbols) if new else set()
    for path in new:  # The list grows during the loop.
        for name in sorted(symbols[path].needed):
            if name not in defined and name in definers:
                new.append(definers[name])
                defined |= _definitions(new[-1:], symbols)
    return [*chosen, *new]


def _definitions(paths: Iterable[str], symbols: dict[str, _Symbols]) -> set[str]:
    return set().union(*(symbols[path].strong | symbols[path].weak for path in paths))


def _needs(paths: Iterable[str], symbols: dict[str, _Symbols]) -> set[str]:
    return set().union(*(symbols[path].needed for path in paths))


def _has_duplicates(paths: Iterable[str], symbols: dict[str, _Symbols]) -> bool:
    counts = Counter(name for path in paths for name in symbols[path].strong)
    return max(counts.values(), default=0) > 1


def _symbols_of(paths: Sequence[str]) -> dict[str, _Symbols]:
    """Return what each object file defines and needs."""
    symbols = {path: _Symbols(set(), set(), set()) for path in paths}
    listing = toolchain.run(
        ["nm", "-A", "-P", "-g", *symbols], "nm cannot read the project's objects"
    )
    for path, name, kind in _SYMBOL.findall(listing):
        if kind in _STRONG:
            symbols[path].strong.add(name)
        elif kind in _WEAK:
            symbols[path].weak.add(name)
        elif kind == "U":
            symbols[path].needed.add(name)
    return symbols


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
