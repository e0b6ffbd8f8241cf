"""Parses GLSL, or C-like code, into tokens that are nested by their brackets.

Placing counters needs no more syntax than that: GLSL has no casts or templates, so the operators
between brackets give the shape of every expression. General parsers, made for C, misread both.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

# A directive, a string, a character, a number, a word, a long operator, or any other character.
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
    start: int  # an offset in the parsed text
    end: int  # for a bracket, the offset after the one that closes it
    inner: list["Item"] = field(default_factory=list)


Items = Sequence[Item]


def parse(text: str) -> list[Item]:
    """Return the top-level items of `text`, without directives. Unpaired brackets are tolerated."""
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
    """Return the index of the first of `words` outside brackets, or else `len(items)`."""
    return next(
        (index for index in range(start, len(items)) if items[index].text in words), len(items)
    )


def has(items: Items, words: Collection[str]) -> bool:
    """Return whether one of `words` stands outside brackets."""
    return find(items, words) < len(items)


def split(items: Items, separators: Collection[str]) -> list[Items]:
    """Split `items` at each separator that stands outside brackets."""
    cuts = [index for index, item in enumerate(items) if item.text in separators]
    return [
        items[before + 1 : after]
        for before, after in zip([-1, *cuts], [*cuts, len(items)], strict=True)
    ]


def unbracketed(items: Items) -> Items:
    """Return `items` without the parentheses that enclose all of them."""
    while len(items) == 1 and items[0].text == "(":
        items = items[0].inner
    return items


def names(items: Items) -> Iterator[str]:
    """Yield the variables that `items` mention, leaving out functions, constructors and fields."""
    for index, item in enumerate(items):
        yield from names(item.inner)
        following = [other.text for other in items[index + 1 : index + 3]]
        called = following[:1] == ["("] or following == ["[", "("]
        if item.text.isidentifier() and not called and (not index or items[index - 1].text != "."):
            yield item.text
