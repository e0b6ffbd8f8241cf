"""What is tested: the Backend class, and the ways to find and build one."""

from .base import Backend, Unavailable, Unsupported
from .discovery import load

__all__ = ["Backend", "Unavailable", "Unsupported", "load"]
