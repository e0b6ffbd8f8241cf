"""The conventions of libraries that have both a built-in adapter and APIs for `--like`.

They are not in `PROFILES`, so a case id spells out their choices, and keeps its meaning if they
change.
"""

from ..reference import Profile

# Its notes on numerical accuracy promise no wider accumulator for these ops.
TORCH = Profile("torch", empty_window="unspecified", half_sums="native", integer_mean="float_scale")
# A window is reduced in its operand's type, and XLA flushes subnormals.
JAX = Profile("jax", empty_window="unspecified", half_sums="native", subnormals="flush")
