"""Reads from a shader's preprocessed text the facts that moderngl does not report."""

import re
from typing import NamedTuple

# Matches `... buffer Name { members } instance;`, and the same with `uniform`. The groups are the
# qualifiers before and after the keyword, the name, the members and the instance.
_BLOCK = re.compile(
    r"(?<![^;{}])"  # only from a statement's start, or a long one would take quadratic time
    r"([^;{}]*)\b(?:buffer|uniform)\b([^;{}]*?)(\w+)\s*\{([^{}]*)\}\s*(\w*)[^;]*;"
)
# Matches the name of one member of a block.
_MEMBER = re.compile(r"(\w+)\s*(?:\[[^\]]*\]\s*)*[,;]")


class Block(NamedTuple):
    """The declaration of a storage block or a uniform block."""

    instance: str  # the name after the closing brace, or ""
    members: tuple[str, ...]
    readonly: bool
    used: bool  # whether later code names the block; drivers report unused blocks as active too


def declared_blocks(text: str) -> dict[str, Block]:
    """Return the storage blocks and uniform blocks that a shader declares, by name."""
    blocks = {}
    for match in _BLOCK.finditer(text):
        before, after, name, body, instance = match.groups()
        members = tuple(_MEMBER.findall(body))
        mention = rf"\b({instance or '|'.join(members)})\b"
        readonly = re.search(r"\breadonly\b", f"{before} {after}") is not None
        used = re.search(mention, text[match.end() :]) is not None
        blocks[name] = Block(instance, members, readonly, used)
    return blocks


def declared_length(text: str, uniform: str, active: int) -> int | None:
    """Return the declared length of a uniform array, or None if it is not a plain number.

    A driver reports only the `active` length, up to the last element that is used. That length is
    returned for a uniform that is not declared as an array.
    """
    name = re.escape(uniform.rpartition(".")[2])
    start = r"" if "." in uniform else r"\buniform\b[^;{]*?"
    match = re.search(rf"{start}(?:\b{name}\s*\[([^\]]*)\]|\[([^\]]*)\]\s*{name}\b)", text)
    if match is None:
        return active
    length = (match[1] or match[2] or "").strip()
    return int(length) if length.isdigit() else None
