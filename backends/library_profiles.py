"""The profiles of torch and jax, shared by their built-in adapters and by `--like`.

A profile holds a library's answers to the questions that correct systems answer differently. These
two are not in `PROFILES`, so a case id spells out their choices, and keeps its meaning if they
change.
"""

from ..reference import Profile

# torch's notes on numerical accuracy promise no wider accumulator for these ops.
TORCH = Profile("torch", empty_window="unspecified", half_sums="native", integer_mean="float_scale")
# jax reduces a window in its operand's type, and XLA flushes subnormals.
JAX = Profile("jax", empty_window="unspecified", half_sums="native", subnormals="flush")
