"""The ways to make a valid call invalid, for a backend that promises to refuse such calls.

An id names one of them beside the valid call, so this is a stored format.
"""

import copy
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ... import reference
from ...reference.arrays import Array, Shape
from ...reference.shape_params import AlongAxis
from ..generators.family import Operand, replaced

TRAIT = "invalid_call"
_FAR = 1 << 24  # past any page that a process has, where one step past the end is harmless


class Setting(NamedTuple):
    name: str
    value: Any

    def applied(self, arrays: list[Array], p: Any) -> tuple[list[Array], Any]:
        vars(broken := copy.copy(p))[self.name] = self.value  # the constructor would refuse it
        return arrays, broken

    def text(self, operands: Sequence[Operand]) -> str:
        return f"{self.name}={self.value}"


class Resized(NamedTuple):
    operand: int
    shape: Shape

    def applied(self, arrays: list[Array], p: Any) -> tuple[list[Array], Any]:
        return list(replaced(arrays, self.operand, np.resize(arrays[self.operand], self.shape))), p

    def text(self, operands: Sequence[Operand]) -> str:
        return f"{operands[self.operand].name} of shape {self.shape}"


class LastIndex(NamedTuple):
    """Of the second array."""

    position: int

    def applied(self, arrays: list[Array], p: Any) -> tuple[list[Array], Any]:
        (indices := arrays[1].copy()).flat[-1] = self.position
        return list(replaced(arrays, 1, indices)), p

    def text(self, operands: Sequence[Operand]) -> str:
        return f"{self.position} as the last of the indices"


Breach = Setting | Resized | LastIndex


def _zero(*names: str) -> Callable[[Any, Sequence[Operand]], Breach | None]:
    def breach(p: Any, operands: Sequence[Operand]) -> Breach | None:
        if not isinstance(p, reference.Pool | reference.ChannelPool | reference.Slice):
            return None
        for name in filter(vars(p).__contains__, names):
            old = getattr(p, name)
            return Setting(name, replaced(old, -1, 0) if isinstance(old, tuple) else 0)
        return None

    return breach


def _large_window(p: Any, operands: Sequence[Operand]) -> Breach | None:
    """By a stride too, or ceil mode would still give one window."""
    if not isinstance(p, reference.Pool) or p.auto_pad or p.profile.short_input != "formula":
        return None
    axis = p.axes(operands[0].shape)[-1]
    kernel = axis.size + axis.before + axis.after + 2 * p.stride[-1]
    return Setting("kernel", replaced(p.kernel, -1, kernel))


def _bad_index(beyond: Callable[[int], int]) -> Callable[[Any, Sequence[Operand]], Breach | None]:
    def breach(p: Any, operands: Sequence[Operand]) -> Breach | None:
        if isinstance(p, reference.Unpool):
            return LastIndex(beyond(math.prod(p.size)))
        if isinstance(p, reference.GatherElements):
            return LastIndex(beyond(p.length_in(operands[0].shape)))
        if np.ndim(getattr(p, "indices", 0)) != 1 or not p.indices:
            return None
        gathers = getattr(p, "gather", isinstance(p, reference.Gather))
        length = p.length_in(operands[0].shape) if gathers else p.size
        return Setting("indices", replaced(p.indices, -1, beyond(length)))

    return breach


def _bad_axis(p: Any, operands: Sequence[Operand]) -> Breach | None:
    rank = len(operands[0].shape)
    if isinstance(p, reference.Permute) and rank > 1:
        return Setting("order", replaced(p.order, -1, p.order[0]))
    return Setting("axis", rank if p.axis >= 0 else -rank - 1) if isinstance(p, AlongAxis) else None


def _bad_shapes(p: Any, operands: Sequence[Operand]) -> Breach | None:
    shapes = [one.shape for one in operands if one.name != "dy"]
    if isinstance(p, reference.Reshape):
        return Setting("shape", (math.prod(shapes[0]) + 1,))
    if isinstance(p, reference.Broadcast) and shapes[0][-1] > 1:
        return Setting("shape", _longer(p.shape))
    if isinstance(p, reference.Elementwise) and shapes[-2][-1:] > (1,):
        return Resized(len(shapes) - 1, (*shapes[-1][:-1], shapes[-2][-1] + 1))
    if isinstance(p, reference.Concat) and shapes[1:] and p.axis_in(shapes[0]) < len(shapes[0]) - 1:
        return Resized(0, _longer(shapes[0]))
    return None


def _bad_gradient(p: Any, operands: Sequence[Operand]) -> Breach | None:
    """Too short, unless a kernel could take that for a broadcast."""
    name, shape, *_ = operands[-1]
    return Resized(-1, (*shape[:-1], shape[-1] - 1)) if name == "dy" and shape[-1:] > (2,) else None


def _longer(shape: Shape) -> Shape:
    return (*shape[:-1], shape[-1] + 1)


# Each gives None for a call that it does not apply to. A key starts with what must be checked.
BREACHES: dict[str, tuple[str, Callable[[Any, Sequence[Operand]], Breach | None]]] = {
    "stride_0": ("a stride or step of 0", _zero("stride", "step")),
    "kernel_0": ("a window of size 0", _zero("kernel", "size")),
    "dilation_0": ("a dilation of 0", _zero("dilation")),
    "window_too_large": ("a window that is larger than the padded input", _large_window),
    "index_past_end": ("an index just past the end", _bad_index(lambda length: length)),
    "index_far_out": ("an index far past the end", _bad_index(lambda length: length + _FAR)),
    "index_too_low": ("a negative index out of range", _bad_index(lambda length: -length - 1)),
    "axis_out_of_range": ("an axis that is out of range, or named twice", _bad_axis),
    "shapes_mismatch": ("shapes that do not fit each other", _bad_shapes),
    "dy_too_small": ("a dy that is smaller than the output", _bad_gradient),
}
TRAITS = {TRAIT: "a call that must be refused", **{key: one[0] for key, one in BREACHES.items()}}
