"""Finds each index into a shader's buffers and arrays, so that it can be checked.

An out-of-bounds access may do no harm on the device that runs the tests, but a GPU need not drop
it. So a copy of the shader passes each index through `poolcert_at`, which `checker.py` defines.
"""

import itertools
import os
from collections.abc import Iterator
from typing import NamedTuple

from ....backends.gl_runtime.source import Source
from .tokens import Item, Items, find, has, parse, split

# After any other word, a name is being declared and not used.
_BEFORE_A_VALUE = ("return", "else", "do")
_WRITES = {"=", "++", "--", *(f"{op}=" for op in ("+", "-", "*", "/", "%", "&", "|", "^"))}


class Access(NamedTuple):
    """One index, in one pair of brackets, into an array."""

    bracket: Item
    array: str  # an expression for the array, without side effects
    quote: str  # the whole access, as written
    verb: str  # "reads" or "writes"

    def opening(self, number: int) -> tuple[int, str]:
        """Return the offset and the text that start the check of this access, the `number`th."""
        length = f"int({self.array}.length())"  # a specialisation constant may make it unsigned
        return self.bracket.start + 1, f"poolcert_at({number}, {length}, int(("

    def closing(self) -> tuple[int, str]:
        """Return the offset and the text that end the check."""
        return self.bracket.end - 1, ")))"

    def describe(self, source: Source, index: int, length: int) -> str:
        """Return the message for this access having used an `index` that is out of bounds."""
        path, line = source.origins[source.text.count("\n", 0, self.bracket.start)]
        return (
            f"{self.verb} out of bounds at {os.path.basename(path)}:{line}: `{self.quote}` has "
            f"index {index}, in an array of {length}"
        )


def accesses(text: str) -> list[Access]:
    """Return a shader's accesses to buffers and to uniform, shared and local arrays."""
    items = parse(text)
    arrays = set(_checked_arrays(items))
    pairs = itertools.pairwise(items)
    bodies = (body for head, body in pairs if (head.text, body.text) == ("(", "{"))
    found = []
    for body in bodies:
        local = dict(_local_arrays(body.inner))
        in_sight = arrays | {(name,) for name in local.values()}
        found += [
            a for a in _accesses_in(body.inner, in_sight, text) if a.bracket.start not in local
        ]
    return found


def _local_arrays(items: Items) -> Iterator[tuple[int, str]]:
    """Yield the offset of each bracket that declares a variable array, with the array's name."""
    for item in items:
        yield from _local_arrays(item.inner)
    for statement in split(items, [";", "{"]):
        words = [item.text for item in statement[:2]]
        is_declaration = len(words) == 2 and all(map(str.isidentifier, words))
        if not is_declaration or words[0] in (*_BEFORE_A_VALUE, "const", "case"):
            continue
        for declarator in split(statement, [","]):
            declared = declarator[: find(declarator, ["="])]
            names = [item.text for item in declared if item.text.isidentifier()]
            yield from ((item.start, names[-1]) for item in declared if item.text == "[" and names)


def _checked_arrays(items: Items) -> Iterator[tuple[str, ...]]:
    """Yield the tokens that name each array outside functions: `name`, or `instance . name`."""
    for declaration in split(items, [";"]):
        at = find(declaration, ["shared", "buffer", "uniform"])
        if not has(declaration[at:], ["{"]):
            variables = declaration[at : find(declaration, ["="], at)]
            yield from ((name,) for name in _array_names(variables))
        else:
            block, *instance = declaration[find(declaration, ["{"], at) :]
            owner = (instance[0].text, ".") if len(instance) == 1 else ()
            if len(instance) < 2:
                yield from ((*owner, name) for name in _array_names(block.inner))


def _array_names(items: Items) -> Iterator[str]:
    """Yield the names of the arrays that are declared, as in `float a[], b[2];` or `float[] a;`."""
    for declarator in split(items, [";", ","]):
        if has(declarator, ["["]):
            yield from [item.text for item in declarator if item.text.isidentifier()][-1:]


def _accesses_in(items: Items, arrays: set[tuple[str, ...]], text: str) -> Iterator[Access]:
    """Yield the accesses to `arrays` in `items`, one for each pair of brackets."""
    # With the padding, `words[at]` is the token before `items[at]`, and one follows the last.
    words = ["", *(item.text for item in items), ""]
    for at, item in enumerate(items):
        yield from _accesses_in(item.inner, arrays, text)
        for name in (tuple(words[at + 1 : at + 1 + length]) for length in (1, 3)):
            declares = words[at].isidentifier() and words[at] not in _BEFORE_A_VALUE
            if name not in arrays or words[at] == "." or declares:
                continue
            first = end = at + len(name)
            while words[end + 1] == "[" and items[end].inner:
                end += 1
            after = end + 3 if words[end + 1] == "." else end + 1  # past a field or a swizzle
            verb = "writes" if _WRITES.intersection(words[after : after + 1]) else "reads"
            quote = " ".join(text[item.start : items[end - 1].end].split())[:72]
            for depth, bracket in enumerate(items[first:end]):
                yield Access(bracket, "".join(name) + "[0]" * depth, quote, verb)
