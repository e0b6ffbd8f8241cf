"""The suite: certify a backend, or test one from pytest and Hypothesis."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .api import certify
    from .case import Case
    from .replay import reproduce

__all__ = ["Case", "certify", "reproduce"]

# Imported on first use: every worker imports this package, and needs neither pytest nor Hypothesis.
_HOMES = {"Case": "case", "certify": "api", "reproduce": "replay"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f".{_HOMES[name]}", __name__), name)
