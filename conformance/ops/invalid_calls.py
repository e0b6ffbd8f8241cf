"""The ways to make a valid call invalid, for a backend that promises to refuse such calls.

A *breach* is one such change, to a parameter or to an array. Its `applied` returns the changed
arrays and parameters, and its `text` describes the change for a message. A case id names a breach
beside the valid call, so what each key of BREACHES does is a stored format.
"""

import copy
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ... import reference
from ...reference.arrays import Array, Shape
from ...reference.shape_params import AlongAxis
from ..generators.family import Operand, replaced

INVALID_CALL_TRAIT = "invalid_call"
# An index just past the end often does no visible harm. One this far out is likely to fault.
_FAR_PAST_END = 1 << 24
_EXACT_IN_EVERY_FLOAT = 256


class BadParameter(NamedTuple):
    """A breach that gives one parameter an invalid value."""

    name: str
    value: Any

    def applied(self, arrays: list[Array], p: Any) -> tuple[list[Array], Any]:
        # The field is set directly, because the constructor would refuse the value.
        broken = copy.copy(p)
        vars(broken)[self.name] = self.value
        return arrays, broken

    def text(self, operands: Sequence[Operand]) -> str:
        return f"{self.name}={self.value}"


class BadShape(NamedTuple):
    """A breach that resizes one of the method's arrays."""

    operand: int
    shape: Shape

    def applied(self, arrays: list[Array], p: Any) -> tuple[list[Array], Any]:
        return list(replaced(arrays, self.operand, np.resize(arrays[self.operand], self.shape))), p

    def text(self, operands: Sequence[Operand]) -> str:
        return f"{operands[self.operand].name} of shape {self.shape}"


class BadLastIndex(NamedTuple):
    """A breach that puts the last element of `indices`, the second array, out of range."""

    position: int

    def applied(self, arrays: list[Array], p: Any) -> tuple[list[Array], Any]:
        indices = arrays[1].copy()
        indices.flat[-1] = self.position
        return list(replaced(arrays, 1, indices)), p

    def text(self, operands: Sequence[Operand]) -> str:
        return f"{self.position} as the last of the indices"


class BadLastBox(NamedTuple):
    """A breach that makes the last of the boxes, the second array, name no batch item."""

    item: int

    def applied(self, arrays: list[Array], p: Any) -> tuple[list[Array], Any]:
        boxes = arrays[1].copy()
        boxes[-1, 0] = self.item
        return list(replaced(arrays, 1, boxes)), p

    def text(self, operands: Sequence[Operand]) -> str:
        return f"{self.item} as the last box's batch item"


Breach = BadParameter | BadShape | BadLastIndex | BadLastBox
# A maker takes a valid call's parameters and operands, and returns None if it does not apply.
_BreachMaker = Callable[[Any, Sequence[Operand]], Breach | None]


def _bad_window(value: int, *names: str) -> _BreachMaker:
    """Return a maker that gives this value to the first of these parameters that a call has.

    If the parameter has an entry for each axis, only the last gets it.
    """

    def breach(p: Any, operands: Sequence[Operand]) -> Breach | None:
        if not isinstance(p, reference.Pool | reference.ChannelPool | reference.Slice):
            return None
        for name in names:
            if name in vars(p):
                old = getattr(p, name)
                new = replaced(old, -1, value) if isinstance(old, tuple) else value
                return BadParameter(name, new)
        return None

    return breach


def _negative_size(p: Any, operands: Sequence[Operand]) -> Breach | None:
    """Return a breach that asks for an output whose last axis has a negative size."""
    if isinstance(p, reference.Adaptive | reference.Unpool | reference.Roi):
        return BadParameter("size", replaced(p.size, -1, -2))
    if isinstance(p, reference.Tile) and p.repeats:
        return BadParameter("repeats", replaced(p.repeats, -1, -2))
    return None


def _large_window(index: int, p: Any, operands: Sequence[Operand]) -> Breach | None:
    """Return a breach that makes the kernel longer than the padded input on one spatial axis.

    It is longer by two strides, since ceil mode still gives a window if it is only a little longer.
    """
    if not isinstance(p, reference.Pool) or p.auto_pad or p.profile.short_input != "formula":
        return None
    axis = p.axes(operands[0].shape)[index]
    kernel = axis.size + axis.before + axis.after + 2 * p.stride[index]
    return BadParameter("kernel", replaced(p.kernel, index, kernel))


def _bad_index(beyond: Callable[[int], int]) -> _BreachMaker:
    """Return a maker that sets a call's last index to `beyond(length of what is indexed)`."""

    def breach(p: Any, operands: Sequence[Operand]) -> Breach | None:
        if isinstance(p, reference.Unpool):
            return BadLastIndex(beyond(math.prod(p.size)))
        if isinstance(p, reference.GatherElements):
            return BadLastIndex(beyond(p.length_in(operands[0].shape)))
        if isinstance(p, reference.Roi):
            item = beyond(operands[0].shape[0])
            return BadLastBox(item) if abs(item) <= _EXACT_IN_EVERY_FLOAT else None
        if np.ndim(getattr(p, "indices", 0)) != 1 or not p.indices:
            return None
        gathers = getattr(p, "gather", isinstance(p, reference.Gather))
        length = p.length_in(operands[0].shape) if gathers else p.size
        return BadParameter("indices", replaced(p.indices, -1, beyond(length)))

    return breach


