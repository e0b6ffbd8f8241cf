"""The base of the ONNX backends that first compile a model, and then run it on its inputs.

Knowing the two steps apart lets poolcert look for an opset that the backend accepts, give it open
sizes, and run many cases on one compiled model.
"""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from statistics import median
from typing import Any, ClassVar, NamedTuple

import numpy as np
import onnx
from onnx import ModelProto

from ...reference.arrays import Array, Shape
from ...reference.errors import invalid
from .. import open_sizes
from ..errors import Unsupported
from ..evidence import ledger
from ..evidence.holdings import kinds_of_op
from ..evidence.kinds import Kind
from ..standalone import array_source
from .onnx_backend import OnnxBackend
from .onnx_models import OPSET, model_of, model_source, node_text
from .onnx_nodes import node_for, plane_starts
from .onnx_opsets import OLDEST, in_another_form, in_opset, opsets_of

Run = Callable[[Mapping[str, Array]], Sequence[Any]]

# What no model has, for the certificate.
UNTESTED = (
    "operands of different dtypes; empty axes; select_last_index, storage_order and RoiAlign's "
    "max; Max and Min of over two inputs; a Slice that cuts several axes; open sizes in a model "
    "that does not compile with them"
)

_MODELS_KEPT = 8
_SLOW_SECONDS = 0.03  # to compile one model
_MOST_TIMED = 50


class _Compiled(NamedTuple):
    model: ModelProto
    feeds: dict[str, Array]
    run: Run
    is_open: bool


