"""How an API that `--like` can name is described: what each argument means, and which calls it has.

With an `Api`, a case's parameters, `p`, become the arguments of a callable that imitates it. A
trial call is one that is made as the callable loads, to see what it can do.
"""

import inspect
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import Any, NamedTuple

from ... import reference as ref
from ...reference.arrays import Shape
from ...reference.signatures import POSITIONS

REQUIRED: Any = object()  # stands for the default of an argument that has none

# Says whether an API can express the call with these parameters and input shapes.
Rule = Callable[[Any, Sequence[Shape]], bool]


class Sample(NamedTuple):
    """The parameters and the shapes of a trial call."""

    p: Any
    shapes: Sequence[Shape]


class Argument(NamedTuple):
    """One argument of an API, after its arrays."""

    value: Callable[[Any], Any]  # gets its value from a case's parameters
    default: Any = REQUIRED
    per_axis: bool = False  # one number may stand for the same on every axis
    is_one_number: bool = False  # whether it must, since the API takes no tuple
    none_means: Callable[[Any], Any] | None = None  # gets the value that a default of None implies
    real_name: str = ""  # the keyword that the library takes, if its documents have another
    alias: str = ""  # another keyword that imitations use for it
    # What a callable that lacks the argument may do, each with its words. The default is the first.
    readings: Mapping[str, Rule] = {}

    def is_default(self, p: Any, shapes: Sequence[Shape]) -> bool:
        """Return whether leaving out this argument gives the call that `p` describes."""
        if self.readings:
            return next(iter(self.readings.values()))(p, shapes)
        value = self.value(p)
        if self.default is None and self.none_means:
            return bool(value == self.none_means(p))
        return set(value) == {self.default} if self.per_axis else bool(value == self.default)


@dataclass(frozen=True)
class Api:
    """One function or class of a well-known library, and the op that it does."""

    name: str
    op: str
    arguments: Mapping[str, Argument]
    sample: Any  # the parameters of a plain call
    shapes: Sequence[Shape] = ((2, 3),)  # the input shapes of that call
    allows: Rule = lambda p, shapes: True
    # Other ops that it does through one more argument, as `return_indices` gives max_pool_indices.
    # Each has that argument's name, and a function that gets its value from the parameters.
    variants: Mapping[str, tuple[str, Callable[[Any], Any]]] = field(default_factory=dict)
    has_out: bool = False  # whether the caller may pass the output, as `out`
    takes_a_number: bool = False  # whether its last operand may be a Python number
    is_in_place: bool = False  # whether it writes the result into its first operand
    is_aten: bool = False  # whether its arguments go by position, and its sizes as tuples
    conventions: Mapping[str, str] = field(default_factory=dict)  # where its library's differ
    # This turns the op's operands, as arrays of the library, into those that the API takes.
    operands: Callable[..., Sequence[Any]] = lambda *arrays: arrays

    @property
    def library(self) -> str:
        return self.name.partition(".")[0].removesuffix("vision")

    @property
    def indices(self) -> str | None:
        """Return the op whose answer is the second of a pair, if the API can return one."""
        return next((op for op in self.variants if op in POSITIONS), None)

    @property
    def layout(self) -> str | None:
        return getattr(self.sample, "layout", None)

    def named_for(self, target: Callable[..., Any]) -> "Api":
        """Return this API with the keywords by which `target` takes its arguments.

        Those are the library's real keywords, unless `target` has the documented ones.
        """
        try:
            declared = inspect.signature(target).parameters
        except ValueError:  # A builtin may have no signature.
            return replace(
                self,
                arguments={
                    argument.real_name or name: argument
                    for name, argument in self.arguments.items()
                },
            )
        parameters = set(declared)
        if self.is_aten and not inspect.isclass(target):
            return self._by_position(list(declared.values()))
        arguments = {}
        for name, argument in self.arguments.items():
            taken = (keyword for keyword in (name, argument.alias) if keyword in parameters)
            arguments[next(taken, argument.real_name or name)] = argument
        return replace(self, arguments=arguments)

    def _by_position(self, declared: Sequence[inspect.Parameter]) -> "Api":
        """Return this API with the names that a function has at the positions of its arguments."""
        names = [*self.arguments, *(name for name, _ in self.variants.values())]
        own = [
            parameter.name for parameter in declared if parameter.kind < parameter.VAR_POSITIONAL
        ]
        renamed = dict(
            zip(names, own[len(self.shapes) if self.op != "concat" else 1 :], strict=False)
        )
        return replace(
            self,
            arguments={
                renamed.get(name, name): argument for name, argument in self.arguments.items()
            },
            variants={
                op: (name and renamed.get(name, name), value)
                for op, (name, value) in self.variants.items()
            },
        )

    @property
    def samples(self) -> Iterator[Sample]:
        """Yield the calls to try: the plain call first, and then larger or different ones.

        The others are for a callable that refuses the plain call, or answers it without its kernel.
        """
        yield Sample(self.sample, self.shapes)
        if isinstance(self.sample, ref.Roi):
            return
        if isinstance(self.sample, ref.Reduce):
            for shape, axis in itertools.product(((4, 8), (2, 4, 8), (64,), (64, 256)), (-1, 0)):
                for keepdims in (False, True):
                    yield Sample(ref.Reduce(axis % len(shape), keepdims), (shape,))
                    yield Sample(ref.Reduce(range(len(shape)), keepdims), (shape,))
            return
        if not (layout := self.layout):
            if len(self.shapes) > 1:  # a broadcast
                yield Sample(self.sample, [(64, 64)] * len(self.shapes))
            return
        rank = len(layout) - 2
        for channels, cells in ((2, 8**rank), (16, 1024)):
            sizes = {"B": 1, "C": channels}
            shape = tuple(sizes.get(axis, round(cells ** (1 / rank))) for axis in layout)
            for kernel in (2, 3, 4, 5, 7):
                if isinstance(self.sample, ref.Adaptive):
                    yield Sample(ref.Adaptive(kernel - 1, layout), (shape,))
                    continue
                for stride, pads in ((kernel, 0), (1, 0), (kernel - 1, kernel // 2)):
                    yield Sample(ref.Pool(kernel, stride, pads, layout=layout), (shape,))


def per_axis(name: str, default: Any = REQUIRED, none_means: str = "") -> Argument:
    """Return an argument that takes the parameter `name`, as a tuple or as one number for all axes.

    `none_means` names the parameter whose value a default of None stands for.
    """
    implied = attrgetter(none_means) if none_means else None
    return Argument(attrgetter(name), default, per_axis=True, none_means=implied)


def plain(name: str, default: Any = REQUIRED) -> Argument:
    """Return an argument that takes the parameter `name` as it is."""
    return Argument(attrgetter(name), default)
