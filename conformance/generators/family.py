"""What a case generator provides. There is one, a `Family`, for each group of similar ops.

A generator describes a case as knobs: named settings that can be changed independently. Sampling,
the size ladder, the search and shrinking all work by changing knobs, and so know no op.

A trait is a named fact about a case, such as `padded`, and a measure is a named number, such as
`channels`. The ladder makes one dimension at a time just below, at or above a power of two; each
such case is a rung. A pattern is the kind of values in a case's arrays. `p` is an op's parameters.
"""

import math
import random
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from ...reference.arrays import LAYOUTS, Array, Shape
from ...reference.geometry import Axis
from ...reference.params import Params

T = TypeVar("T")
P = TypeVar("P", bound=Params)

# Besides a family's own knobs there are dtype, profile, pattern, seed, view, form and maybe layout.
Knobs = dict[str, Any]
Shapes = tuple[Shape, ...]
# A measure that is a tuple has an entry for each spatial axis.
Measures = dict[str, int | Shape]
# A variation takes the knobs of a case that the backend supports, and gives changed copies, the
# most wanted first. The planner runs the first copy that the backend supports too.
Variation = Callable[[Knobs], Iterable[Knobs]]


class Operand(NamedTuple):
    """One array that the backend's method is given."""

    name: str
    shape: Shape
    dtype: str
    derived: bool = False  # `Family.settle` makes it from random values, not from the pattern
    apart: bool = False  # its values start afresh, where other operands continue one pattern


class View(NamedTuple):
    """Says which operand of a case is not C-contiguous, and in what way."""

    kind: str  # a key of VIEWS, in ops/traits.py
    operand: int  # its position among the method's arrays

    def is_for(self, index: int, operands: int) -> bool:
        """Return whether the view is of this operand, among so many.

        Callers often pass several operands of some kinds at once, and kernels have a path for that.
        So from position 3 on, a view of such a kind is of every operand.
        """
        is_shared = self.kind in ("channels_last", "sliced", "offset") and self.operand >= 3
        return is_shared or index == self.operand % operands

    @property
    def repeats(self) -> bool:
        """Return whether the view has a stride of 0."""
        return self.kind in ("zero_stride", "expanded")


class PooledAxis(NamedTuple):
    """The windows along one axis, for the drawing of a wrong element."""

    windows: int
    # This maps a window to an axis of evenly sliding windows, and to the window of that axis which
    # has the same taps.
    geometry: Callable[[int], tuple[Axis, int]]

    @classmethod
    def regular(cls, axis: Axis) -> "PooledAxis":
        """Describe an axis whose windows slide evenly."""
        return cls(axis.outputs, lambda window: (axis, window))


class Sources(NamedTuple):
    """The cells from which one output comes, among their neighbours, for a drawing."""

    name: str  # of the part of the input that `grid` is
    grid: Array  # with two axes
    is_read: Array


class Cut(NamedTuple):
    """How to get a case's miniature, in which the middle of each long axis is left out."""

    knobs: Knobs = {}  # noqa: RUF012 - the miniature's, where they differ from the case's
    # The positions that are kept of some axes of the first input. Others keep their two ends.
    positions: Mapping[int, Array] = {}


class Dice:
    """Seeded random choices. Generators put the simplest option first, as Hypothesis expects.

    Every draw shifts all later ones, so adding or reordering a draw changes the cases of a seed.
    """

    def __init__(self, *seed: object) -> None:
        # random() is the one method whose sequence Python promises to keep.
        self._random = random.Random("/".join(map(str, seed))).random

    def between(self, low: int, high: int) -> int:
        """Draw an integer from `low` to `high`, both included."""
        return low + int(self._random() * (high - low + 1))

    def pick(self, options: Sequence[T]) -> T:
        return options[self.between(0, len(options) - 1)]

    def chance(self, probability: float) -> bool:
        """Return True with this probability. The lowest draw gives False, the simpler outcome."""
        return self.between(0, 999) >= 1000 * (1 - probability)

    def seed(self) -> int:
        """Draw a seed for a case's values."""
        return self.between(0, 9999)

    def shuffled(self, items: Iterable[T]) -> list[T]:
        return sorted(items, key=lambda _: self.between(0, 1 << 30))


