"""A case: the recipe from which one call of one op can be rebuilt exactly.

Planning, workers and diagnosis pass cases around, and build the arrays only when they need them.

An op's *family* is its case generator, which describes a case as *knobs*: named settings that can
be changed one at a time. A *pattern* is a rule that makes an array's values from a seed. A *trait*
is a named fact about a case, such as `padded`. A *breach* is a change that makes the call invalid,
to test that a backend refuses it. `excerpts.py` explains a large case's *miniature*.
"""

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ...backends.lazy_memory import lazy_zeros
from ...reference.arrays import FLOATS, Array, Shape, as_dtype, spatial_axes
from ...reference.errors import invalid, one_of, shortened
from ...reference.expected import Expected
from ...reference.signatures import POSITIONS, result_dtype
from ..generators import huge
from ..generators.family import Cut, Family, Knobs, Operand, Shapes, View
from ..generators.seed_bits import SeedBits
from . import call_forms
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
from .excerpts import EDGES, FORMS_WITH_EDGES, VIEWS_WITH_EDGES, Excerpt
from .filling import Filling
from .invalid_calls import BREACHES, INVALID_CALL_TRAIT, Breach
from .patterns import LARGEST, PATTERNS
from .registry import op_named
from .table import OPS
from .traits import DY_VIEW, FAR_STRIDED, FORMS, HUGE, VIEWS, value_traits

