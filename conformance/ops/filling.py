"""Fills a case's arrays from its pattern and its seed.

Stored ids rebuild their values through this module, so its results must never change.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ...reference.arrays import Array, as_dtype
from ..generators.family import Operand, Shapes
from ..generators.seed_bits import SeedBits
from .patterns import LARGEST, Limits, fill
from .table import Op
from .value_limits import Arithmetic

# The seed picks dy's pattern from these when the case's pattern is for x.
_GRADIENT_PATTERNS = ("uniform", "integers", "uniform", "ones", "uniform", "sparse", "ramp")
# A maximum only routes dy, so no intermediate overflows or vanishes, whatever its magnitude.
_ROUTED_PATTERNS = (*_GRADIENT_PATTERNS, "small", "large", "wide")

# Each array draws from a numbered stream of the seed's random bits, so that the arrays differ.
_SHARED_STREAM = 0
_DY_STREAM = 1
_DERIVED_STREAM = 2
_FIRST_APART_STREAM = 3


class Filling(NamedTuple):
    """The parts of a case that decide its values."""

    op: Op
    p: Any
    shapes: Shapes
    dtype: np.dtype[Any]
    pattern: str
    seed: int

    def arrays(self, operands: list[Operand]) -> list[Array]:
        """Return an array for each of the method's operands."""
        op = self.op
        arithmetic = op.arithmetic(self.p)
        terms = op.family.terms(self.p, self.shapes)
        limits = arithmetic.input_limits(self.dtype, self.p.profile, terms, op.backward)
        arrays = self._inputs(operands[:-1] if op.backward else operands, limits)
        if op.backward:
            arrays.append(self._dy(operands[-1], arithmetic, terms))
        return op.family.adjusted(arrays, self.p, self.seed, op.backward)

    def _inputs(self, inputs: list[Operand], limits: Limits) -> list[Array]:
        """Return an array for each operand but dy.

        Operands continue a single run of the pattern, so that a ramp tells them apart. The
        exceptions are an operand marked `apart`, which gets a run to itself, and one marked
        `derived`, which gets random values for the family to turn into indices or the like.
        """
        dtype = self.dtype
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

    def _dy(self, dy: Operand, arithmetic: Arithmetic, terms: int) -> Array:
        """Return dy, the output's gradient, for a backward op whose sums have `terms` terms."""
        if arithmetic.linear or self.pattern == "ramp":
            pattern = self.pattern
        else:
            patterns = _ROUTED_PATTERNS if arithmetic.compares else _GRADIENT_PATTERNS
            pattern = SeedBits.GRADIENT_PATTERN.pick(self.seed, patterns)
        if pattern == LARGEST and arithmetic.averages:
            # A mean's gradient must divide dy before it adds, so dy needs no room for a sum.
            limits = Limits()
        else:
            limits = arithmetic.gradient_limits(self.dtype, self.p.profile, terms)
        return fill(pattern, self.seed, _DY_STREAM, dy.shape, self.dtype, limits)
