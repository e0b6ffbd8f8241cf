"""`Failure`, the record of how one case failed."""

import re
from typing import NamedTuple

from ...reports.record import Damage, Kind
from .symptoms import Span, Symptoms

FATAL = ("crash", "timeout", "state")  # the kinds of failure that end the worker

# What changes in a message from case to case, or from machine to machine: a path, an address, a
# shape of any rank, a number and a dtype.
_VARYING = re.compile(
    r"\S*/\S*|0x[0-9a-f]+|(?<=[(\[])[-\d, ]*(?=[)\]])"
    r"|\b(?:b?float|u?int)\d+|-?\d(?:[\d.]|[,_]\d{3})*(?:e[-+]?\d+)?"
)
# In characters. Reports store such messages, to recognise an error in a later run.
_LONGEST_STABLE_MESSAGE = 120


class Failure(NamedTuple):
    """How one case failed."""

    kind: Kind
    message: str
    signal: int = 0  # the one that killed the process, if one did
    backtrace: tuple[str, ...] = ()  # of native code, the innermost frame first
    symptoms: Symptoms = frozenset()
    damage: Damage = Damage(1)  # how many elements are wrong, and by how much
    spans: tuple[Span, ...] = ()  # of the wrong elements, along each axis
    place: str = ""  # the line of the user's Python that raised, or that was running at a crash
    headline: str = ""  # a few words, where the message is long
    uncompiled: str = ""  # the name of the shader's file, if the failure is that it did not compile
    is_deliberate: bool = False  # the code ended its own process, as a failed `assert` does
    is_over_limit: bool = False  # the process was stopped in a very large case, which is no bug
    remark: str = ""  # the end of the message, if that describes the call and not the failure

    @property
    def stable_message(self) -> str:
        """Return the part of the message that is the same in every case that raises the error."""
        text = self.message.removesuffix(self.remark).removeprefix("raised ")
        text = text.replace(f" ({self.place})", "")
        return without_numbers(text.partition("\n")[0])[:_LONGEST_STABLE_MESSAGE].strip()


def without_numbers(text: str) -> str:
    """Replace paths, addresses, shapes, numbers and dtypes by "#", so that messages compare."""
    return _VARYING.sub("#", text)
