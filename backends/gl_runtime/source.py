"""A shader's text as the driver gets it, and where each line came from."""

from dataclasses import dataclass
from typing import NamedTuple


class Variant(NamedTuple):
    """A shader's file and the options that select one compiled form of it. Paths are absolute."""

    path: str
    defines: tuple[tuple[str, str], ...]
    include_dirs: tuple[str, ...]


class Origin(NamedTuple):
    """A line of a file that the author wrote."""

    path: str
    line: int


@dataclass(frozen=True)
class Source:
    """Preprocessed GLSL: no comments, macros, conditionals or includes are left in `text`.

    A rewritten copy compiles and dispatches like the original, which is how code is instrumented.
    """

    text: str
    origins: tuple[Origin, ...]  # one for each line of `text`
    files: tuple[str, ...]  # every file that was read, the shader's own first
    names: frozenset[str]  # every identifier in those files, even under a false `#if`
