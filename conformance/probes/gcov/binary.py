"""Builds a library with gcc's counters, loads it into this process, and reads those counters.

`runtime.c` is linked in. It writes out the counts for gcov, and while tracing is on it keeps the
closest operands of each comparison, which tell the branch search how near a case came to a branch.
"""

import ctypes
import json
import os
import re
import shlex
import shutil
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ....backends.native_runtime import toolchain
from ....backends.native_runtime.build import build, compiler_for
from ....backends.native_runtime.errors import LibraryError
from ....backends.native_runtime.recipe import Recipe
from .pruning import PrunableNotes

_RUNTIME = str(Path(__file__).with_name("runtime.c"))
# gcc adds counters, and a call at each comparison, to code that it leaves unoptimised.
_FLAGS = (
    *("-O0", "-g", "-w", "-fno-lto", "--coverage", "-fprofile-update=prefer-atomic"),
    "-fsanitize-coverage=trace-cmp",
)
# Without optimisation, a C function that is `inline` alone has no definition to call.
_DEFINE_INLINES = ("-fgnu89-inline", "-Wl,--allow-multiple-definition")
# gcov leaves out the functions that gcc makes of parallel regions, so those run on one thread.
_SERIAL_OPENMP = ("-fno-openmp", "-D_OPENMP=201511", "-lgomp")
# The user's flags that would strip the symbols, or change the paths, that counting relies on.
_DROPPED = re.compile(r"-s|-Wl,(-s|--strip-.*)|-f\w+-prefix-map=.*")
# The size of `poolcert_nearest` in runtime.c. A slot is an address, two operands and a distance.
_SLOTS = 4096
_SLOT_WORDS = 4
# A line from nm for a function's array of counters, or for `poolcert_nearest`.
_SYMBOL = re.compile(r"^([\da-f]+) ([\da-f]+) \w (__gcov0\.\S+|poolcert_nearest)$", re.MULTILINE)
# In objdump's output: a function's name, a source position, or a call that traces a comparison.
# The address after such a call is the one by which runtime.c knows the comparison.
_DISASSEMBLY = re.compile(
    r"^[\da-f]+ <(?P<function>.+)>:$|^(?P<file>/.*):(?P<line>\d+)(?: \(discriminator \d+\))?$"
    r"|<__sanitizer_cov_trace_\w*cmp\w>\n(?=(?:.*\n)*?\s*(?P<next>[\da-f]+):\t)",
    re.MULTILINE,
)


