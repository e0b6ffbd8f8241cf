"""Pooling kernels compiled by numba."""

from .backend import NumbaBackend

__all__ = ["NumbaBackend"]
