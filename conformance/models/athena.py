"""Reads and writes the pooling cards of a network file of ATHENA, a neural-network library.

A card is a block of text for one layer: a header such as AVGPOOL2D, lines of KEY = VALUE, and END
with the header's name. The cards of other layers are passed over.
"""

import re
import reprlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ...reference import InvalidParameter, Pool
from ...reference.arrays import Shape
from ...reference.errors import integers, invalid, nearest, one_of, shortened
from ...reference.params import Ints
from .layer import OPEN_BATCH, Call, Layer

_OPS = {"AVGPOOL": "avg_pool", "MAXPOOL": "max_pool"}
_LAYOUTS = {"1D": "BCW", "2D": "BCHW", "3D": "BCDHW"}
_KINDS = [name + rank for name in _OPS for rank in _LAYOUTS]
_KEYS = ("INPUT_SHAPE", "POOL_SIZE", "STRIDE")
# Newer files say after the name how the layer's inputs are merged, and which they are.
_HEADER = re.compile(r"([A-Z]\w*) ?(?:\|\||[+*])? ?(?:\[[-\d, ]*\])?")
_NUMBER = re.compile(r"[-+]?\d{1,18}")  # any 18 digits fit in 64 bits


@dataclass(frozen=True, init=False)
class Card:
    """A pooling layer as ATHENA stores it: W comes first, and `input_shape` ends with C."""

    kind: str
    input_shape: Shape
    pool_size: Shape
    stride: Shape
    line: int = field(repr=False, compare=False)  # of its header, if it was read from a file

    def __init__(
        self, kind: str, input_shape: Ints, pool_size: Ints = 2, stride: Ints = 2, *, line: int = 0
    ) -> None:
        kind = one_of("kind", kind.upper(), _KINDS)
        rank = int(kind[-2])
        self.__dict__.update(
            kind=kind,
            input_shape=_sizes("input_shape", input_shape, [rank + 1]),
            pool_size=_sizes("pool_size", pool_size, [1, rank]),
            stride=_sizes("stride", stride, [1, rank]),
            line=line,
        )

    @property
    def op(self) -> str:
        return _OPS[self.kind[:-2]]

    @property
    def params(self) -> Pool:
        """Return the layer's parameters as poolcert's ops take them, with the channels first."""
        return Pool(self.pool_size[::-1], self.stride[::-1], layout=_LAYOUTS[self.kind[-2:]])

    def shape(self, batch: int = 1) -> Shape:
        """Return the shape of the input, in the layout of `params`."""
        return (batch, *self.input_shape[::-1])

    def __str__(self) -> str:
        """Return the card's text. A window size that is the same on every axis is written once."""
        windows = (
            sizes[:1] if len(set(sizes)) == 1 else sizes for sizes in (self.pool_size, self.stride)
        )
        rows = zip(_KEYS, (self.input_shape, *windows), strict=True)
        body = [f"   {key} = {' '.join(map(str, sizes))}" for key, sizes in rows]
        return "\n".join([self.kind, *body, f"END {self.kind}"])


def read_cards(path: str | Path) -> list[Card]:
    """Return the pooling cards of a file. Raises ValueError, with the file and the line."""
    try:
        blocks = list(_blocks(_lines(Path(path).read_text(encoding="utf-8-sig"))))
        cards = [_card(block) for block in blocks if _is_pooling(block)]
    except UnicodeDecodeError:
        raise ValueError(f"{path}: neither an ONNX model nor ATHENA cards in UTF-8") from None
    except _Misread as error:
        raise ValueError(f"{path}, line {error.line}: {shortened(error)}") from None
    if not blocks:
        raise ValueError(f"{path}: the file has no cards")
    return cards


def write_cards(cards: Iterable[Card], path: str | Path) -> None:
    Path(path).write_text("".join(f"{card}\n" for card in cards), encoding="utf-8")


def read_layers(path: Path) -> tuple[Layer, ...]:
    """Return a layer for each pooling card of a file. Cards state no batch size."""
    return tuple(
        Layer.of(
            f"{card.kind} at line {card.line}",
            card.kind,
            [Call(card.op, card.params, (card.shape(OPEN_BATCH),))],
        )
        for card in read_cards(path)
    )


