"""Measures the coverage of Python, of what numba compiles from it, and of Triton kernels."""
