"""The vectorised numpy backend."""

from .backend import NumpyBackend

__all__ = ["NumpyBackend"]
