"""Sees when an ONNX backend hands a model on to onnxruntime's CPU, or to ONNX's own evaluator.

Each of the two runs any model, so backends use them for what they cannot do themselves.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from .watchers import watch_providers, wrap


@dataclass
class Use:
    """What happened inside one `watching` block."""

    evaluator: str = ""  # the name of one that ran
    error: str = ""  # why that use is a fallback, such as an error that was caught first


_open: list[Use] = []


@contextmanager
def watching() -> Iterator[Use]:
    _open.append(use := Use())
    try:
        yield use
    finally:
        _open.pop()


@cache
def watch() -> None:
    """Patch both evaluators, so that they report to the innermost `watching` block."""

    def call(name: str, original: Any, *args: Any, **named: Any) -> Any:
        if _open and not _has_users_node(args[0]):
            use = _open[-1]
            if getattr(args[0], "new_ops_", None):
                use.error = use.error or "none of its new_ops had matched the node"
            use.evaluator = use.evaluator or name
            if error := sys.exception():
                use.error = use.error or f"a {type(error).__name__} was caught"
        # What the evaluator itself then does is no use of the backend's.
        with watching():
            return original(*args, **named)

    classes = {"onnx.reference": import_module("onnx.reference").ReferenceEvaluator}
    if find_spec("onnxruntime"):
        watch_providers()
        classes["onnxruntime"] = import_module("onnxruntime").InferenceSession
    for name, evaluator in classes.items():
        wrap(evaluator, "__init__", partial(call, ""))
        wrap(evaluator, "run", partial(call, name))


def _has_users_node(evaluator: Any) -> bool:
    """Return whether ONNX's evaluator is only the frame for one of the user's own operators."""
    nodes = getattr(evaluator, "rt_nodes_", ())
    return any(not type(node).__module__.startswith("onnx.") for node in nodes)
