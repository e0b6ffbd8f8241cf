"""Takes from a very large answer the elements that are judged. `ops/excerpts.py` says which.

An emulated GPU may have run only the first and last blocks of a launch. Then only the elements that
those blocks wrote are judged.
"""

from collections.abc import Callable, Sequence

import numpy as np

from ...backends.errors import OverLimit
from ...reference.arrays import Array
from ...reference.expected import Expected
from ..ops.excerpts import Excerpt


class EndNotWritten(OverLimit):
    def __str__(self) -> str:
        return "the emulation ran only the first and last blocks, which left the output's end alone"


def judged_part(
    outputs: Sequence[Array],
    excerpts: Sequence[Excerpt],
    expected: Sequence[Expected],
    was_written: Callable[[Array], Array] | None,
) -> list[Array]:
    """Return each output's excerpt, with the right answer wherever a block was left out.

    `was_written` marks addresses, if blocks were left out. Raise EndNotWritten if the others wrote
    no output's last element, since an overflow shows only near the end.
    """
    parts = [excerpt.taken_from(output) for excerpt, output in zip(excerpts, outputs, strict=True)]
    if was_written is None:
        return parts
    written = [
        was_written(output.ctypes.data + excerpt.offsets(output.strides))
        for excerpt, output in zip(excerpts, outputs, strict=True)
    ]
    if not any(marks.flat[-1] for marks in written):
        raise EndNotWritten
    return [
        np.where(marks, part, right.answer().astype(part.dtype))
        for marks, part, right in zip(written, parts, expected, strict=True)
    ]
