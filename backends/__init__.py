"""What is tested: the Backend class, and the ways to find and build one."""

from .base import Backend, Unavailable, Unsupported
from .discovery import load
from .shader import Shader

__all__ = ["Backend", "Shader", "Unavailable", "Unsupported", "load"]
