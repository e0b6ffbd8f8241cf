"""The `litert` backend, which builds and runs a LiteRT model of one operator for each case.

`--set kernels=reference` or `xnnpack` picks other kernels. The ledger is told which code ran, so
that an answer from other kernels than the chosen ones does not count as a pass.
"""

import base64
import itertools
from collections.abc import Callable, Sequence
from importlib import metadata
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from ...reference.arrays import Array, Shape
from ...reference.errors import one_of
from ...reference.signatures import result_dtype
from ..base import Backend
from ..evidence import ledger
from .litert_ops import OPERATORS, Operator, why_not
from .methods import as_method

_KERNELS = {
    "reference": OpResolverType.BUILTIN_REF,
    "optimized": OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    "xnnpack": OpResolverType.BUILTIN,
}
_SCHEMA_VERSION = 3
_LAST_BYTE_CODE = 127  # older readers take an operator's code from one byte


class LiteRT(Backend):
    dtypes = ("float32", "int8", "uint8", "int16", "int32", "int64", "bool")
    layouts = ("BHWC",)
    profiles = ("litert",)
    sources = ()  # the kernels are in a binary

    def __init__(self, kernels: str = "optimized") -> None:
        self._kernels = one_of("kernels", kernels, _KERNELS)

    @classmethod
    def supports(cls, op: str, p: Any, shapes: tuple[Shape, ...], dtype: str) -> bool:
        return why_not(op, p, dtype) is None

    def environment(self) -> dict[str, str]:
        return {"ai-edge-litert": metadata.version("ai-edge-litert"), "kernels": self._kernels}

    def prepared(self, op: str, arrays: Sequence[Array], p: Any) -> Callable[[], Array]:
        """Build the model and feed it its inputs, and return a call that only runs the operator.

        That call returns a view of the interpreter's memory. The benchmark times it alone.
        """
        operator = OPERATORS[op](*arrays, p=p)
        interpreter = Interpreter(
            model_content=_model(operator, result_dtype(op, arrays[-1].dtype.name)),
            num_threads=1,
            experimental_op_resolver_type=_KERNELS[self._kernels],
        )
        interpreter.allocate_tensors()
        if self._kernels == "xnnpack" and not _is_delegated(interpreter):
            ledger.fall_back(
                "XNNPACK did not take the operator, and a built-in kernel ran it", is_foreign=True
            )
        for index, array in enumerate(operator.inputs):
            interpreter.set_tensor(index, array)
        output = interpreter.tensor(interpreter.get_output_details()[0]["index"])

        def run() -> Array:
            ledger.launch("LiteRT", interpreter.invoke)
            return np.asarray(output())

        return run

    def _standalone(
        self, op: str, names: Sequence[str], arrays: Sequence[Array], p: Any, usage: int
    ) -> str:
        operator = OPERATORS[op](*arrays, p=p)
        model = base64.b85encode(_model(operator, result_dtype(op, arrays[-1].dtype.name)))
        return f"""\
import base64
from ai_edge_litert.interpreter import Interpreter, OpResolverType
model = base64.b85decode({model!r})  # one {operator.name}
kernels = OpResolverType.{_KERNELS[self._kernels].name}
interpreter = Interpreter(model_content=model, experimental_op_resolver_type=kernels)
interpreter.allocate_tensors()
for index, array in enumerate([{", ".join(names)}]):
    interpreter.set_tensor(index, array)
interpreter.invoke()
got = interpreter.get_tensor(interpreter.get_output_details()[0]["index"])"""


def _is_delegated(interpreter: Any) -> bool:
    """Return whether a delegate, here XNNPACK, has taken over the model's operator."""
    return any(node["op_name"] == "DELEGATE" for node in interpreter._get_ops_details())


def _model(operator: Operator, dtype: str) -> bytes:
    """Return the flatbuffer of a model that has this one operator, whose output has `dtype`.

    The output is declared in the shape that the inputs broadcast to, and LiteRT resizes it.
    """
    input_count = len(operator.inputs)
    arrays = [*operator.inputs, *operator.constants]
    output = np.broadcast_to(np.zeros((), dtype), np.broadcast(*operator.inputs).shape)
    tensors = list(
        itertools.starmap(_tensor, itertools.zip_longest((*arrays, output), operator.units))
    )
    buffers = [schema.BufferT()]
    for tensor, constant in zip(tensors[input_count:], operator.constants, strict=False):
        tensor.buffer = len(buffers)
        buffers.append(schema.BufferT(data=np.frombuffer(constant.tobytes(), np.uint8)))
    node = schema.OperatorT(inputs=list(range(len(arrays))), outputs=[len(arrays)])
    if operator.options:
        node.builtinOptionsType = getattr(schema.BuiltinOptions, operator.options)
        node.builtinOptions = getattr(schema, f"{operator.options}T")(**operator.settings)
    code = getattr(schema.BuiltinOperator, operator.name)
    model = schema.ModelT(
        version=_SCHEMA_VERSION,
        operatorCodes=[
            schema.OperatorCodeT(builtinCode=code, deprecatedBuiltinCode=min(code, _LAST_BYTE_CODE))
        ],
        subgraphs=[schema.SubGraphT(tensors, list(range(input_count)), node.outputs, [node])],
        buffers=buffers,
    )
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def _tensor(array: Array, units: tuple[float, int] | None) -> Any:
    """Declare a tensor like this array. `units` is its scale and zero point, if it is quantised."""
    tensor = schema.TensorT(list(array.shape), getattr(schema.TensorType, array.dtype.name.upper()))
    if units:
        tensor.quantization = schema.QuantizationParametersT(scale=units[:1], zeroPoint=units[1:])
    return tensor


def _method(op: str) -> Any:
    """Return the backend's method for an op, which copies the answer out of the interpreter."""
    return as_method(lambda self, arrays, p: self.prepared(op, arrays, p)().copy())


for _op in OPERATORS:
    setattr(LiteRT, _op, _method(_op))
