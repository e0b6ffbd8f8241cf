"""What a case generator provides.

A generator describes a case as knobs: named settings that can be turned independently. Sampling,
the size ladder, the search and shrinking all work by turning knobs, and so know no op.
"""

import math
import random
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from ...reference.arrays import Array, Shape
from ...reference.geometry import Axis
from ...reference.params import Params

T = TypeVar("T")
P = TypeVar("P", bound=Params)

# Besides a family's own knobs, there are dtype, profile, pattern, seed, view and maybe layout.
Knobs = dict[str, Any]
Shapes = tuple[Shape, ...]
# A tuple has an entry for each spatial axis.
Measures = dict[str, int | Shape]
# From the knobs of a case in scope: versions with some property, the most wanted first.
Variation = Callable[[Knobs], Iterable[Knobs]]


class Operand(NamedTuple):
    name: str
    shape: Shape
    dtype: str
    derived: bool = False  # `settle` makes it, from random values and not the case's pattern
    apart: bool = False  # it has values of its own, where other operands continue one pattern


class PooledAxis(NamedTuple):
    windows: int
    # For a window: a regular axis, and the window of that axis which has the same taps.
    geometry: Callable[[int], tuple[Axis, int]]

    @classmethod
    def regular(cls, axis: Axis) -> "PooledAxis":
        return cls(axis.outputs, lambda window: (axis, window))


class Dice:
    """Seeded choices. Generators put the simplest option first, which Hypothesis shrinks to."""

    def __init__(self, *seed: object) -> None:
        # random() is the one method whose sequence Python promises to keep.
        self._random = random.Random("/".join(map(str, seed))).random

    def between(self, low: int, high: int) -> int:
        return low + int(self._random() * (high - low + 1))

    def pick(self, options: Sequence[T]) -> T:
        return options[self.between(0, len(options) - 1)]

    def chance(self, probability: float) -> bool:
        return self.between(0, 999) >= 1000 * (1 - probability)

    def seed(self) -> int:
        return self.between(0, 9999)

    def shuffled(self, items: Iterable[T]) -> list[T]:
        return sorted(items, key=lambda _: self.between(0, 1 << 30))


class Family(ABC, Generic[P]):
    params: type[P]
    # Each trait of the parameters and shapes, with its meaning.
    traits: ClassVar[Mapping[str, str]]
    # For a knob that is an integer or a tuple of them: the simplest integer.
    floors: ClassVar[Mapping[str, int]]
    # For any other knob: its values, the simplest first.
    options: Mapping[str, Sequence[Any]] = {}
    has_layout: ClassVar[bool] = False
    # A level gives this family so many times the cases that it gives a plain move.
    weight: ClassVar[int] = 1
    favoured_patterns: tuple[str, ...] = ()  # drawn more often than for other families
    # Knobs under which each output comes from two neighbours, in a family that combines values.
    two_cells: ClassVar[Knobs] = {}
    subject = 0  # the first of the method's arrays that has the case's dtype

    @abstractmethod
    def draw(self, dice: Dice, layout: str) -> Knobs:
        """The knobs of a small random case. They may be invalid now and then."""

    @abstractmethod
    def build(self, knobs: Knobs) -> tuple[P, Shapes]:
        """Parameters and the shapes of the forward arrays. May raise InvalidParameter."""

    @abstractmethod
    def knobs(self, p: P, shapes: Shapes) -> Knobs:
        """The inverse of `build`."""

    @abstractmethod
    def traits_of(self, p: P, shapes: Shapes) -> Mapping[str, object]:
        """For each of `traits`, whether the case has it."""

    @abstractmethod
    def rungs(self, size: int) -> Iterable[Variation]:
        """For each dimension, a variation that has `size` there and is otherwise cheap."""

    def enumerated(self, deep: bool) -> Iterable[Variation]:
        """Variations that are not left to chance."""
        return ()

    def several_large(self, knobs: Knobs, dice: Dice) -> Iterable[Knobs]:
        """With three or four sizes moderately large together."""
        return ()

    def layers(self) -> Iterable[tuple[str, Knobs]]:
        """The knobs that make a layer of a well-known network, each with the network's name."""
        return ()

    def two_sizes(self, first: int, second: int) -> Iterable[Knobs]:
        """Ways to give two neighbouring axes of the input these sizes."""
        planes = ({"batch": first, "channels": second}, {"size": (first, second)})
        return planes if self.has_layout else ()

    def degenerate(self) -> Iterable[Variation]:
        """Variations for which `is_degenerate` holds."""
        return ()

    def is_degenerate(self, shapes: Shapes, output: Shape) -> bool:
        """Whether many correct kernels would refuse the call: it has no planes, or no axes."""
        return not all((*shapes, output)) or (self.has_layout and 0 in shapes[0])

    def resolved(self, p: P, shapes: Shapes) -> P:
        """Parameters from a user or an id, as a backend is to see them."""
        return p.resolve(shapes[0])

    def output_shape(self, p: P, shapes: Shapes) -> Shape:
        return p.output_shape(shapes[0])

    def terms(self, p: P, shapes: Shapes) -> int:
        """The most terms that one sum has, forward or backward."""
        return 1

    def measures(self, p: P, shapes: Shapes) -> Measures:
        """Return the numbers of its own that a condition may name. `ops/measures.py` lists them."""
        return {}

    def work(self, p: P, shapes: Shapes, output: Shape) -> int:
        """About how many elements a plain implementation touches."""
        return max(sum(map(math.prod, shapes)), math.prod(output))

    def operands(self, p: P, shapes: Shapes, dtype: str, backward: bool) -> list[Operand]:
        """The method's arrays, up to `dy`."""
        return [Operand("x", shapes[0], dtype)]

    def forward_shapes(self, shapes: Sequence[Shape], backward: bool) -> Shapes:
        """Those among the shapes of all the method's arrays that a case is described by."""
        return (shapes[0],)

    def adjusted(self, arrays: list[Array], p: P, seed: int, backward: bool) -> list[Array]:
        """What a pattern's values still need. Ids rebuild them, so this is a stored format."""
        return arrays

    def settle(self, arrays: list[Array], p: P) -> list[Array]:
        """Make arrays that depend on each other agree. Those that agree already are kept."""
        return arrays

    def array_traits(self, arrays: list[Array], p: P) -> Mapping[str, object]:
        """Those of `traits` that only the values show."""
        return {}

    def arguments(self, arrays: Sequence[T], backward: bool) -> list[Any]:
        """The method's arguments, up to `p`."""
        return list(arrays)

    def pooled_axes(self, p: P, shapes: Shapes) -> dict[int, PooledAxis]:
        """What to draw behind a wrong element, by the axis's place in the array."""
        return {}

    def meeting(self, shapes: Shapes, index: Shape) -> list[Shape]:
        """For a drawing: the element of each input that meets the others at this index."""
        return []


def fitted(values: Sequence[T], length: int, filler: T) -> tuple[T, ...]:
    """The last `length` values, with `filler` in front of too few."""
    return ((filler,) * length + tuple(values))[len(values) :]


def replaced(values: Sequence[T], index: int, value: T) -> tuple[T, ...]:
    changed = list(values)
    changed[index] = value
    return tuple(changed)


def setting(**changes: Any) -> Variation:
    return lambda knobs: [{**knobs, **changes}]
