"""A shader's text as the driver gets it, and where each line came from."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from ..paths import stamps


class Variant(NamedTuple):
    """What selects one compiled form of a shader. Paths are absolute."""

    path: str
    defines: tuple[tuple[str, str], ...]
    include_dirs: tuple[str, ...]


class Origin(NamedTuple):
    path: str
    line: int


@dataclass(frozen=True)
class Source:
    """Preprocessed GLSL: no comments, macros, conditionals or includes are left in `text`.

    A rewritten copy compiles and dispatches like the original, which is how code is instrumented.
    """

    text: str
    origins: tuple[Origin, ...]  # one for each line of `text`
    files: tuple[str, ...]  # all that were read, the shader's own first
    names: frozenset[str]  # every identifier in those files, in branches not taken too


def source_for(variant: Variant, extensions: frozenset[str]) -> Source:
    """The source of a variant, preprocessed again only if one of its files has changed."""
    cached = _slot(variant, extensions)
    for stamp, source in cached.items():
        if stamp == stamps(source.files):
            return source

    from .preprocessor import preprocess  # pcpp is optional

    source = preprocess(variant, extensions).source
    cached.clear()
    cached[stamps(source.files)] = source
    return source


@lru_cache(maxsize=1024)
def _slot(variant: Variant, extensions: frozenset[str]) -> dict[object, Source]:
    return {}
