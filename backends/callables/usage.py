"""The ways in which callers use a function or a module. A case's seed picks one."""

from typing import Literal, NamedTuple

import numpy as np

from ...reference.arrays import Array

Earlier = Literal["", "other values", "a larger input", "one batch item"]


class Usage(NamedTuple):
    inference: bool = False  # under no_grad, and for a module in eval()
    earlier: Earlier = ""  # what the same instance of a module was called on first
    with_options: bool = False  # tuples where one number would do, and the indices beside a maximum
    on_the_cpu: bool = False  # with no emulated GPU, for code that has a path for each device

    def earlier_input(self, array: Array, is_pool: bool) -> Array:
        """Only a pool is sure to take another shape under the same settings."""
        if array.dtype.kind == "b":
            return ~array
        other = np.array(1 - np.flip(array), array.dtype)
        if not (is_pool and array.size) or self.earlier == "other values":
            return other
        return other[:1] if self.earlier == "one batch item" else np.pad(other, (0, 1), "wrap")


PLAIN = Usage()
# An earlier call doubles the cost of a case, so only half of the cases have one.
_EARLIER: tuple[Earlier, ...] = ("", "other values", "", "a larger input", "", "one batch item")
_USAGES = [
    Usage(inference, earlier, with_options, on_the_cpu)
    for earlier in _EARLIER
    for on_the_cpu in (False, True)
    for with_options in (False, True)
    for inference in (False, True)
]


def usage_numbered(number: int) -> Usage:
    """Number 0 is the plainest call."""
    return _USAGES[number % len(_USAGES)]