def _sizes(name: str, value: Ints, counts: list[int]) -> Shape:
    """Return positive sizes, after checking that their number is one of `counts`.

    A single value is repeated to give the last of `counts`, one for each axis.
    """
    sizes = integers(name, value if isinstance(value, Iterable) else [value], minimum=1)
    if len(sizes) not in counts:
        wanted = " or ".join(map(str, dict.fromkeys(counts)))
        raise invalid(name, sizes, f"the number of values must be {wanted}")
    return sizes * (counts[-1] // len(sizes))


class _Misread(Exception):
    """An error at a line of the file. `read_cards` adds the file's name."""

    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line


class _Line(NamedTuple):
    number: int
    text: str


class _Block(NamedTuple):
    """A card of any kind of layer, with its body not yet parsed."""

    kind: str
    line: int
    body: list[_Line]


def _lines(text: str) -> Iterator[_Line]:
    """Yield the lines in upper case, with single spaces, and without comments or blank lines."""
    for number, line in enumerate(text.split("\n"), 1):
        if words := re.split("[!#]", line, maxsplit=1)[0].upper().split():
            yield _Line(number, " ".join(words))


def _blocks(lines: Iterator[_Line]) -> Iterator[_Block]:
    """Group the lines into cards."""
    for number, text in lines:
        kind = _kind_of(text)
        if kind is None:
            quoted = reprlib.repr(text)
            raise _Misread(
                number, f"expected an ATHENA card, such as AVGPOOL2D, but found {quoted}"
            )
        yield _Block(kind, number, list(_body(kind, number, lines)))


def _kind_of(text: str) -> str | None:
    """Return the kind of card that this line opens, or None if the line is no header."""
    header = _HEADER.fullmatch(text)
    return header[1] if header and header[1] != "END" else None


def _body(kind: str, start: int, lines: Iterator[_Line]) -> Iterator[_Line]:
    """Consume and yield the lines up to the END of the card that began at line `start`."""
    for line in lines:
        if line.text == f"END {kind}":
            return
        # Reading on would take a later card's END for this one's, and lose the cards between.
        if _kind_of(line.text) in (kind, *_KINDS):
            raise _Misread(start, f"END {kind} is missing before the card at line {line.number}")
        yield line
    raise _Misread(start, f"END {kind} is missing: the file is cut short, or is no ATHENA network")


def _is_pooling(block: _Block) -> bool:
    """Return whether a block is a pooling card.

    Raise if it looks like a misspelt one, which would otherwise go untested.
    """
    if block.kind in _KINDS:
        return True
    has_pool_size = any(line.text.startswith("POOL_SIZE") for line in block.body)
    if meant := nearest(block.kind[:40], _KINDS, cutoff=0 if has_pool_size else 0.75):
        raise _Misread(
            block.line, f"unknown card {reprlib.repr(block.kind)}; did you mean {meant}?"
        )
    return False


def _card(block: _Block) -> Card:
    """Parse the body of a pooling card. An error names the line of the key at fault."""
    values: dict[str, list[int]] = {}
    key_lines: dict[str, int] = {}
    key = ""
    for number, text in block.body:
        name, equals, numbers = text.rpartition("=")
        if equals:
            key = _new_key(name.strip(), key_lines, number)
            key_lines[key] = number
        elif not (key and text[0].isdigit()):
            expected = f"KEY = VALUE or END {block.kind}"
            raise _Misread(number, f"expected {expected}, but found {reprlib.repr(text)}")
        # A line of bare numbers continues the last key: ATHENA wraps a 3-D card's INPUT_SHAPE.
        values.setdefault(key.lower(), []).extend(_numbers(key, numbers, number))
    if "INPUT_SHAPE" not in key_lines:
        raise _Misread(block.line, f"{block.kind} has no INPUT_SHAPE")
    try:
        return Card(block.kind, line=block.line, **values)
    except InvalidParameter as error:
        name, _, rule = str(error).partition("=")
        raise _Misread(key_lines[name.upper()], f"{name.upper()} = {rule}") from None


def _new_key(key: str, key_lines: dict[str, int], line: int) -> str:
    """Return the key, after checking that it is known and that the card does not repeat it."""
    if key in key_lines:
        raise _Misread(line, f"{key} was given at line {key_lines[key]} already")
    try:
        return one_of("key", key, _KEYS)
    except InvalidParameter as error:
        raise _Misread(line, str(error)) from None


def _numbers(key: str, text: str, line: int) -> list[int]:
    words = text.replace(",", " ").split()
    if not all(map(_NUMBER.fullmatch, words)):
        raise _Misread(line, f"{key} takes whole numbers, not {reprlib.repr(text.strip())}")
    return list(map(int, words))
