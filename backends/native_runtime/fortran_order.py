"""Sorts a library's sources, since a Fortran module must be compiled before its users."""

import re
from collections.abc import Sequence
from pathlib import Path

from ..languages import LANGUAGES, languages_of

_DEFINES = re.compile(r"^\s*(?:module\s+|submodule\s*\(.*\)\s*)(\w+)\s*(?:!.*)?$", re.MULTILINE)
_USES = re.compile(
    r"^\s*use\b\s*(?:,\s*\w+\s*)?(?:::)?\s*(\w+)|^\s*submodule\s*\(\s*(\w+)\s*:?\s*(\w*)",
    re.MULTILINE,
)


def in_module_order(paths: Sequence[str]) -> tuple[str, ...]:
    """Return the paths with each Fortran file after the files whose modules it uses.

    An order that works already is kept. A cycle is left for the compiler to name.
    """
    fortran = (path for path in paths if LANGUAGES["fortran"] in languages_of(path))
    texts = {path: Path(path).read_text("utf-8-sig", "replace").lower() for path in fortran}
    path_by_module = {name: path for path, text in texts.items() for name in _DEFINES.findall(text)}
    seen: set[str] = set()
    ordered: list[str] = []

    def place(path: str) -> None:
        if path not in seen:
            seen.add(path)
            for names in _USES.findall(texts.get(path, "")):
                for name in filter(path_by_module.__contains__, names):
                    place(path_by_module[name])
            ordered.append(path)

    for path in paths:
        place(path)
    return tuple(ordered)