def _emptied_axis(p: Any, operands: Sequence[Operand]) -> Breach | None:
    """Return a breach that empties the axis from which a gather takes its positions."""
    gathers = getattr(p, "gather", isinstance(p, reference.Gather | reference.GatherElements))
    if not gathers or getattr(p, "indices", None) == ():
        return None
    return BadShape(0, p.resized(operands[0].shape, 0))


def _bad_axis(p: Any, operands: Sequence[Operand]) -> Breach | None:
    """Return a breach that repeats an axis in a permutation, or puts `axis` just out of range."""
    rank = len(operands[0].shape)
    if isinstance(p, reference.Permute) and rank > 1:
        return BadParameter("order", replaced(p.order, -1, p.order[0]))
    if isinstance(p, AlongAxis):
        return BadParameter("axis", rank if p.axis >= 0 else -rank - 1)
    if isinstance(p, reference.Reduce):
        return BadParameter("axes", replaced(p.axes, -1, rank if p.axes[-1] >= 0 else -rank - 1))
    return None


def _repeated_axis(p: Any, operands: Sequence[Operand]) -> Breach | None:
    """Return a breach that reduces an axis twice: counted from the front, and from the end."""
    if not isinstance(p, reference.Reduce):
        return None
    rank = len(operands[0].shape)
    return BadParameter("axes", (*p.axes, p.axes[0] + (rank if p.axes[0] < 0 else -rank)))


def _bad_shapes(p: Any, operands: Sequence[Operand]) -> Breach | None:
    """Return a breach that lengthens an axis, so that the call's shapes do not fit each other."""
    shapes = [operand.shape for operand in operands if operand.name != "dy"]
    if isinstance(p, reference.Reshape):
        return BadParameter("shape", (math.prod(shapes[0]) + 1,))
    if isinstance(p, reference.Roi):
        return BadShape(1, (shapes[1][0], shapes[1][1] - 1))
    if isinstance(p, reference.Broadcast) and shapes[0][-1] > 1:
        return BadParameter("shape", _last_axis_longer(p.shape))
    if isinstance(p, reference.Elementwise) and shapes[-2][-1:] > (1,):
        return BadShape(len(shapes) - 1, (*shapes[-1][:-1], shapes[-2][-1] + 1))
    if isinstance(p, reference.Concat) and shapes[1:] and p.axis_in(shapes[0]) < len(shapes[0]) - 1:
        return BadShape(0, _last_axis_longer(shapes[0]))
    return None


def _empty_against_many(p: Any, operands: Sequence[Operand]) -> Breach | None:
    """Return a breach that empties b's last axis, where a's has more than one element."""
    if not isinstance(p, reference.Elementwise):
        return None
    *_, a, b = (operand for operand in operands if operand.name != "dy")
    return BadShape(operands.index(b), (*b.shape[:-1], 0)) if a.shape[-1:] > (1,) else None


def _bad_gradient(p: Any, operands: Sequence[Operand]) -> Breach | None:
    """Return a breach that makes dy's last axis 1 too short.

    The axis must keep at least 2 elements, since a kernel could take a size of 1 for a broadcast.
    """
    last = operands[-1]
    if last.name != "dy" or not last.shape or last.shape[-1] <= 2:
        return None
    return BadShape(-1, (*last.shape[:-1], last.shape[-1] - 1))


def _last_axis_longer(shape: Shape) -> Shape:
    return (*shape[:-1], shape[-1] + 1)


# Each kind of invalid call has a description and a maker. Its key starts with the thing that a
# backend must check.
BREACHES: dict[str, tuple[str, _BreachMaker]] = {
    "stride_0": ("a stride or step of 0", _bad_window(0, "stride", "step")),
    "kernel_0": ("a window of size 0", _bad_window(0, "kernel", "size")),
    "dilation_0": ("a dilation of 0", _bad_window(0, "dilation")),
    "stride_negative": ("a negative stride", _bad_window(-1, "stride")),
    "kernel_negative": ("a window of negative size", _bad_window(-1, "kernel", "size")),
    "dilation_negative": ("a negative dilation", _bad_window(-1, "dilation")),
    "size_negative": ("an output of negative size", _negative_size),
    "window_too_large": (
        "a window that is wider than the padded input",
        partial(_large_window, -1),
    ),
    "window_too_tall": ("a window that is too long on the first axis", partial(_large_window, 0)),
    "index_past_end": ("an index just past the end", _bad_index(lambda length: length)),
    "index_far_out": (
        "an index far past the end",
        _bad_index(lambda length: length + _FAR_PAST_END),
    ),
    "index_too_low": ("a negative index out of range", _bad_index(lambda length: -length - 1)),
    "index_into_empty": ("an index into an axis of size 0", _emptied_axis),
    "axis_out_of_range": ("an axis that is out of range, or named twice", _bad_axis),
    "axis_twice": ("an axis that is to be reduced twice", _repeated_axis),
    "shapes_mismatch": ("shapes that do not fit each other", _bad_shapes),
    "shapes_empty": ("an empty axis against one of several elements", _empty_against_many),
    "dy_too_small": ("a dy that is smaller than the output", _bad_gradient),
}
# An invalid call has two traits: the general one, and its key.
TRAITS = {
    INVALID_CALL_TRAIT: "a call that must be refused",
    **{key: description for key, (description, _) in BREACHES.items()},
}
