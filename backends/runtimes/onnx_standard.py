"""Makes a backend from any implementation of `onnx.backend`: a module or a class with `prepare`."""

import re
import sys
import unittest
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache
from types import ModuleType
from typing import Any, ClassVar

import numpy as np
import onnx
from onnx import ModelProto, helper

from ...reference import Adaptive, Concat, Elementwise, Permute, Pool, Reduce, Reshape
from ...reference.arrays import DTYPES, Array, Shape
from ..errors import Unsupported, is_in_a_project, is_raised_on_purpose, says_unsupported
from ..evidence import evaluators, ledger
from ..evidence.holdings import kinds_in_module
from ..evidence.kinds import SESSION, Kind
from ..forking import in_a_copy_of_the_process
from ..standalone import import_source
from .onnx_backend import ONNX
from .onnx_compiling import UNTESTED, CompilingOnnx, Run
from .onnx_models import model_of
from .onnx_nodes import node_for
from .onnx_opsets import OLDEST

_REQUIREMENT = re.compile(r"\b(must|should|has to|needs to) (not )?(be|have)\b", re.IGNORECASE)
_TRIAL_SECONDS = 20
_X = np.ones((1, 1, 2, 2), np.float32)
# Nearly every backend has one of these calls. They show which opsets it takes, and how it answers.
_COMMON_CALLS = (
    ("broadcast_add", [_X, _X], Elementwise()),
    ("broadcast_mul", [_X, _X], Elementwise()),
    ("broadcast_sub", [_X, _X], Elementwise()),
    ("concat", [_X, _X], Concat()),
    ("max_pool", [_X], Pool(2)),
    ("avg_pool", [_X], Pool(2)),
    ("adaptive_avg_pool", [_X], Adaptive(1)),
    *((op, [_X], Reduce(3)) for op in ("sum_axes", "mean_axes", "max_axes", "argmax_axis")),
    ("reshape", [_X], Reshape((4,))),
    ("permute_axes", [_X], Permute((0, 1, 3, 2))),
)


