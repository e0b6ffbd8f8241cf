"""Writes cases as C99 headers for `runner.h`, which checks a kernel without reading files.

A case is a request of the pipe protocol, followed by its right answers. Those bytes are packed into
string literals, called pieces.
"""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from ....backends.pipe import INCLUDE
from ....backends.pipe.request import Call
from ....reference.arrays import Array, is_float
from .answers import Answer, Solved
from .npy_files import Files

_LONGEST_PIECE = 2_000  # in tokens of up to two bytes; C99 promises strings of 4,095 bytes
_COMMENT = "/* Each case is its id, pieces for runner.h, and 0. */"
_TOKENS = re.compile(rb"\0{1,254}|.", re.DOTALL)  # a run of zeros, or any other byte
_NEEDS_ESCAPE = re.compile(rb'[^ -~]|["\\?]')  # a question mark could start a trigraph


def header_of(op: str) -> str:
    return f"{op}.h"


def frame(ops: list[str]) -> tuple[Files, Files]:
    """Return the text of the files that goes before all the cases, and the text that goes after."""
    includes = "".join(f'#include "{header_of(op)}"\n' for op in ops)
    lists = "".join(f"pc_{op}, " for op in ops)
    index = f"{includes}static const char *const *const pc_cases[] = {{{lists}0}};\n"
    opening = {name: (INCLUDE / name).read_bytes() for name in ("poolcert.h", "runner.h")}
    for op in ops:
        start = f"{_COMMENT}\nstatic const char *const pc_{op}[] = {{\n"
        opening[header_of(op)] = start.encode()
    return opening | {"cases.h": index.encode()}, {header_of(op): b"0};\n" for op in ops}


def c_case(solved: Solved, name: str) -> tuple[dict[str, Any], Files]:
    """Return a case's entry in the manifest, and the text to append to its op's header.

    `name` is unused, and is there to match the writer of .npy files.
    """
    case = solved.case
    request = Call(case.op, case.p, case.shapes, case.dtype).encoded(solved.arrays)
    pieces = [case.id.encode(), *_packed(request + b"".join(map(_encoded_answer, solved.answers)))]
    text = b"".join(b'"%s",\n' % _NEEDS_ESCAPE.sub(_octal, piece) for piece in pieces) + b"0,\n"
    return {"id": case.id, "header": header_of(case.op)}, {header_of(case.op): text}


def _octal(match: re.Match[bytes]) -> bytes:
    """Return a byte's octal escape, with all three digits if a digit follows it."""
    is_before_digit = match.string[match.end() : match.end() + 1].isdigit()
    return (b"\\%03o" if is_before_digit else b"\\%o") % match[0][0]


def _packed(data: bytes) -> Iterator[bytes]:
    """Yield the data as pieces without zero bytes, which would end a C string.

    The byte 1 followed by n stands for n zeros, or for a 1 if n is 255.
    """
    tokens = []
    for token in _TOKENS.findall(data):
        if token[0] == 0:
            tokens.append(bytes([1, len(token)]))
        elif token == b"\1":
            tokens.append(b"\1\xff")
        else:
            tokens.append(token)
    for start in range(0, len(tokens), _LONGEST_PIECE):
        yield b"".join(tokens[start : start + _LONGEST_PIECE])


def _encoded_answer(answer: Answer) -> bytes:
    """Return a 0 and the exact values, or a 1 and each element's lowest and highest value."""
    if answer.bound is None:
        return b"\0" + answer.value.tobytes()
    ends = [_farthest(answer.value, answer.bound, side) for side in (-1, 1)]
    return b"\1" + np.stack(ends, axis=-1).tobytes()


def _farthest(value: Array, bound: Array, side: int) -> Array:
    """Return the dtype's lowest (`side` -1) or highest (1) number within the bound of each value.

    A float with an infinite bound gets -inf and NaN, which `runner.h` ranks above infinity.
    """
    with np.errstate(all="ignore"):
        limit = value.astype(np.float64) + side * bound
        if not is_float(value.dtype):
            # An int64 with a bound is an index, and int64's own limits do not fit in a float.
            integers = np.iinfo(np.int32 if value.itemsize > 4 else value.dtype)
            rounded_inwards = side * np.floor(side * limit)
            return np.array(np.clip(rounded_inwards, integers.min, integers.max), value.dtype)
        nearest = limit.astype(value.dtype)
        is_outside = side * nearest.astype(np.float64) > side * limit
        farthest = np.where(is_outside, np.nextafter(nearest, value), nearest)
        unbounded = np.array(np.nan if side > 0 else -np.inf, value.dtype)
        return np.where(np.isinf(bound), unbounded, farthest)