class Family(ABC, Generic[P]):
    """Generates and describes the cases of ops that take the same kind of parameters."""

    params: type[P]
    # The name of each trait that the family's cases can have, with its meaning.
    traits: ClassVar[Mapping[str, str]]
    # For each knob that is an integer or a tuple of them, its floor: the simplest integer.
    floors: ClassVar[Mapping[str, int]]
    # For each other knob, its values, the simplest first.
    options: Mapping[str, Sequence[Any]] = {}
    # Whether the input has a batch, channels and spatial axes, in an order such as BCHW.
    has_layout: ClassVar[bool] = False
    layouts: ClassVar[Sequence[str]] = LAYOUTS  # if it has one
    # A level gives this family so many times the cases that it gives a plain move.
    weight: ClassVar[int] = 1
    # These patterns are drawn more often than for other families.
    favoured_patterns: tuple[str, ...] = ()
    # In a family that combines values, these knobs make each output come from two of them.
    two_cells: ClassVar[Knobs] = {}
    # The index of the first of the method's arrays that has the case's dtype.
    subject = 0
    # Whether each element of the output comes from the operands' elements at the same place.
    is_elementwise: ClassVar[bool] = False
    # The knobs that are sizes of axes along which the op treats each slice alike, and on its own.
    free_sizes: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def draw(self, dice: Dice, layout: str) -> Knobs:
        """Draw the knobs of a small random case. They may be invalid now and then."""

    @abstractmethod
    def build(self, knobs: Knobs) -> tuple[P, Shapes]:
        """Return the parameters and the forward arrays' shapes, or raise InvalidParameter."""

    @abstractmethod
    def knobs(self, p: P, shapes: Shapes) -> Knobs:
        """Return the knobs from which `build` makes these parameters and shapes."""

    @abstractmethod
    def traits_of(self, p: P, shapes: Shapes) -> Mapping[str, object]:
        """Return for each trait whether the case has it. One that is left out counts as false."""

    @abstractmethod
    def rungs(self, size: int) -> Iterable[Variation]:
        """Return, for each dimension, a variation that has `size` there and is cheap otherwise."""

    def enumerated(self, deep: bool) -> Iterable[Variation]:
        """Return the variations that are run in full, not left to chance. `deep` asks for more."""
        return ()

    def several_large(self, knobs: Knobs, dice: Dice) -> Iterable[Knobs]:
        """Return copies of the knobs with three or four sizes moderately large together."""
        return ()

    def layers(self) -> Iterable[tuple[str, Knobs]]:
        """Return layers of well-known networks, each as the network's name and some knobs."""
        return ()

    def far_apart(self, reach: int) -> Iterable[Variation]:
        """Return variations that read a few cells, some beyond `reach`, and have a small output."""
        return ()

    def many_outputs(self, reach: int) -> Iterable[Variation]:
        """Return variations with over `reach` elements, all of which take part in the op."""
        return ()

    def with_huge_step(self, step: int) -> Iterable[Variation]:
        """Return variations with small arrays, in which one of the `steps` is this large."""
        return ()

    def steps(self, p: P) -> Sequence[int]:
        """Return the strides, dilations and the like, which may be far longer than the input."""
        return ()

    def cut(self, p: P, shapes: Shapes, backward: bool) -> Cut | None:
        """Return how to get a miniature, besides shortening `free_sizes`, or None if none can be.

        A case id rebuilds its arrays through this method, so the result is a stored format.
        """
        return Cut()

    def two_sizes(self, first: int, second: int) -> Iterable[Knobs]:
        """Return changes to the knobs that give two neighbouring axes of the input these sizes."""
        planes = ({"batch": first, "channels": second}, {"size": (first, second)})
        return planes if self.has_layout else ()

    def degenerate(self) -> Iterable[Variation]:
        """Return variations for which `is_degenerate` holds."""
        return ()

    def is_degenerate(self, shapes: Shapes, output: Shape) -> bool:
        """Return whether many correct kernels would refuse the call: no planes, or no axes."""
        return not all((*shapes, output)) or (self.has_layout and 0 in shapes[0])

    def resolved(self, p: P, shapes: Shapes) -> P:
        """Complete parameters that come from a user or an id, as a backend is to see them."""
        return p.resolve(shapes[0])

    def output_shape(self, p: P, shapes: Shapes) -> Shape:
        return p.output_shape_for(shapes)

    def terms(self, p: P, shapes: Shapes) -> int:
        """Return the most terms that one sum has, forward or backward."""
        return 1

    def measures(self, p: P, shapes: Shapes) -> Measures:
        """Return the measures that only this family has. `ops/measures.py` lists them all."""
        return {}

    def work(self, p: P, shapes: Shapes, output: Shape) -> int:
        """Return about how many elements a plain implementation touches."""
        return max(sum(map(math.prod, shapes)), math.prod(output))

    def overhead(self, shapes: Shapes) -> int:
        """Return what judging a case costs besides its `work`, in calls of a small case."""
        return len(shapes) // 30  # Passing so many arrays takes as long as a call.

    def operands(self, p: P, shapes: Shapes, dtype: str, backward: bool) -> list[Operand]:
        """Describe the arrays that the method takes, except for a gradient's `dy`."""
        return [Operand("x", shapes[0], dtype)]

    def forward_shapes(self, shapes: Sequence[Shape], backward: bool) -> Shapes:
        """Pick the shapes that describe a case from those of all the method's arrays."""
        return (shapes[0],)

    def adjusted(self, arrays: list[Array], p: P, seed: int, backward: bool) -> list[Array]:
        """Return the arrays that a pattern has filled, changed to suit the op.

        A case id rebuilds its arrays through this method, so the result is a stored format.
        """
        return arrays

    def settle(self, arrays: list[Array], p: P) -> list[Array]:
        """Make arrays that depend on each other agree. Those that agree already are kept."""
        return arrays

    def array_traits(self, arrays: list[Array], p: P) -> Mapping[str, object]:
        """Return, for each trait that only the values show, whether the case has it."""
        return {}

    def arguments(self, arrays: Sequence[T], backward: bool) -> list[Any]:
        """Group the arrays into the arguments that the method takes before `p`."""
        return list(arrays)

    def pooled_axes(self, p: P, shapes: Shapes) -> dict[int, PooledAxis]:
        """Return the windows to draw behind a wrong element, by the axis's index in the array."""
        return {}

    def sources(self, arrays: list[Array], p: P, index: Shape) -> Sources | None:
        """Return the cells behind this output element, if they are no evenly sliding window."""
        return None

    def meeting(self, shapes: Shapes, index: Shape) -> list[Shape]:
        """Return the index in each input that this output element comes from, for a drawing."""
        return []


def fitted(values: Sequence[T], length: int, filler: T) -> tuple[T, ...]:
    """Return the last `length` values, with `filler` in front if there are too few."""
    return ((filler,) * length + tuple(values))[len(values) :]


def replaced(values: Sequence[T], index: int, value: T) -> tuple[T, ...]:
    """Return the values with the one at `index` replaced."""
    changed = list(values)
    changed[index] = value
    return tuple(changed)


def setting(**changes: Any) -> Variation:
    """Return a variation that sets these knobs and keeps the others."""
    return lambda knobs: [{**knobs, **changes}]