# These limits keep a case that a user gives from exhausting memory or time. The work of a case is
# about the number of elements that a plain implementation touches.
MAX_ELEMENTS = 1 << 27
MAX_WORK = 1 << 32
# A pooling op's kernel size, pads and so on are limited too, since its taps are laid out in memory.
_MAX_WINDOW_SETTING = 1 << 24
_MAX_STEPS = {"stride": 2**31 - 1, "dilation": 2**31 - 1}
# A case with a miniature may have far larger arrays. These limit each of them, and the miniature.
_MAX_SPARSE_ELEMENTS = 1 << 34
_MAX_MINIATURE_WORK = 1 << 21
# This is the pattern of a case whose id lists its values.
LITERAL = "literal"
# These cached attributes are left out of a pickle: they are quicker to compute again than to send.
_NOT_SENT = ("operands", "_measures", "_measure_row", "_traits_without_values", "miniature")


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
    form: str | None = None  # a key of FORMS: how the operands or the output are passed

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
        form = fields.pop("form", None)
        p = family.resolved(read_params(family.params, fields), shapes)
        view = View(view_kind, int(view_operand)) if view_kind else None
        return cls(op, p, shapes, dtype, pattern, int(seed), view, values, breach, form)

    @classmethod
    def of(
        cls,
        op: str,
        *arrays: Array,
        p: Any,
        seed: int = 0,
        view: tuple[str, int] | None = None,
        form: str | None = None,
    ) -> "Case":
        """Return the case that has these arrays, given in the order of the method's arguments."""
        family = op_named(op).family
        shapes = family.forward_shapes([array.shape for array in arrays], OPS[op].backward)
        dtype = arrays[family.subject].dtype.name
        case = cls(op, family.resolved(p, shapes), shapes, dtype, seed=seed, form=form)
        return replace(case.with_arrays(arrays), view=view and View(*view)).validated()

    @classmethod
    def from_knobs(cls, op: str, knobs: Knobs) -> "Case":
        """Build the case that a generator's knobs describe, without checking the size limits.

        A form that does not fit the call is dropped.
        """
        p, shapes = OPS[op].family.build(knobs)
        case = cls(
            op,
            p,
            shapes,
            dtype=knobs["dtype"],
            pattern=knobs["pattern"],
            seed=knobs["seed"],
            view=knobs["view"],
            invalid=knobs.get("invalid"),
            form=knobs.get("form"),
        )
        return case if case._has_a_fitting_form() else replace(case, form=None)

    def validated(self) -> "Case":
        """Return this case, or raise InvalidParameter if it is malformed or too large."""
        one_of("dtype", self.dtype, self.dtypes)
        patterns = [LITERAL] if self.values is not None else [*PATTERNS, LARGEST, EDGES]
        one_of("pattern", self.pattern, patterns)
        if self.view:
            one_of("view", self.view.kind, VIEWS)
        if self.layout:
            check_magnitudes(self.p, _MAX_WINDOW_SETTING, _MAX_STEPS)
        else:
            check_magnitudes(self.p, sys.maxsize, {})
        sizes = [math.prod(operand.shape) for operand in self.operands]
        # numpy limits the product of the nonzero axes even of an empty array.
        spans = [math.prod(filter(None, shape)) for shape in {*self.shapes, self.output_shape}]
        if self.pattern == EDGES:
            if not self.miniature:
                raise invalid("pattern", EDGES, "this call cannot be judged by its edges")
        elif max(sum(sizes), *spans) > MAX_ELEMENTS or self.work > MAX_WORK:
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
        if self.form is not None:
            one_of("form", self.form, FORMS)
            if not self._has_a_fitting_form():
                raise invalid("form", self.form, "does not apply to this call")
        return self

    def _has_a_fitting_form(self) -> bool:
        if self.form is None:
            return True
        if self.invalid:
            return False
        # No caller could write to an array that repeats, or that has another dtype.
        is_unwritable = (self.view and self.view.repeats) or self.output_dtype != self.dtype
        if self.form == call_forms.IN_PLACE and is_unwritable:
            return False
        return call_forms.applies(self.form, OPS[self.op], self.operands, self.output_shape)

    @cached_property
    def id(self) -> str:
        """Return the line of text from which `from_id` rebuilds this case."""
        parts = [self.op, self.dtype, write_shapes(self.shapes)]
        parts += [f"{self.pattern}.{self.seed}", *write_params(self.p, self.shapes[0])]
        if self.view:
            parts.append(f"view={self.view.kind}.{self.view.operand}")
        if self.form:
            parts.append(f"form={self.form}")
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
    def output_dtype(self) -> str:
        return result_dtype(self.op, self.dtype)

    @property
    def size(self) -> int:
        """Return the number of elements in the forward op's inputs together."""
        return sum(map(math.prod, self.shapes))

    @cached_property
    def largest_array(self) -> int:
        """Return the number of elements in the largest input or output."""
        return max(map(math.prod, {*self.shapes, self.output_shape}))

    @property
    def has_huge_array(self) -> bool:
        return self.pattern == EDGES and self.largest_array > MAX_ELEMENTS

    @property
    def has_many_outputs(self) -> bool:
        """Return whether the forward op has so many outputs that they take a kernel long."""
        return math.prod(self.output_shape) > 1 << 20

    @cached_property
    def is_huge(self) -> bool:
        """Return whether an array or a step is so large that a 32-bit integer may overflow."""
        longest_step = max(self.family.steps(self.p), default=0)
        return self.has_huge_array or self.is_far_strided or longest_step > _MAX_WINDOW_SETTING

    @property
    def is_far_strided(self) -> bool:
        """Return whether an operand is a far-strided view, with an axis long enough for that."""
        if not (self.view and self.view.kind == FAR_STRIDED):
            return False
        operand = self.operands[self.view.operand % len(self.operands)]
        return self.view_axis(operand.shape) is not None

    @property
    def needs_limits(self) -> bool:
        """Return whether a right kernel may take so much time or memory that it must be stopped."""
        return self.pattern == EDGES or self.is_huge

    @cached_property
    def miniature(self) -> "Case | None":
        """Return the small case whose values and answers lie at this one's edges, if it has one."""
        if self.pattern != EDGES or not (self.has_elements and self.size):
            return None
        if OPS[self.op].arithmetic(self.p).divides and self.dtype not in FLOATS:
            return None  # Its zeros would be divisors.
        if self.view and self.view.kind not in VIEWS_WITH_EDGES:
            return None
        if self.form and (self.form not in FORMS_WITH_EDGES or self.has_huge_array):
            return None
        if self.largest_array > _MAX_SPARSE_ELEMENTS or (cut := self._cut()) is None:
            return None
        knobs: Knobs = {**self.knobs(), "view": None, "form": None}
        knobs |= {name: huge.shortened(knobs[name]) for name in self.family.free_sizes}
        pattern = SeedBits.FILLING.pick(self.seed, ("uniform", "nan"))
        small = Case.from_knobs(self.op, {**knobs, **cut.knobs, "pattern": pattern})
        return small if small.work <= _MAX_MINIATURE_WORK else None

    def _cut(self) -> Cut | None:
        return self.family.cut(self.p, self.shapes, OPS[self.op].backward)

    def input_excerpts(self) -> list[Excerpt]:
        """Return where the miniature's values lie in each of the method's arrays."""
        cut = self._cut()
        assert cut
        assert self.miniature
        pairs = enumerate(zip(self.operands, self.miniature.operands, strict=True))
        return [
            Excerpt.of(real.shape, small.shape, {} if index else cut.positions)
            for index, (real, small) in pairs
        ]

    def output_excerpts(self) -> list[Excerpt]:
        """Return where the miniature's answers lie in each array that the method returns."""
        assert self.miniature
        if not OPS[self.op].backward:
            return [Excerpt.of(self.output_shape, self.miniature.output_shape)]
        pairs = zip(self.operands[:-1], self.input_excerpts(), strict=False)
        return [excerpt for operand, excerpt in pairs if not operand.derived]

    @property
    def is_degenerate(self) -> bool:
        """Return whether a backend may refuse the call for having no planes, or no axes."""
        return self.family.is_degenerate(self.shapes, self.output_shape)

    @property
    def has_elements(self) -> bool:
        """Return whether the call is valid, is not degenerate, and has a non-empty output.

        If not, the case may pass on a faulty kernel, so its passing says nothing about a fault.
        """
        may_be_refused = self.is_degenerate or self.invalid or self.form == call_forms.SMALL_OUT
        return not may_be_refused and all(self.output_shape)

    @cached_property
    def work(self) -> int:
        """Return about how many elements a plain implementation touches, as a measure of cost."""
        if self.has_huge_array and self.miniature:
            return self.miniature.work  # A kernel that touches far more is stopped.
        shapes = self.shapes
        output = self.output_shape
        if self.layout and 0 in output:
            # The windows are laid out even if there are no planes, so an empty axis counts as 1.
            shapes = tuple(tuple(size or 1 for size in shape) for shape in shapes)
            output = tuple(size or 1 for size in output)
        return self.family.work(self.p, shapes, output)

    @property
    def effort(self) -> int:
        """Return `work`, or far less if the reference, which takes most time, sees a miniature."""
        return self.work // 16 if self.miniature else self.work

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
        shared["form"] = self.form
        family_knobs = self.family.knobs(self.p, self.shapes)
        if self.invalid:
            shared["invalid"] = self.invalid
        return {**family_knobs, **shared, "pattern": pattern, "seed": self.seed}

    def arrays(self) -> list[Array]:
        """Return new C-contiguous arrays, in the order in which the method takes them."""
        if self.miniature:
            arrays = [lazy_zeros(array.shape, as_dtype(array.dtype)) for array in self.operands]
            self.write_edges(arrays, self.cells())
            return arrays
        return self.cells()

    def write_edges(self, zeros: Sequence[Array], cells: Sequence[Array]) -> None:
        """Put the miniature's arrays, `cells`, into arrays of zeros that have the real shapes."""
        for operand, excerpt, array, values in zip(
            self.operands, self.input_excerpts(), zeros, cells, strict=True
        ):
            # A decoy among the indices or in dy would change the right answer.
            excerpt.write(array, values, with_decoys=not operand.derived and operand.name != "dy")

    def cells(self) -> list[Array]:
        """Return the arrays that decide the right answer: the miniature's, or else `arrays`."""
        if self.miniature:
            return self.miniature.arrays()
        if self.values is None:
            arrays = self._arrays_from_pattern()
        else:
            arrays = [
                np.array(flat, as_dtype(operand.dtype)).reshape(operand.shape)
                for flat, operand in zip(self.values, self.operands, strict=True)
            ]
        return self.family.settle(arrays, self.p)

    def with_arrays(self, arrays: Sequence[Array]) -> "Case":
        """Return a copy of this case that lists these arrays' values in place of a pattern."""
        values = tuple(tuple(array.ravel().tolist()) for array in arrays)
        return replace(self, pattern=LITERAL, values=values)

    def expected(self, arrays: Sequence[Array]) -> tuple[Expected, ...]:
        """Return the right answers for each output, given `cells`. An invalid call has none."""
        if not self.miniature:
            return () if self.invalid else OPS[self.op].expected(arrays, self.p)
        expected = self.miniature.expected(arrays)
        if self.op in POSITIONS and self.layout:
            x = self.input_excerpts()[0]
            return (x.with_real_positions(expected[0], spatial_axes(self.p.layout)),)
        return expected

    @property
    def traits(self) -> frozenset[str]:
        """Return all the case's traits. The first call builds the arrays, to see their values."""
        return self.traits_with_arrays(None)

    def traits_with_arrays(self, arrays: list[Array] | None) -> frozenset[str]:
        """Return `traits`, without building `cells` again if the caller has them."""
        if "_traits" not in self.__dict__:
            self.__dict__["_traits"] = self._find_traits(arrays or self.cells())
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
        p = (self.miniature or self).p
        holds = {**self.family.array_traits(arrays, p), **value_traits(examined)}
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
            count = len(self.operands)
            if OPS[self.op].backward and self.view.is_for(count - 1, count):
                traits.append(DY_VIEW)
        if self.form:
            traits.append(self.form)
        if self.is_huge:
            traits.append(HUGE)
        if self.invalid:
            traits += [INVALID_CALL_TRAIT, self.invalid]
        return frozenset(traits)

    def _arrays_from_pattern(self) -> list[Array]:
        """Return the method's arrays, filled from the pattern and the seed."""
        dtype = as_dtype(self.dtype)
        filling = Filling(OPS[self.op], self.p, self.shapes, dtype, self.pattern, self.seed)
        arrays = filling.arrays(self.operands)
        if self.view and self.view.repeats:
            index = self.view.operand % len(arrays)
            arrays[index] = self.repeated(arrays[index]).copy(order="C")
        return arrays

    def repeated(self, array: Array) -> Array:
        """Return what the case's view with a stride of 0 makes of the array's first slices."""
        axis = self.view_axis(array.shape)
        if axis is None or self.view is None:
            return array
        first = (slice(0, 1),) * (array.ndim - axis if self.view.kind == "expanded" else 1)
        return np.broadcast_to(array[(slice(None),) * axis + first], array.shape)

    def view_axis(self, shape: Shape) -> int | None:
        """Return the axis whose stride a view of this shape changes, or None if none will do."""
        # A far stride is below 2^31 itself, and so has to be taken twice.
        least = 3 if self.view and self.view.kind == FAR_STRIDED else 2
        long_axes = [axis for axis, size in enumerate(shape) if size >= least]
        return SeedBits.VARIANT.pick(self.seed, long_axes) if long_axes and all(shape) else None
