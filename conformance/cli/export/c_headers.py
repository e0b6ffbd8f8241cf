"""Cases as C99 headers, in the form that runner.h reads: a request, then its right answers."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from ....backends.pipe import INCLUDE
from ....backends.pipe.request import Call
from ....reference.arrays import Array, is_float
from .answers import Answer, Solved
from .npy_files import Files

_LONGEST_PIECE = 2_000  # C99 promises strings of 4,095 bytes, and a token has up to two
_COMMENT = "/* Each case is its id, pieces for runner.h, and 0. */"
_TOKENS = re.compile(rb"\0{1,254}|.", re.DOTALL)
_UNPRINTABLE = re.compile(rb'[^ -~]|["\\?]')


def header_of(op: str) -> str:
    return f"{op}.h"


def frame(ops: list[str]) -> tuple[Files, Files]:
    """What comes before all cases, and what comes after them."""
    includes = "".join(f'#include "{header_of(op)}"\n' for op in ops)
    lists = "".join(f"pc_{op}, " for op in ops)
    index = f"{includes}static const char *const *const pc_cases[] = {{{lists}0}};\n"
    first = {name: (INCLUDE / name).read_bytes() for name in ("poolcert.h", "runner.h")}
    for op in ops:
        start = f"{_COMMENT}\nstatic const char *const pc_{op}[] = {{\n"
        first[header_of(op)] = start.encode()
    return first | {"cases.h": index.encode()}, {header_of(op): b"0};\n" for op in ops}


def c_case(solved: Solved, name: str) -> tuple[dict[str, Any], Files]:
    case = solved.case
    request = Call(case.op, case.p, case.shapes, case.dtype).encoded(solved.arrays)
    pieces = [case.id.encode(), *_packed(request + b"".join(map(_answer, solved.answers)))]
    text = b"".join(b'"%s",\n' % _UNPRINTABLE.sub(_octal, piece) for piece in pieces) + b"0,\n"
    return {"id": case.id, "header": header_of(case.op)}, {header_of(case.op): text}


def _octal(match: re.Match[bytes]) -> bytes:
    is_before_digit = match.string[match.end() : match.end() + 1].isdigit()
    return (b"\\%03o" if is_before_digit else b"\\%o") % match[0][0]


def _packed(data: bytes) -> Iterator[bytes]:
    tokens = [
        bytes([1, len(token)]) if not token[0] else b"\1\xff" if token == b"\1" else token
        for token in _TOKENS.findall(data)
    ]
    for start in range(0, len(tokens), _LONGEST_PIECE):
        yield b"".join(tokens[start : start + _LONGEST_PIECE])


def _answer(answer: Answer) -> bytes:
    if answer.bound is None:
        return b"\0" + answer.value.tobytes()
    ends = [_farthest(answer.value, answer.bound, side) for side in (-1, 1)]
    return b"\1" + np.stack(ends, axis=-1).tobytes()


def _farthest(value: Array, bound: Array, side: int) -> Array:
    """The last number of the dtype on that side that is right. NaN counts as above infinity."""
    with np.errstate(all="ignore"):
        limit = value.astype(np.float64) + side * bound
        if not is_float(value.dtype):
            whole = np.iinfo(np.int32 if value.itemsize > 4 else value.dtype)
            return np.array(
                np.clip(side * np.floor(side * limit), whole.min, whole.max), value.dtype
            )
        near = limit.astype(value.dtype)
        last = np.where(
            side * near.astype(np.float64) > side * limit, np.nextafter(near, value), near
        )
        free = np.array(np.nan if side > 0 else -np.inf, value.dtype)
        return np.where(np.isinf(bound), free, last)
