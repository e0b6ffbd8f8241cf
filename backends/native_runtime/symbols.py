"""What the object files of a project define and need, and which of them go together."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from . import toolchain
from .compile_commands import Entry
from .errors import LibraryError

# A line of `nm -A -P`: the file, the symbol and its type.
_SYMBOL = re.compile(r"^(.*): (\S+) (\w)", re.MULTILINE)
_STRONG = "BDGRSTi"  # the types of which a second definition is an error
_WEAK = "CVWu"
# Where several objects define a symbol, this is their order. A program's comes last, as a test may
# have a mock, and is linked only if something needs it.
_CHOSEN, OWN, _OF_A_LIBRARY, _OF_A_PROGRAM = range(4)


class Symbols(NamedTuple):
    """The symbols of one object file."""

    strong: set[str]
    weak: set[str]
    needed: set[str]


def symbols_of(paths: Sequence[str]) -> dict[str, Symbols]:
    """Return what each object file defines and needs."""
    symbols = {path: Symbols(set(), set(), set()) for path in paths}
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


def ranks_of(
    entries: Collection[Entry],
    symbols: dict[str, Symbols],
    own_targets: set[str],
    chosen_targets: Sequence[str],
) -> dict[str, int]:
    """Return each object's rank. Of two that define a symbol, the lower rank is taken."""
    mains = {entry for entry in entries if "main" in symbols[entry.output].strong}
    programs = {entry.target for entry in mains} - own_targets - {""}

    def rank(entry: Entry) -> int:
        if entry in mains:
            return _OF_A_PROGRAM
        if entry.target_name in chosen_targets:
            return _CHOSEN
        if entry.target in programs:
            return _OF_A_PROGRAM
        return OWN if entry.target in own_targets else _OF_A_LIBRARY

    return {entry.output: rank(entry) for entry in entries}


class SymbolGraph:
    """Answers questions about sets of object files, each of which is given by its path.

    `built` has the entries of the project's objects. `symbols` covers the named files' too.
    """

    def __init__(
        self, built: Mapping[str, Entry], symbols: Mapping[str, Symbols], ranks: Mapping[str, int]
    ) -> None:
        self._built = built
        self._symbols = symbols
        self._ranks = ranks
        self._in_order = sorted(built, key=ranks.__getitem__)
        self._definers: dict[str, str] = {}  # the best object for each symbol
        for path in self._in_order:
            for name in self.definitions([path]):
                self._definers.setdefault(name, path)

    def definitions(self, paths: Iterable[str]) -> set[str]:
        return set().union(*(self._symbols[p].strong | self._symbols[p].weak for p in paths))

    def needs(self, paths: Iterable[str]) -> set[str]:
        return set().union(*(self._symbols[path].needed for path in paths))

    def with_needs(self, added: Sequence[str], chosen: Sequence[str]) -> list[str]:
        """Return the chosen objects, the added ones, and all that those need, as a linker would."""
        new = [path for path in added if path not in chosen]
        defined = self.definitions([*chosen, *new]) if new else set()
        for path in new:  # The list grows during the loop.
            for name in sorted(self._symbols[path].needed):
                if name not in defined and name in self._definers:
                    new.append(self._definers[name])
                    defined |= self.definitions(new[-1:])
        return [*chosen, *new]

    def with_all_that_fit(self, chosen: list[str]) -> list[str]:
        """Return the chosen objects, with every other that repeats none of their definitions."""
        for path in self._in_order:
            rank = self._ranks[path]
            # Another library's object that only registers itself may be a plug-in, or a test's.
            is_plug_in = rank == _OF_A_LIBRARY and not self._symbols[path].strong
            if path in chosen or is_plug_in or rank == _OF_A_PROGRAM:
                continue
            larger = self.with_needs([path], chosen)
            counts = Counter(name for member in larger for name in self._symbols[member].strong)
            if max(counts.values(), default=0) <= 1:
                chosen = larger
        return chosen

    def without_broken(self, paths: Sequence[str], own: list[str], missing: set[str]) -> list[str]:
        """Return the objects that need no `missing` symbol, directly or through each other."""
        kept = list(paths)
        while broken := [path for path in kept if self._symbols[path].needed & missing]:
            kept = [path for path in kept if path not in broken]
            missing = missing | self.definitions(broken) - self.definitions([*own, *kept])
        return kept

    def require_no_rivals(self, names: Iterable[str]) -> None:
        """Raise if objects of the same rank define one of the symbols. One may be a mock."""
        for name in sorted(names):
            paths = [path for path in self._in_order if name in self._symbols[path].strong]
            rivals = [self._built[p] for p in paths if self._ranks[p] == self._ranks[paths[0]]]
            if len({entry.code_identity for entry in rivals}) > 1:
                targets = ", ".join(sorted({entry.target_name for entry in rivals}))
                raise LibraryError(
                    f"{name} is defined in each of {targets}: choose one with `target`"
                )

    def is_used_by(self, path: str, users: Sequence[str]) -> bool:
        """Return whether an object defines what the users need, or replaces their weak symbol."""
        offered = self._symbols[path].strong
        return any(offered & (self._symbols[u].needed | self._symbols[u].weak) for u in users)
