"""A case: the recipe from which one call of one op can be rebuilt exactly.

Planning, workers and diagnosis pass cases around, and build the arrays only when they need them.

An op's *family* is its case generator, which describes a case as *knobs*: named settings that can
be changed one at a time. A *pattern* is a rule that makes an array's values from a seed. A *trait*
is a named fact about a case, such as `padded`. A *breach* is a change that makes the call invalid,
to test that a backend refuses it.
"""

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
from .invalid_calls import BREACHES, INVALID_CALL_TRAIT, Breach
from .patterns import LARGEST, PATTERNS, Limits, fill
from .registry import op_named
from .table import OPS
from .traits import VIEWS, value_traits
from .value_limits import Arithmetic

# These limits keep a case that a user gives from exhausting memory or time. The work of a case is
# about the number of elements that a plain implementation touches.
MAX_ELEMENTS = 1 << 27
MAX_WORK = 1 << 32
# A pooling op's kernel size, pads and so on are limited too, since its taps are laid out in memory.
_MAX_WINDOW_SETTING = 1 << 24
# This is the pattern of a case whose id lists its values.
LITERAL = "literal"
# These cached attributes are left out of a pickle: they are quicker to compute again than to send.
_NOT_SENT = ("operands", "_measures", "_measure_row", "_traits_without_values")

# The seed picks dy's pattern from these when the case's pattern is for x.
_GRADIENT_PATTERNS = ("uniform", "integers", "uniform", "ones", "uniform", "sparse", "ramp")
# A maximum only routes dy, so no intermediate overflows or vanishes, whatever its magnitude.
_ROUTED_PATTERNS = (*_GRADIENT_PATTERNS, "small", "large", "wide")

# Each array draws from a numbered stream of the seed's random bits, so that the arrays differ.
_SHARED_STREAM = 0
_DY_STREAM = 1
_DERIVED_STREAM = 2
_FIRST_APART_STREAM = 3


class View(NamedTuple):
    """Says which operand of a case is not C-contiguous, and in what way."""

    kind: str  # a key of VIEWS
    operand: int  # its position among the method's arrays


