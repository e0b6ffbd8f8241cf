"""The built-in backend whose kernels are compiled by numba. README.md gives an overview."""

from .backend import NumbaBackend

__all__ = ["NumbaBackend"]
