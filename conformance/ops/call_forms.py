"""Call forms: ways to pass a call's operands and output, other than arrays in and a new one out.

A backend gets only the forms that it declares. A case id names its form, so what each name means is
a stored format.
"""

from collections.abc import Sequence

from ...reference.arrays import Shape
from ..generators.family import Operand
from ..generators.seed_bits import SeedBits
from .table import Op

PYTHON_SCALAR = "python_scalar"
GIVEN_OUT = "given_out"
STRIDED_OUT = "strided_out"
IN_PLACE = "in_place"
SMALL_OUT = "small_out"


def applies(form: str, op: Op, operands: Sequence[Operand], output: Shape) -> bool:
    """Return whether a call with these operands and this output can be made in this form."""
    if op.backward or not output or not all(output):
        return False
    if form == PYTHON_SCALAR:
        # The other operand has to be an array, which then decides the dtype.
        return op.family.is_elementwise and not operands[-1].shape and bool(operands[-2].shape)
    if form == IN_PLACE:
        return op.family.is_elementwise and bool(_like_the_output(operands, output))
    return form != SMALL_OUT or max(output) > 2


def overwritten(operands: Sequence[Operand], output: Shape, seed: int) -> int:
    """Return the index of the operand that an in-place call writes to."""
    return SeedBits.SHAPE.pick(seed, _like_the_output(operands, output))


def too_small(output: Shape) -> Shape:
    """Return the shape of an output that lacks one slice of its longest axis."""
    longest = output.index(max(output))
    return tuple(size - (axis == longest) for axis, size in enumerate(output))


def _like_the_output(operands: Sequence[Operand], output: Shape) -> list[int]:
    return [
        index
        for index, operand in enumerate(operands)
        if operand.shape == output and not operand.derived
    ]