@dataclass(frozen=True, eq=False, repr=False)
class Case:
    """One call of one op: its parameters `p`, shapes, dtype and values.

    `shapes` are those of the forward op's inputs, even for a backward op. Two cases are equal if
    their ids are.
    """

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
        """Return the case that has this id, or raise ValueError if there is none."""
        try:
            return cls._parse(case_id.strip()).validated()
        except (ValueError, TypeError, OverflowError) as error:
            quoted = repr(case_id)
            shown = quoted if len(quoted) < 200 else f"{quoted[:200]}...'"
            raise ValueError(f"bad case id {shown}: {shortened(error)}") from None

    @classmethod
    def _parse(cls, case_id: str) -> "Case":
        """Read `op/dtype/shapes/pattern.seed`, followed by any `/name=value` fields."""
        if case_id.count("/") < 3:
            raise ValueError("it must start with op/dtype/shape/pattern.seed")
        op, dtype, shapes_text, fill_text, *rest = case_id.split("/")
        family = op_named(op).family
        shapes = read_shapes(shapes_text)
        pattern, _, seed = fill_text.partition(".")
        fields = read_pairs(rest, "=")
        view_kind, _, view_operand = fields.pop("view", "").partition(".")
        values = read_values(fields.pop("values")) if "values" in fields else None
        breach = fields.pop("invalid", None)
        p = family.resolved(read_params(family.params, fields), shapes)
        view = View(view_kind, int(view_operand)) if view_kind else None
        return cls(op, p, shapes, dtype, pattern, int(seed), view, values, breach)

    @classmethod
    def of(
        cls, op: str, *arrays: Array, p: Any, seed: int = 0, view: tuple[str, int] | None = None
    ) -> "Case":
        """Return the case that has these arrays, given in the order of the method's arguments."""
        family = op_named(op).family
        shapes = family.forward_shapes([array.shape for array in arrays], OPS[op].backward)
        dtype = arrays[family.subject].dtype.name
        case = cls(op, family.resolved(p, shapes), shapes, dtype, seed=seed)
        return replace(case.with_arrays(arrays), view=view and View(*view)).validated()

    @classmethod
    def from_knobs(cls, op: str, knobs: Knobs) -> "Case":
        """Build the case that a generator's knobs describe, without checking the size limits."""
        p, shapes = OPS[op].family.build(knobs)
        return cls(
            op,
            p,
            shapes,
            dtype=knobs["dtype"],
            pattern=knobs["pattern"],
            seed=knobs["seed"],
            view=knobs["view"],
            invalid=knobs.get("invalid"),
        )

    def validated(self) -> "Case":
        """Return this case, or raise InvalidParameter if it is malformed or too large."""
        one_of("dtype", self.dtype, self.dtypes)
        patterns = [LITERAL] if self.values is not None else [*PATTERNS, LARGEST]
        one_of("pattern", self.pattern, patterns)
        if self.view:
            one_of("view", self.view.kind, VIEWS)
        check_magnitudes(self.p, _MAX_WINDOW_SETTING if self.layout else sys.maxsize)
        sizes = [math.prod(operand.shape) for operand in self.operands]
        # numpy limits the product of the nonzero axes even of an empty array.
        spans = [math.prod(filter(None, shape)) for shape in {*self.shapes, self.output_shape}]
        if max(sum(sizes), *spans) > MAX_ELEMENTS or self.work > MAX_WORK:
            rule = f"a case may have {MAX_ELEMENTS:,} elements and {MAX_WORK:,} taps at most"
            raise invalid("shapes", self.shapes, rule)
        if self.values is not None:
            if list(map(len, self.values)) != sizes:
                raise invalid("values", self.values, f"the arrays need {sizes} values")
            for flat, operand in zip(self.values, self.operands, strict=False):
                check_values(flat, as_dtype(operand.dtype))
        if self.invalid is not None:
            one_of("invalid", self.invalid, BREACHES)
            if not self.breach:
                raise invalid("invalid", self.invalid, "does not apply to this call")
        return self

    @cached_property
    def id(self) -> str:
        """Return the line of text from which `from_id` rebuilds this case."""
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
        """Return the dtypes that the op takes with these parameters."""
        op = OPS[self.op]
        return FLOATS if op.backward else op.arithmetic(self.p).dtypes

    @property
    def layout(self) -> str | None:
        """Return the layout of a pooling op's arrays, or None for any other op."""
        return self.p.layout if self.family.has_layout else None

    @cached_property
    def output_shape(self) -> Shape:
        """Return the shape of the forward op's output, which for a backward op is dy's shape."""
        return self.family.output_shape(self.p, self.shapes)

    @property
    def size(self) -> int:
        """Return the number of elements in the forward op's inputs together."""
        return sum(map(math.prod, self.shapes))

    @property
    def is_degenerate(self) -> bool:
        """Return whether a backend may refuse the call for having no planes, or no axes."""
        return self.family.is_degenerate(self.shapes, self.output_shape)

    @property
    def has_elements(self) -> bool:
        """Return whether the call is valid, is not degenerate, and has a non-empty output.

        If not, the case may pass on a faulty kernel, so its passing says nothing about a fault.
        """
        return not (self.is_degenerate or self.invalid) and all(self.output_shape)

    @cached_property
    def work(self) -> int:
        """Return about how many elements a plain implementation touches, as a measure of cost."""
        shapes = self.shapes
        output = self.output_shape
        if self.layout and 0 in output:
            # The windows are laid out even if there are no planes, so an empty axis counts as 1.
            shapes = tuple(tuple(size or 1 for size in shape) for shape in shapes)
            output = tuple(size or 1 for size in output)
        return self.family.work(self.p, shapes, output)

    @cached_property
    def operands(self) -> list[Operand]:
        """Return the name, shape and dtype of each array that the method takes, in order."""
        backward = OPS[self.op].backward
        operands = self.family.operands(self.p, self.shapes, self.dtype, backward)
        return [*operands, Operand("dy", self.output_shape, self.dtype)] if backward else operands

    @property
    def breach(self) -> Breach | None:
        """Return the change that makes this call invalid, or None if none is named or applies."""
        if not self.invalid or self.is_degenerate:
            return None
        if any(0 in shape for shape in (*self.shapes, self.output_shape)):
            return None
        _, make_breach = BREACHES[self.invalid]
        return make_breach(self.p, self.operands)

    def as_called(self, arrays: list[Array]) -> tuple[list[Array], Any]:
        """Return the arrays and parameters that a backend gets, with any breach applied."""
        breach = self.breach
        return breach.applied(arrays, self.p) if breach else (arrays, self.p)

    def knobs(self) -> Knobs:
        """Return the knobs that `from_knobs` would build this case from.

        Literal values have no knob, so a ramp takes their place.
        """
        pattern = "ramp" if self.values is not None else self.pattern
        shared = {"dtype": self.dtype, "profile": self.p.profile, "view": self.view}
        family_knobs = self.family.knobs(self.p, self.shapes)
        if self.invalid:
            shared["invalid"] = self.invalid
        return {**family_knobs, **shared, "pattern": pattern, "seed": self.seed}

    def arrays(self) -> list[Array]:
        """Return new C-contiguous arrays, in the order in which the method takes them."""
        operands = self.operands
        if self.values is None:
            arrays = self._arrays_from_pattern(operands)
        else:
            arrays = [
                np.array(flat, as_dtype(operand.dtype)).reshape(operand.shape)
                for flat, operand in zip(self.values, operands, strict=True)
            ]
        return self.family.settle(arrays, self.p)

    def with_arrays(self, arrays: Sequence[Array]) -> "Case":
        """Return a copy of this case that lists these arrays' values in place of a pattern."""
        values = tuple(tuple(array.ravel().tolist()) for array in arrays)
        return replace(self, pattern=LITERAL, values=values)

    def expected(self, arrays: Sequence[Array]) -> tuple[Expected, ...]:
        """Return the right answers for each output. An invalid call has none."""
        return () if self.invalid else OPS[self.op].expected(arrays, self.p)

    @property
    def traits(self) -> frozenset[str]:
        """Return all the case's traits. The first call builds the arrays, to see their values."""
        return self.traits_with_arrays(None)

    def traits_with_arrays(self, arrays: list[Array] | None) -> frozenset[str]:
        """Return `traits`, without building the arrays again if the caller has them."""
        if "_traits" not in self.__dict__:
            self.__dict__["_traits"] = self._find_traits(arrays or self.arrays())
        traits: frozenset[str] = self.__dict__["_traits"]
        return traits

    def learn_traits(self, traits: frozenset[str]) -> None:
        """Cache the traits that a worker has found, so that this process builds no arrays."""
        self.__dict__["_traits"] = traits

    def _find_traits(self, arrays: list[Array]) -> frozenset[str]:
        """Return the traits of the parameters and shapes, with those that the values show."""
        op = OPS[self.op]
        # The gradient of a linear op depends on dy alone, so only dy's values matter.
        examined = arrays[-1] if op.backward and op.arithmetic(self.p).linear else arrays[0]
        if len(self.shapes) > 1 and examined is arrays[0]:
            pairs = zip(self.operands, arrays, strict=True)
            examined = np.concatenate(
                [array.ravel() for operand, array in pairs if not operand.derived]
            )
        holds = {**self.family.array_traits(arrays, self.p), **value_traits(examined)}
        return self.traits_without_values().union(trait for trait, held in holds.items() if held)

    def traits_without_values(self) -> frozenset[str]:
        """Return the traits that can be told without building the arrays."""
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
            traits += [INVALID_CALL_TRAIT, self.invalid]
        return frozenset(traits)

    def _arrays_from_pattern(self, operands: list[Operand]) -> list[Array]:
        """Return the method's arrays, filled from the pattern and the seed.

        Stored ids rebuild their values through this method, so its results must never change.
        """
        op = OPS[self.op]
        arithmetic = op.arithmetic(self.p)
        terms = self.family.terms(self.p, self.shapes)
        limits = arithmetic.input_limits(as_dtype(self.dtype), self.p.profile, terms, op.backward)
        arrays = self._fill_inputs(operands[:-1] if op.backward else operands, limits)
        if op.backward:
            arrays.append(self._fill_dy(arithmetic, terms))
        arrays = self.family.adjusted(arrays, self.p, self.seed, op.backward)
        if self.view and self.view.kind == "zero_stride":
            # A view with a stride of 0 can hold only values that repeat along that axis.
            index = self.view.operand % len(arrays)
            arrays[index] = _repeat_first_slice(arrays[index], self.view_axis(arrays[index]))
        return arrays

    def _fill_inputs(self, inputs: list[Operand], limits: Limits) -> list[Array]:
        """Return an array for each operand but dy.

        Operands continue a single run of the pattern, so that a ramp tells them apart. The
        exceptions are an operand marked `apart`, which gets a run to itself, and one marked
        `derived`, which gets random values for the family to turn into indices or the like.
        """
        dtype = as_dtype(self.dtype)
        sizes = [
            0 if operand.derived or operand.apart else math.prod(operand.shape)
            for operand in inputs
        ]
        shared_run = fill(self.pattern, self.seed, _SHARED_STREAM, (sum(sizes),), dtype, limits)
        # In half of the cases, one of the last two operands has small integers if it is `apart`.
        # That shows which operand's values a fault needs.
        last_two = inputs[-2:]
        plain = SeedBits.FILLING.pick(self.seed, (None, last_two[-1], None, last_two[0]))

        arrays = []
        start = 0
        for position, (operand, size) in enumerate(zip(inputs, sizes, strict=True)):
            shape = operand.shape
            if operand.derived:
                derived_dtype = as_dtype(operand.dtype)
                array = fill("uniform", self.seed, _DERIVED_STREAM, shape, derived_dtype, Limits())
            elif operand.apart:
                pattern = "integers" if operand is plain else self.pattern
                stream = _FIRST_APART_STREAM + position
                array = fill(pattern, self.seed, stream, shape, dtype, limits)
            else:
                array = shared_run[start : start + size].reshape(shape)
            arrays.append(array)
            start += size
        return arrays

    def _fill_dy(self, arithmetic: Arithmetic, terms: int) -> Array:
        """Return dy, the output's gradient, for a backward op whose sums have `terms` terms."""
        dtype = as_dtype(self.dtype)
        if arithmetic.linear or self.pattern == "ramp":
            pattern = self.pattern
        else:
            patterns = _ROUTED_PATTERNS if arithmetic.compares else _GRADIENT_PATTERNS
            pattern = SeedBits.GRADIENT_PATTERN.pick(self.seed, patterns)
        if pattern == LARGEST and arithmetic.averages:
            # A mean's gradient must divide dy before it adds, so dy needs no room for a sum.
            limits = Limits()
        else:
            limits = arithmetic.gradient_limits(dtype, self.p.profile, terms)
        return fill(pattern, self.seed, _DY_STREAM, self.output_shape, dtype, limits)

    def view_axis(self, array: Array) -> int | None:
        """Return the axis whose stride a view of this array changes, or None if none will do."""
        long_axes = [axis for axis, size in enumerate(array.shape) if size > 1]
        return SeedBits.VARIANT.pick(self.seed, long_axes) if long_axes and array.size else None


def _repeat_first_slice(array: Array, axis: int | None) -> Array:
    """Return the array with every slice along `axis` replaced by the first."""
    if axis is None:
        return array
    return np.repeat(array.take([0], axis), array.shape[axis], axis)