class Binary:
    """The counting build of one library, loaded into this process.

    Raises LibraryError if the recipe cannot be built with counters, or they cannot be read.
    """

    def __init__(self, recipe: Recipe) -> None:
        # This build only counts, so it may come from gcc even if the judged one is from clang.
        compilers = {compiler_for(recipe, *unit)[0] for unit in recipe.units}
        recipe = recipe._replace(needs_gcc=not all(map(_is_gcc, compilers)))
        self._gcov = _gcov_of(compiler_for(recipe, *recipe.units[0])[0])
        self._units = len(recipe.units)
        self._notes: dict[int, PrunableNotes] = {}  # by unit
        self.path, self._loaded = _load(recipe)
        slots = (ctypes.c_int64 * (_SLOTS * _SLOT_WORDS)).in_dll(self._loaded, "poolcert_nearest")
        self._nearest = np.ctypeslib.as_array(slots).reshape(_SLOTS, _SLOT_WORDS)
        self._tracing = ctypes.c_int.in_dll(self._loaded, "poolcert_tracing")

        symbols = _SYMBOL.findall(toolchain.run(["nm", "-S", self.path], "nm failed"))
        places = {(int(offset, 16), int(size, 16)): name for offset, size, name in symbols}
        nearest_places = [place for place, name in places.items() if name == "poolcert_nearest"]
        if not nearest_places or len(places) == 1:
            raise LibraryError("nm shows no counters in it")
        # nm gives offsets, and the one symbol whose address is known gives the load address.
        self._base = ctypes.addressof(slots) - nearest_places[0][0]
        arrays = sorted(places.keys() - nearest_places)
        addresses = np.concatenate([np.arange(offset, offset + size, 8) for offset, size in arrays])
        # One view spans all the arrays of counters, and `_indices` skips what lies between them.
        self._indices = (addresses - addresses[0]) // 8
        memory = ctypes.c_int64 * (int(self._indices[-1]) + 1)
        self._memory: NDArray[np.int64] = np.ctypeslib.as_array(
            memory.from_address(self._base + arrays[0][0])
        )

    def counters(self) -> NDArray[np.int64]:
        """Return the raw counters, which have counted since the last report."""
        return np.asarray(self._memory[self._indices], np.int64)

    def report(self, only_entered: bool = False) -> list[dict[str, Any]]:
        """Return gcov's record of each file of each unit. The counters start again from 0.

        With `only_entered`, the records may leave out the functions that did not run.
        """
        with TemporaryDirectory() as folder:
            with _environment(GCOV_PREFIX=folder, GCOV_PREFIX_STRIP="999"):
                self._loaded.poolcert_dump()
            names = (self._add_notes(folder, unit, only_entered) for unit in range(self._units))
            data = [name for name in names if name]
            command = [*self._gcov, "--json-format", "--stdout", "--branch-probabilities", *data]
            printed = toolchain.run(command, "gcov failed", folder)
        return [file for unit in printed.splitlines() for file in json.loads(unit)["files"]]

    def comparisons(self) -> dict[tuple[str, str, int], list[int]]:
        """Return the addresses of the traced comparisons in order, by function, file and line."""
        addresses = defaultdict(list)
        command = ["objdump", "-d", "--line-numbers", "--no-show-raw-insn", str(self.path)]
        function, file, line = "", "", 0
        with suppress(LibraryError):  # the search can do without them
            for match in _DISASSEMBLY.finditer(toolchain.run(command, "objdump failed")):
                if match["function"]:
                    function = match["function"]
                elif match["file"]:
                    file, line = os.path.normpath(match["file"]), int(match["line"])
                else:
                    addresses[function, file, line].append(self._base + int(match["next"], 16))
        return dict(addresses)

    def trace(self, enabled: bool) -> None:
        """Start or stop recording the operands of comparisons, and forget those recorded so far."""
        self._tracing.value = enabled
        self._nearest[:] = 0

    def take_operands(self) -> list[list[int]]:
        """Return the address and the closest operands of each comparison since the last call."""
        used = np.flatnonzero(self._nearest[:, 0])
        rows: list[list[int]] = self._nearest[used, :3].tolist()
        self._nearest[used] = 0
        return rows

    def _add_notes(self, folder: str, unit: int, only_entered: bool) -> str | None:
        """Put a unit's .gcno file beside its .gcda file for gcov, and return the latter's name.

        A unit without functions has no .gcda file, and gives None.
        """
        data = Path(folder, f"{unit}.gcda")
        if not data.exists():
            return None
        whole_notes = self.path.with_name(f"{unit}.gcno")
        if only_entered:
            if unit not in self._notes:
                self._notes[unit] = PrunableNotes(whole_notes.read_bytes())
            data.with_suffix(".gcno").write_bytes(self._notes[unit].only_entered(data.read_bytes()))
        else:
            data.with_suffix(".gcno").symlink_to(whole_notes)
        return data.name


def _load(recipe: Recipe) -> tuple[Path, ctypes.CDLL]:
    """Build the recipe with counters, and return the library's path and the loaded library."""
    kept = tuple(flag for flag in recipe.flags if not _DROPPED.fullmatch(flag))
    if "-fopenmp" in recipe.every_flag:
        kept += _SERIAL_OPENMP
    # A language's own flags come last, and must not turn optimisation on again.
    by_language = tuple((name, (*flags, *_FLAGS)) for name, flags in recipe.by_language)
    for extra in ((), _DEFINE_INLINES):
        counting = recipe._replace(
            sources=(*recipe.sources, _RUNTIME),
            flags=(*kept, *_FLAGS, *extra),
            by_language=by_language,
            rest=recipe.rest._replace(first=()),  # so that the inline functions with counters win
        )
        path = build(counting).library
        try:
            return path, ctypes.CDLL(str(path))
        except OSError as error:
            cause = str(error).removeprefix(f"{path}: ")
    raise LibraryError(f"it does not load with counters: {cause}")


def _is_gcc(compiler: str) -> bool:
    return "Free Software Foundation" in toolchain.run([compiler, "--version"], "no version")


def _gcov_of(compiler: str) -> list[str]:
    """Return the command for the gcov that goes with `compiler`.

    gcov reads only the files of its own version, so gcc-13 needs gcov-13.
    """
    if chosen := shlex.split(os.environ.get("GCOV", "")):
        return chosen
    for path in (Path(compiler), Path(compiler).resolve()):
        name, replacements = re.subn(r"\b(gcc|g\+\+|gfortran)(?=$|-\d)", "gcov", path.name)
        if replacements and (program := shutil.which(path.with_name(name))):
            return [str(program)]
    if not _is_gcc(compiler):
        raise LibraryError(f"counting needs gcc, and the compiler is {Path(compiler).name}")
    return ["gcov"]


@contextmanager
def _environment(**values: str) -> Iterator[None]:
    """Set environment variables for the length of a `with` block."""
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            del os.environ[name]
        os.environ.update(before)
