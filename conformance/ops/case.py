"""A case: the recipe for one call."""

import itertools
import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ...reference.arrays import FLOATS, Array, Shape, as_dtype
from ...reference.errors import invalid, one_of, shortened
from ...reference.expected import Expected
from ..generators.family import Family, Knobs, Operand, Shapes
from ..generators.seed_bits import SeedBits
from .case_id import (
    check_magnitudes,
    check_values,
    read_pairs,
    read_params,
    read_shapes,
    read_values,
    write_params,
    write_shapes,
    write_values,
)
from .invalid_calls import BREACHES, TRAIT, Breach
from .patterns import LARGEST, PATTERNS, Limits, fill
from .registry import op_named
from .table import OPS
from .traits import VIEWS, value_traits

MAX_ELEMENTS = 1 << 27
MAX_WORK = 1 << 32
LARGEST_SETTING = 1 << 24  # of a window, whose taps and pads are laid out in memory
LITERAL = "literal"
_NOT_SENT = ("operands", "_measures", "_measure_row", "_traits_without_values")

# For dy, where the case's own pattern goes to x.
_GRADIENT_PATTERNS = ("uniform", "integers", "uniform", "ones", "uniform", "sparse", "ramp")
# A maximum only routes dy, so no intermediate overflows or vanishes, whatever its magnitude.
_ROUTED_PATTERNS = (*_GRADIENT_PATTERNS, "small", "large", "wide")


class View(NamedTuple):
    """One operand that is not C-contiguous."""

    kind: str
    operand: int


