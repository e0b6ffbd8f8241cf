"""The usages: the ways in which callers use a function or a module, apart from its settings.

A case's seed picks a usage, so that a fault is found even if it shows only under `no_grad`, or only
on the second call of an instance.
"""

from typing import Literal, NamedTuple

import numpy as np

from ...reference.arrays import Array

Earlier = Literal["", "other values", "a larger input", "one batch item"]


class Usage(NamedTuple):
    """One way to call the function or module under test."""

    inference: bool = False  # under no_grad, and for a module in eval()
    earlier: Earlier = ""  # what the same instance of a module was called on first
    with_options: bool = False  # tuples where one number would do, and the indices beside a maximum
    on_the_cpu: bool = False  # with no emulated GPU, for code that has a path for each device

    def earlier_input(self, array: Array, is_pool: bool) -> Array:
        """Return what the module is called on first, given an input of the call under test.

        The values always differ. The shape differs only for a pool, since no other op is sure to
        take another shape under the same settings.
        """
        if array.dtype.kind == "b":
            return ~array
        changed = np.array(1 - np.flip(array), array.dtype)
        if array.dtype.kind in "iu":
            changed = np.where(changed, changed, array.dtype.type(2))  # It may be a divisor.
        if not (is_pool and array.size) or self.earlier == "other values":
            return changed
        if self.earlier == "one batch item":
            return changed[:1]
        return np.pad(changed, (0, 1), "wrap")


PLAIN = Usage()
# An earlier call doubles the cost of a case, so only half of the cases have one.
_EARLIER: tuple[Earlier, ...] = ("", "other values", "", "a larger input", "", "one batch item")
# Stored case ids pick from this list by their seeds, so its order must not change.
_USAGES = [
    Usage(inference, earlier, with_options, on_the_cpu)
    for earlier in _EARLIER
    for on_the_cpu in (False, True)
    for with_options in (False, True)
    for inference in (False, True)
]


def usage_numbered(number: int) -> Usage:
    """Return the usage that a number from a case's seed picks. Number 0 is the plainest."""
    return _USAGES[number % len(_USAGES)]
