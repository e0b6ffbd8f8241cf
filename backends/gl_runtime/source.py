"""A shader's text as the driver gets it, and where each line came from."""

from dataclasses import dataclass
from typing import NamedTuple


class Variant(NamedTuple):
    """A shader's file and the options that select one compiled form of it. Paths are absolute."""

    path: str
    defines: tuple[tuple[str, str], ...]
    include_dirs: tuple[str, ...]
    is_for_vulkan: bool = False


class Origin(NamedTuple):
    """A line of a file that the author wrote."""

    path: str
    line: int

    def __str__(self) -> str:
        return f"{self.path}:{self.line}"


@dataclass(frozen=True)
class Source:
    """Preprocessed GLSL: no comments, macros, conditionals or includes are left in `text`.

    A rewritten copy compiles and dispatches like the original, which is how code is instrumented.
    """

    text: str
    origins: tuple[Origin, ...]  # one for each line of `text`
    files: tuple[str, ...]  # every file that was read, the shader's own first
    names: frozenset[str]  # every identifier in those files, even under a false `#if`

    def origin_of(self, line: int) -> Origin:
        """Return where a line of `text` was written. A compiler may name one past either end."""
        return self.origins[min(max(line, 1), len(self.origins)) - 1]