@dataclass(frozen=True, eq=False, repr=False)
class Case:
    """`shapes` are those of the forward op's arrays. `id` spells the whole recipe."""

    op: str
    p: Any
    shapes: Shapes
    dtype: str
    pattern: str = "ramp"
    seed: int = 0
    view: View | None = None
    values: tuple[tuple[float, ...], ...] | None = None  # each array, flat, in place of a pattern
    invalid: str | None = None  # a key of BREACHES: what is done to the call before it is made

    @classmethod
    def from_id(cls, case_id: str) -> "Case":
        """The case that has this id. Raises ValueError if there is none."""
        try:
            return cls._parse(case_id.strip()).validated()
        except (ValueError, TypeError, OverflowError) as error:
            shown = quoted if len(quoted := repr(case_id)) < 200 else f"{quoted[:200]}...'"
            raise ValueError(f"bad case id {shown}: {shortened(error)}") from None

    @classmethod
    def _parse(cls, case_id: str) -> "Case":
        if case_id.count("/") < 3:
            raise ValueError("it must start with op/dtype/shape/pattern.seed")
        op, dtype, shapes_text, fill_text, *rest = case_id.split("/")
        family = op_named(op).family
        shapes = read_shapes(shapes_text)
        pattern, _, seed = fill_text.partition(".")
        fields = read_pairs(rest, "=")
        kind, _, operand = fields.pop("view", "").partition(".")
        values = read_values(fields.pop("values")) if "values" in fields else None
        breach = fields.pop("invalid", None)
        p = family.resolved(read_params(family.params, fields), shapes)
        view = View(kind, int(operand)) if kind else None
        return cls(op, p, shapes, dtype, pattern, int(seed), view, values, breach)

    @classmethod
    def of(
        cls, op: str, *arrays: Array, p: Any, seed: int = 0, view: tuple[str, int] | None = None
    ) -> "Case":
        """The case with these arrays, in the order in which the method takes them."""
        family = op_named(op).family
        shapes = family.forward_shapes([array.shape for array in arrays], OPS[op].backward)
        dtype = arrays[family.subject].dtype.name
        case = cls(op, family.resolved(p, shapes), shapes, dtype, seed=seed)
        return replace(case.with_arrays(arrays), view=view and View(*view)).validated()

    @classmethod
    def from_knobs(cls, op: str, knobs: Knobs) -> "Case":
        p, shapes = OPS[op].family.build(knobs)
        filling = knobs["dtype"], knobs["pattern"], knobs["seed"], knobs["view"]
        return cls(op, p, shapes, *filling, invalid=knobs.get("invalid"))

    def validated(self) -> "Case":
        """Raises InvalidParameter unless this is a case of its op, within the size limits."""
        one_of("dtype", self.dtype, self.dtypes)
        one_of(
            "pattern", self.pattern, [LITERAL] if self.values is not None else [*PATTERNS, LARGEST]
        )
        if self.view:
            one_of("view", self.view.kind, VIEWS)
        check_magnitudes(self.p, LARGEST_SETTING if self.layout else sys.maxsize)
        sizes = [math.prod(operand.shape) for operand in self.operands]
        # numpy limits the sizes of an empty array too.
        spans = [math.prod(filter(None, shape)) for shape in {*self.shapes, self.output_shape}]
        if max(sum(sizes), *spans) > MAX_ELEMENTS or self.work > MAX_WORK:
            rule = f"a case may have {MAX_ELEMENTS:,} elements and {MAX_WORK:,} taps at most"
            raise invalid("shapes", self.shapes, rule)
        if self.values is not None and list(map(len, self.values)) != sizes:
            raise invalid("values", self.values, f"the arrays need {sizes} values")
        for flat, operand in zip(self.values or (), self.operands, strict=False):
            check_values(flat, as_dtype(operand.dtype))
        if (
            self.invalid is not None
            and one_of("invalid", self.invalid, BREACHES)
            and not self.breach
        ):
            raise invalid("invalid", self.invalid, "does not apply to this call")
        return self

    @cached_property
    def id(self) -> str:
        parts = [self.op, self.dtype, write_shapes(self.shapes)]
        parts += [f"{self.pattern}.{self.seed}", *write_params(self.p, self.shapes[0])]
        if self.view:
            parts.append(f"view={self.view.kind}.{self.view.operand}")
        if self.invalid:
            parts.append(f"invalid={self.invalid}")
        if self.values is not None:
            parts.append(f"values={write_values(self.values)}")
        return "/".join(parts)

    def __getstate__(self) -> dict[str, Any]:
        # Quicker to work out again than to send.
        return {name: value for name, value in vars(self).items() if name not in _NOT_SENT}

    def __repr__(self) -> str:
        return f"Case.from_id({self.id!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Case) and self.id == other.id

    def __hash__(self) -> int:
        return hash(self.id)

    @property
    def family(self) -> Family[Any]:
        return OPS[self.op].family

    @property
    def dtypes(self) -> tuple[str, ...]:
        """The dtypes that the op takes with these parameters."""
        op = OPS[self.op]
        return FLOATS if op.backward else op.arithmetic(self.p).dtypes

    @property
    def layout(self) -> str | None:
        return self.p.layout if self.family.has_layout else None

    @cached_property
    def output_shape(self) -> Shape:
        """That of the forward op."""
        return self.family.output_shape(self.p, self.shapes)

    @property
    def size(self) -> int:
        """The elements of the forward op's arrays."""
        return sum(map(math.prod, self.shapes))

    @property
    def is_degenerate(self) -> bool:
        return self.family.is_degenerate(self.shapes, self.output_shape)

    @property
    def has_elements(self) -> bool:
        """Whether any could be wrong. If not, a pass says nothing about a fault."""
        return not (self.is_degenerate or self.invalid) and all(self.output_shape)

    @cached_property
    def work(self) -> int:
        shapes, output = self.shapes, self.output_shape
        if self.layout and 0 in output:
            # The windows are laid out even for no planes.
            output, *inputs = (tuple(size or 1 for size in one) for one in (output, *shapes))
            shapes = tuple(inputs)
        return self.family.work(self.p, shapes, output)

    @cached_property
    def operands(self) -> list[Operand]:
        backward = OPS[self.op].backward
        operands = self.family.operands(self.p, self.shapes, self.dtype, backward)
        return [*operands, Operand("dy", self.output_shape, self.dtype)] if backward else operands

    @property
    def breach(self) -> Breach | None:
        if (
            not self.invalid
            or self.is_degenerate
            or not all(map(all, (*self.shapes, self.output_shape)))
        ):
            return None
        return BREACHES[self.invalid][1](self.p, self.operands)

    def as_called(self, arrays: list[Array]) -> tuple[list[Array], Any]:
        """The arrays and parameters that a backend gets."""
        return breach.applied(arrays, self.p) if (breach := self.breach) else (arrays, self.p)

    def knobs(self) -> Knobs:
        pattern = "ramp" if self.values is not None else self.pattern
        shared = {"dtype": self.dtype, "profile": self.p.profile, "view": self.view}
        own = self.family.knobs(self.p, self.shapes)
        shared |= {"invalid": self.invalid} if self.invalid else {}
        return {**own, **shared, "pattern": pattern, "seed": self.seed}

    def arrays(self) -> list[Array]:
        """New C-contiguous arrays, in the order in which the method takes them."""
        operands = self.operands
        if self.values is None:
            arrays = self._filled(operands)
        else:
            pairs = zip(self.values, operands, strict=True)
            arrays = [np.array(flat, as_dtype(one.dtype)).reshape(one.shape) for flat, one in pairs]
        return self.family.settle(arrays, self.p)

    def with_arrays(self, arrays: Sequence[Array]) -> "Case":
        """This case with literal values."""
        values = tuple(tuple(array.ravel().tolist()) for array in arrays)
        return replace(self, pattern=LITERAL, values=values)

    def expected(self, arrays: Sequence[Array]) -> tuple[Expected, ...]:
        return () if self.invalid else OPS[self.op].expected(arrays, self.p)

    @property
    def traits(self) -> frozenset[str]:
        return self.traits_given(None)

    def traits_given(self, arrays: list[Array] | None) -> frozenset[str]:
        """`traits`, for a caller that has the arrays at hand."""
        if "_traits" not in self.__dict__:
            self.__dict__["_traits"] = self._find_traits(arrays or self.arrays())
        traits: frozenset[str] = self.__dict__["_traits"]
        return traits

    def learn_traits(self, traits: frozenset[str]) -> None:
        """Take those that a worker has found, so that this process need not make the arrays."""
        self.__dict__["_traits"] = traits

    def _find_traits(self, arrays: list[Array]) -> frozenset[str]:
        op = OPS[self.op]
        subject = arrays[-1] if op.backward and op.arithmetic(self.p).linear else arrays[0]
        if len(self.shapes) > 1 and subject is arrays[0]:
            named = zip(self.operands, arrays, strict=True)
            subject = np.concatenate([array.ravel() for one, array in named if not one.derived])
        holds = {**self.family.array_traits(arrays, self.p), **value_traits(subject)}
        return self.traits_without_values().union(trait for trait, held in holds.items() if held)

    def traits_without_values(self) -> frozenset[str]:
        return self._traits_without_values

    @cached_property
    def _traits_without_values(self) -> frozenset[str]:
        traits = [name for name, held in self.family.traits_of(self.p, self.shapes).items() if held]
        traits += [self.dtype, self.p.profile.name]
        if self.layout:
            traits += [self.layout, f"{len(self.layout) - 2}d"]
        if self.view:
            traits.append(self.view.kind)
        if self.invalid:
            traits += [TRAIT, self.invalid]
        return frozenset(traits)

    def _filled(self, operands: list[Operand]) -> list[Array]:
        op, dtype = OPS[self.op], as_dtype(self.dtype)
        does, terms = op.arithmetic(self.p), self.family.terms(self.p, self.shapes)
        inputs = operands[: len(operands) - op.backward]
        # One pattern runs through all the inputs, so that a ramp tells them apart.
        sizes = [0 if one.derived or one.apart else math.prod(one.shape) for one in inputs]
        limits = does.input_limits(dtype, self.p.profile, terms, op.backward)
        flat = fill(self.pattern, self.seed, 0, (sum(sizes),), dtype, limits)
        # In half of the cases, one of the last two is plain, to show which one a fault needs.
        plain = SeedBits.FILLING.pick(self.seed, (None, inputs[-1], None, inputs[-2:][0]))

        def values(number: int, one: Operand, end: int) -> Array:
            if one.derived:
                return fill("uniform", self.seed, 2, one.shape, as_dtype(one.dtype), Limits())
            if one.apart:
                pattern = "integers" if one is plain else self.pattern
                return fill(pattern, self.seed, 3 + number, one.shape, dtype, limits)
            return flat[end - sizes[number] : end].reshape(one.shape)

        arrays = list(map(values, itertools.count(), inputs, itertools.accumulate(sizes)))
        if op.backward:
            patterns = _ROUTED_PATTERNS if does.compares else _GRADIENT_PATTERNS
            pattern = SeedBits.GRADIENT_PATTERN.pick(self.seed, patterns)
            pattern = self.pattern if does.linear or self.pattern == "ramp" else pattern
            limits = does.gradient_limits(dtype, self.p.profile, terms)
            limits = Limits() if pattern == LARGEST and does.averages else limits
            arrays.append(fill(pattern, self.seed, 1, self.output_shape, dtype, limits))
        arrays = self.family.adjusted(arrays, self.p, self.seed, op.backward)
        if self.view and self.view.kind == "zero_stride":
            index = self.view.operand % len(arrays)
            arrays[index] = _repeat_along(arrays[index], self.view_axis(arrays[index]))
        return arrays

    def view_axis(self, array: Array) -> int | None:
        """The axis along which the view of this array is unusual."""
        long_axes = [axis for axis, size in enumerate(array.shape) if size > 1]
        return SeedBits.VARIANT.pick(self.seed, long_axes) if long_axes and array.size else None


def _repeat_along(array: Array, axis: int | None) -> Array:
    if axis is None:
        return array
    return np.repeat(array.take([0], axis), array.shape[axis], axis)