class StandardOnnx(CompilingOnnx):
    """The base of the classes that `onnx_adapter` makes."""

    dtypes: ClassVar[Sequence[str]] = DTYPES
    # ONNX does not say in what precision 16-bit floats are added.
    profiles = (replace(ONNX, half_sums="native"),)
    implementation: ClassVar[Any]  # what has `prepare`
    module: ClassVar[ModuleType]
    attribute: ClassVar[str]  # by which the module has the implementation, or "" if it is that

    def __init__(self, device: str = "CPU", opset: str | int = "", **options: Any) -> None:
        """`options` go to each call of `prepare`."""
        super().__init__(opset)
        self._device = device
        self._options = options
        self._passes_through = cache(self._runs_identity)
        evaluators.watch()
        # The calls are made in a fork, so that a crash is left for the cases to report.
        found = in_a_copy_of_the_process(self._try_common_calls, _TRIAL_SECONDS)
        self._opset, self._evaluator_behind = found or (self._opset, "")

    def environment(self) -> dict[str, str]:
        package = sys.modules[self.module.__name__.partition(".")[0]]
        about = {"device": self._device, package.__name__: str(getattr(package, "__version__", ""))}
        taken_for = "an ONNX backend"
        if self._evaluator_behind:
            taken_for += (
                f" that runs {self._evaluator_behind} on each plain model, so may only wrap it"
            )
        return {"taken for": taken_for, "not tested": UNTESTED} | about | super().environment()

    def compile(self, model: ModelProto) -> Run:
        with _refusals(), _unmet_requirements(), evaluators.watching() as while_preparing:
            is_compatible = getattr(self.implementation, "is_compatible", None)
            if is_compatible and not is_compatible(model, self._device):
                raise Unsupported("is_compatible() is false")
            prepared = self._prepare(model)

        def run(feeds: Mapping[str, Array]) -> Sequence[Any]:
            try:
                with _refusals(), evaluators.watching() as use:
                    return _in_order(prepared.run(list(feeds.values())))
            except Exception:
                self._refuse_foreign_dtypes(feeds)
                raise
            finally:
                self._note_fallback(use.evaluator, use.error or while_preparing.error)

        return run

    def compile_source(self) -> str:
        lines, name = import_source(self.module)
        options = "".join(f", {key}={value!r}" for key, value in self._options.items())
        prepare = ".".join(filter(None, (name, self.attribute, "prepare")))
        return (
            f"{lines}\nprepared = {prepare}(model, {self._device!r}{options})\n"
            "run = lambda feeds: prepared.run(list(feeds.values()))"
        )

    def _prepare(self, model: ModelProto) -> Any:
        return self.implementation.prepare(model, self._device, **self._options)

    def _refuse_foreign_dtypes(self, feeds: Mapping[str, Array]) -> None:
        """Raise Unsupported for a dtype that cannot even pass through Identity, as float32 can."""
        passes = self._passes_through
        for dtype in {array.dtype.name for array in feeds.values()}:
            if passes("float32", self._opset) and not passes(dtype, self._opset):
                raise Unsupported(f"it takes no input of {dtype}, even for Identity")

    def _runs_identity(self, dtype: str, opset: int) -> bool:
        x = np.ones(1, dtype)
        kind = helper.np_dtype_to_tensor_dtype(x.dtype)
        inputs, outputs = ([helper.make_tensor_value_info(name, kind, x.shape)] for name in "xy")
        node = helper.make_node("Identity", ["x"], ["y"])
        graph = helper.make_graph([node], "identity", inputs, outputs)
        opsets = [helper.make_opsetid("", opset)]
        with suppress(Exception), ledger.unjudged():
            self._prepare(helper.make_model_gen_version(graph, opset_imports=opsets)).run([x])
            return True
        return False

    def _may_lack(self, op: str) -> bool:
        return True

    @classmethod
    def _kernel_kinds(cls, op: str, p: Any, shapes: Sequence[Shape]) -> tuple[Kind, ...]:
        # A session may be only a fallback, which `_note_fallback` sees to.
        return tuple(kind for kind in kinds_in_module(cls.module) if kind != SESSION)

    def _note_fallback(self, evaluator: str, error: str) -> None:
        """Note a fallback if a well-known evaluator answered in place of the backend's own code."""
        if evaluator and error:
            ledger.fall_back(f"{evaluator} answered, after {error}", is_foreign=True)
        elif evaluator and not self._evaluator_behind:
            ledger.fall_back(f"{evaluator} answered, and not its own code", is_foreign=True)

    def _try_common_calls(self) -> tuple[int, str]:
        """Return the newest opset in which it runs a common call, and the evaluator behind it.

        That is the one that gets all those calls, or "" if it answers one itself or has none.
        """
        newest = onnx.defs.onnx_opset_version()
        opsets = [self._opset] if self._is_opset_fixed else range(newest, OLDEST - 1, -1)
        for opset in opsets:
            used = []
            for model, feeds in _common_models(opset):
                with suppress(Exception), ledger.unjudged(), evaluators.watching() as use:
                    self._prepare(model).run(feeds)
                    used.append(use.evaluator)
                if "" in used:
                    break
            if used:
                return opset, min(used)
        taken = (opset for opset in opsets if self._runs_identity("float32", opset))
        return next(taken, self._opset), ""


def onnx_adapter(module: ModuleType, attribute: str, implementation: Any) -> type[StandardOnnx]:
    """Return the backend for a module or a class that has `prepare`."""
    is_users = is_in_a_project(getattr(module, "__file__", None) or "")
    members = {
        "__module__": module.__name__,
        "name": attribute.lower() or module.__name__,
        "implementation": implementation,
        "module": module,
        "attribute": attribute,
        "sources": None if is_users else (),
    }
    return type("Standard", (StandardOnnx,), members)


def _common_models(opset: int) -> Iterator[tuple[ModelProto, list[Array]]]:
    for op, arrays, p in _COMMON_CALLS:
        yield model_of(node_for(op, arrays, p), op, arrays, p, opset)[0], arrays


def _in_order(outputs: Any) -> Sequence[Any]:
    """Return a model's outputs as a list. Some backends give a mapping, or one array."""
    if isinstance(outputs, Mapping):
        return list(outputs.values())
    return list(outputs) if isinstance(outputs, list | tuple) else [outputs]


@contextmanager
def _refusals() -> Iterator[None]:
    """Turn an error that says that something is not supported into a refusal."""
    try:
        yield
    except Exception as error:
        # ONNX's own suite skips a test for which a backend raises SkipTest.
        if isinstance(error, unittest.SkipTest) or says_unsupported(error):
            raise Unsupported(str(error) or type(error).__name__) from error
        raise


@contextmanager
def _unmet_requirements() -> Iterator[None]:
    """Turn an error that states a rule for models into a refusal.

    Python's own errors state rules too, as in "indices must be integers", and those are bugs.
    """
    try:
        yield
    except Exception as error:
        is_deliberate = type(error).__module__ != "builtins" or is_raised_on_purpose(error)
        if is_deliberate and _REQUIREMENT.search(str(error)):
            raise Unsupported(str(error)) from error
        raise
