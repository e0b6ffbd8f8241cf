"""Small pieces of text that every writer needs."""

import re

# What would drive a terminal, break an XML parser or reorder the text around it.
_INVISIBLE = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def visible(text: str) -> str:
    """Return the text with its control characters, but for tabs and line ends, as escapes."""
    return _INVISIBLE.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    """Return a user's text as a single line that is safe to print."""
    return " ".join(visible(text).split("\n"))


def plural(count: int, noun: str, nouns: str = "") -> str:
    return f"{count:,} {noun if count == 1 else nouns or noun + 's'}"


def brief(count: int) -> str:
    """Return a count in four characters at most, such as 12k. It is rounded down."""
    steps = min((len(str(count)) - 1) // 3, 4) if count > 9999 else 0
    return f"{count // 1000**steps}{' kMGT'[steps]}".strip()


def percent(part: int, whole: int) -> str:
    """Return a share as a percentage, rounded down so that only all of it is 100%."""
    return f"{1000 * part // whole / 10:g}%"
