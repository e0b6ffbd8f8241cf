"""The built-in backend that computes in GLSL."""

from .backend import GLBackend

__all__ = ["GLBackend"]
