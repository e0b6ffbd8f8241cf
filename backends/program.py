"""`Program`, which turns a separate program into a backend.

The program gets each call as a request on its standard input, and replies on its standard output
(docs/protocol.md). It starts with a greeting that declares its ops, dtypes and limits. A counting
copy is a second build of the program, with gcov's counters, from which coverage is measured.
"""

import math
import os
import shlex
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np

from .. import reference
from ..reference.arrays import Array, Shape, as_dtype
from ..reference.errors import integer, one_of
from .base import Backend
from .errors import LoadError, OverLimit
from .evidence import ledger
from .pipe.greeting import Greeting
from .pipe.link import Link
from .pipe.request import Call
from .runtimes.methods import as_method

COUNTED = ".counted"  # a counting copy is named like the program, with this suffix
_OPS = [name for name in reference.__all__ if name.islower()]
_PAGE_BYTES = 4096
_MOST_BYTES = 1 << 30  # Every byte of a call is copied through the pipe, zeros too.

# The gcov probe sets this in a worker that measures coverage. It is called with the link to each
# counting copy that starts, and with the copy's path.
probe: Callable[[Link, str], None] | None = None


class ProgramBackend(Backend):
    """The base of the classes that `Program` makes. Each instance runs its own process."""

    command: ClassVar[Sequence[str]]
    greeting: ClassVar[Greeting]

    def __init__(self) -> None:
        self._link = self._start()

    @classmethod
    def supports(cls, op: str, p: Any, shapes: tuple[Shape, ...], dtype: str) -> bool:
        return cls.greeting.allows(op, p, shapes, dtype)

    @classmethod
    def files(cls) -> list[str]:
        """Return the words of the command that name existing files."""
        return list(filter(os.path.isfile, cls.command))

    @classmethod
    def counted(cls) -> str | None:
        """Return the file of the command that has a counting copy beside it, if any."""
        return next((file for file in cls.files() if os.path.isfile(file + COUNTED)), None)

    def environment(self) -> dict[str, str]:
        return {"processor": self.greeting.text("processor", "unknown")}

    def close(self) -> None:
        self._link.close()

    def _start(self) -> Link:
        """Start the program, or its counting copy if coverage is being measured."""
        if probe and (program_file := self.counted()):
            counting_copy = program_file + COUNTED
            link = Link([counting_copy if word == program_file else word for word in self.command])
            probe(link, counting_copy)
            return link
        return Link(self.command)

    def _call(self, op: str, arrays: Sequence[Any], p: Any) -> Array | tuple[Array, ...]:
        """Send one call to the program and return its outputs, restarting it after a fault."""
        # Concat's first argument is a list of arrays.
        inputs: list[Array] = (
            [*arrays[0], *arrays[1:]] if isinstance(p, reference.Concat) else [*arrays]
        )
        if op == "channel_unpool":
            forward_inputs = inputs[:-2]  # without y and dy
        elif op.endswith("_backward"):
            forward_inputs = inputs[:-1]  # without dy
        else:
            forward_inputs = inputs
        # The first input of broadcast_where is its condition, which is always boolean.
        values = inputs[1] if op.startswith("broadcast_where") else inputs[0]
        call = Call(op, p, tuple(array.shape for array in forward_inputs), values.dtype.name)
        if sum(slot.bytes for slot in (*call.inputs, *call.outputs)) > _MOST_BYTES:
            raise OverLimit(f"the pipe to a program carries at most {_MOST_BYTES >> 30} GiB a call")
        if not self._link.is_open:
            self._link = self._start()
        # The suite puts a case's arrays against a guard page, either at their start or at their
        # end. The program is asked to do the same, so that both ends are checked there too.
        at_end = inputs[0].__array_interface__["data"][0] % _PAGE_BYTES != 0
        sizes = [slot.bytes for slot in call.outputs]
        answer = self._link.ask(call.encoded(inputs, at_end), sum(sizes))
        if remark := self._link.remark():
            ledger.note_remark(remark.removeprefix("; "))
        outputs = tuple(
            np.frombuffer(
                answer, as_dtype(slot.dtype), count=math.prod(slot.shape), offset=sum(sizes[:index])
            ).reshape(slot.shape)
            for index, slot in enumerate(call.outputs)
        )
        return outputs if len(outputs) > 1 or op == "concat_backward" else outputs[0]


def Program(command: str | Sequence[str]) -> type[Backend]:
    """Return a Backend class for the program that `command` starts.

    A string is split into words as a shell would split it, but no shell runs it. The program is
    started once here, to read its greeting.
    """
    words = split_command(command) if isinstance(command, str) else list(map(str, command))
    if not words:
        raise LoadError("the command is empty")
    link = Link(words)
    link.close()
    try:
        return type(
            "Program", (ProgramBackend,), {"command": words, **_class_attributes(link.greeting)}
        )
    except ValueError as error:
        raise LoadError(f"in the greeting of {shlex.join(words)}: {error}") from None


def split_command(command: str) -> list[str]:
    """Split a command into words as a shell would. Raise LoadError for an unclosed quote."""
    try:
        return shlex.split(command)
    except ValueError as error:
        raise LoadError(f"cannot read the command {command!r}: {str(error).lower()}") from None


def _class_attributes(greeting: Greeting) -> dict[str, Any]:
    """Return the attributes and the op methods of the backend that a greeting declares."""
    cases = greeting.text("cases", "")
    return {
        "greeting": greeting,
        "name": greeting.text("name", "program"),
        "dtypes": greeting.words.get("dtypes", Backend.dtypes),
        "layouts": greeting.words.get("layouts", Backend.layouts),
        "profiles": (greeting.profile,),
        "max_cases": integer("cases", int(cases), 1) if cases else None,
        "exclusive": "exclusive" in greeting.words,
        **{one_of("op", op, _OPS): _method_for(op) for op in greeting.words.get("ops", ())},
    }


def _method_for(op: str) -> Any:
    """Return a backend method that sends its call of `op` to the program."""
    return as_method(lambda self, arrays, p: self._call(op, arrays, p))