class CompilingOnnx(OnnxBackend):
    """A subclass defines `compile`. Each node gets the newest opset in which it is not refused."""

    # Whether it also gets open sizes, and nodes that leave out what has its default.
    gets_other_forms: ClassVar[bool] = True

    def __init__(self, opset: str | int = "") -> None:
        """With an `opset`, every model has that one."""
        newest = onnx.defs.onnx_opset_version()
        if opset and not (str(opset).isdecimal() and OLDEST <= int(opset) <= newest):
            raise invalid("opset", opset, f"must be from {OLDEST} to {newest}")
        self._is_opset_fixed = bool(opset)
        self._opset = int(opset or OPSET)
        self._compile_times: list[float] = []
        self._compiled = lru_cache(_MODELS_KEPT)(self._compile_bytes)

    def compile(self, model: ModelProto) -> Run:
        """Return a function that runs the model on its feeds, or raise Unsupported."""
        raise NotImplementedError

    def compile_source(self) -> str:
        """Return Python that compiles `model`, and makes `run` a function of its feeds."""
        raise NotImplementedError

    def run(self, model: ModelProto, feeds: Mapping[str, Array]) -> Sequence[Any]:
        return self.compile(model)(feeds)

    def environment(self) -> dict[str, str]:
        older = "" if self._is_opset_fixed else ", or the newest in which a node is not refused"
        return super().environment() | {"opset": f"{self._opset}{older}"}

    @classmethod
    def _kernel_kinds(cls, op: str, p: Any, shapes: Sequence[Shape]) -> tuple[Kind, ...]:
        # An op reaches these two through the cache of models, which reading cannot follow.
        reached = (kinds_of_op(cls.__mro__[:-1], name) for name in (op, "run", "compile"))
        return tuple(dict.fromkeys(kind for kinds in reached for kind in kinds))

    def _compiles_slowly(self) -> bool:
        return median(self._compile_times or [0]) > _SLOW_SECONDS

    def _can_state(self, op: str, p: Any, make_arrays: Callable[[], Sequence[Array]]) -> bool:
        if self._opset >= OPSET:
            return True
        try:
            next(self._models(op, make_arrays(), p))
        except Unsupported:
            return False
        return True

    def _answer(self, op: str, p: Any, *arrays: Array) -> Array:
        _, feeds, run, is_open = self._first_accepted(op, arrays, p)
        if is_open:
            # Other cases are there to find what goes wrong in this call.
            with suppress(Exception), ledger.unjudged():
                run({name: open_sizes.enlarged(array) for name, array in feeds.items()})
        return np.asarray(run(feeds)[-1])

    def _first_accepted(self, op: str, arrays: Sequence[Array], p: Any) -> _Compiled:
        """Compile the call in the newest opset that takes it, or raise the first refusal."""
        refusals = []
        # A finding describes the last model that was tried.
        tried: list[tuple[ModelProto, Sequence[Array]]] = []
        for model, feeds, is_open in self._models(op, arrays, p):
            tried.append((model, arrays if is_open else ()))
            ledger.note_remark(lambda: self._remark_on(*tried[-1]))
            try:
                return _Compiled(model, feeds, self._compiled(model.SerializeToString()), is_open)
            except Exception as error:
                if is_open:  # A backend need not take open sizes, whatever it says about them.
                    continue
                if not isinstance(error, Unsupported):
                    raise
                refusals.append(error)
        raise refusals[0]

    def _remark_on(self, model: ModelProto, open_arrays: Sequence[Array]) -> str:
        """Return what a finding should say of the model, which its parameters do not show."""
        remarks = [f"the node was {node_text(model)}"]
        if (opset := model.opset_import[0].version) != self._opset:
            remarks.append(f"the model had opset {opset}")
        if open_arrays:
            remarks.append(open_sizes.remark(open_arrays))
        return "; ".join(remarks)

    def _models(
        self, op: str, arrays: Sequence[Array], p: Any
    ) -> Iterator[tuple[ModelProto, dict[str, Array], bool]]:
        """Yield each model that may be tried for a call, with its feeds and whether it is open."""
        node = node_for(op, arrays, p)
        output = p.output_shape_for([array.shape for array in arrays])
        may_be_open = self.gets_other_forms and open_sizes.has_open_sizes(arrays, p)
        for opset in [self._opset] if self._is_opset_fixed else opsets_of(node, self._opset):
            try:
                restated = in_opset(node, opset, p, output)
            except Unsupported:
                if opset == self._opset:
                    raise
                return
            if self.gets_other_forms and open_sizes.omits_defaults(arrays):
                restated = in_another_form(restated, opset, p, arrays[0].shape)
            for is_open in (True, False) if may_be_open else (False,):
                yield *model_of(restated, op, arrays, p, opset, is_open), is_open

    def _compile_bytes(self, model: bytes) -> Run:
        start = time.perf_counter()
        proto = ModelProto.FromString(model)
        # A subclass with a `run` of its own is tested through that.
        has_own_run = type(self).run is not CompilingOnnx.run
        run = partial(self.run, proto) if has_own_run else self.compile(proto)
        if len(self._compile_times) < _MOST_TIMED:
            self._compile_times.append(time.perf_counter() - start)
        return run

    def _standalone(
        self, op: str, names: Sequence[str], arrays: Sequence[Array], p: Any, usage: int
    ) -> str:
        try:
            model, feeds, _, is_open = self._first_accepted(op, arrays, p)
        except Exception:  # That is the finding.
            model, feeds, is_open = next(
                entry for entry in self._models(op, arrays, p) if not entry[2]
            )
        given = {id(array): name for name, array in zip(names, arrays, strict=True)}
        lines = [
            f"{name} = {given.get(id(array)) or array_source(array)}"
            for name, array in feeds.items()
            if given.get(id(array)) != name
        ]
        lines += [model_source(model), self.compile_source()]
        if is_open:
            larger = ", ".join(
                f"{name!r}: {open_sizes.enlarged_source(name, array)}"
                for name, array in feeds.items()
            )
            lines.append(f"run({{{larger}}})  # another shape first")
        lines.append("got = run(feeds)[-1]")
        if op == "max_pool_indices":
            starts = array_source(plane_starts(arrays[0].shape))
            lines.append(f"got = got - {starts}  # counted within each plane")
        return "\n".join(lines)
