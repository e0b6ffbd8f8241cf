"""Text as tokens, nested by their brackets.

Counting needs no more syntax than that: GLSL has no casts or templates, so the operators between
brackets give the shape of every expression. General parsers, made for C, misread both.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

_TOKEN = re.compile(
    r"""^[ \t]*\#.*|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'"""
    r"|\.?\d(?:[eE][-+]|[\w.])*|\w+|::|->|<<=?|>>=?|&&|\|\||\^\^|\+\+|--|[-+*/%&|^<>=!]=|\S",
    re.MULTILINE,
)
_CLOSERS = {"(": ")", "[": "]", "{": "}"}


@dataclass(slots=True)
class Item:
    """A token, or an opening bracket with all that it encloses."""

    text: str
    start: int
    end: int
    inner: list["Item"] = field(default_factory=list)


Items = Sequence[Item]


def parse(text: str) -> list[Item]:
    """Leaves out directives. Brackets that do not pair up are tolerated."""
    stack = [Item("", 0, len(text))]
    for match in _TOKEN.finditer(text):
        word = match[0]
        if word == _CLOSERS.get(stack[-1].text):
            stack.pop().end = match.end()
        elif not word.lstrip().startswith("#"):
            item = Item(word, *match.span())
            stack[-1].inner.append(item)
            if word in _CLOSERS:
                stack.append(item)
    return stack[0].inner


def find(items: Items, words: Collection[str], start: int = 0) -> int:
    """The index of the first of `words` outside brackets, or the length."""
    return next((at for at in range(start, len(items)) if items[at].text in words), len(items))


def has(items: Items, words: Collection[str]) -> bool:
    return find(items, words) < len(items)


def split(items: Items, separators: Collection[str]) -> list[Items]:
    cuts = [at for at, item in enumerate(items) if item.text in separators]
    return [items[a + 1 : b] for a, b in zip([-1, *cuts], [*cuts, len(items)], strict=True)]


def unbracketed(items: Items) -> Items:
    while len(items) == 1 and items[0].text == "(":
        items = items[0].inner
    return items


def names(items: Items) -> Iterator[str]:
    """The variables that are mentioned: no functions, types in constructors, or fields."""
    for at, item in enumerate(items):
        yield from names(item.inner)
        following = [other.text for other in items[at + 1 : at + 3]]
        called = following[:1] == ["("] or following == ["[", "("]
        if item.text.isidentifier() and not called and (not at or items[at - 1].text != "."):
            yield item.text
