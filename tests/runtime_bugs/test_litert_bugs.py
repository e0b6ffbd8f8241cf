"""LiteRT's known deviations, and its clamp, from a direct call. A test fails once one is gone."""

from math import inf, nan

import numpy as np
import pytest

schema = pytest.importorskip("ai_edge_litert.schema_py_generated")
interpreter = pytest.importorskip("ai_edge_litert.interpreter")
flatbuffers = pytest.importorskip("flatbuffers")

LARGEST = float(np.finfo(np.float32).max)
OWN_KERNELS = ["BUILTIN_REF", "BUILTIN_WITHOUT_DEFAULT_DELEGATES"]


def call(kernels, operator, *arrays, options=None, units=(), result=None):
    types = [getattr(schema.TensorType, array.dtype.name.upper()) for array in arrays]
    tensors = [schema.TensorT(list(a.shape), kind) for a, kind in zip(arrays, types, strict=True)]
    inputs, code = list(range(len(arrays))), getattr(schema.BuiltinOperator, operator)
    node = schema.OperatorT(inputs=inputs, outputs=[len(arrays)], builtinOptions=options)
    if options:
        node.builtinOptionsType = getattr(schema.BuiltinOptions, type(options).__name__[:-1])
    tensors.append(schema.TensorT(tensors[0].shape, result or types[0]))
    for tensor, (scale, zero_point) in zip(tensors, units, strict=False):
        tensor.quantization = schema.QuantizationParametersT(scale=[scale], zeroPoint=[zero_point])
    graph = schema.SubGraphT(tensors, inputs, node.outputs, [node])
    codes = [schema.OperatorCodeT(code, builtinCode=code)]
    builder = flatbuffers.Builder()
    model = schema.ModelT(3, codes, [graph], buffers=[schema.BufferT()])
    builder.Finish(model.Pack(builder), b"TFL3")
    runner = interpreter.Interpreter(
        model_content=bytes(builder.Output()),
        experimental_op_resolver_type=getattr(interpreter.OpResolverType, kernels),
    )
    runner.allocate_tensors()
    for index, array in enumerate(arrays):
        runner.set_tensor(index, array)
    runner.invoke()
    return runner.get_tensor(len(arrays)).ravel().tolist()


def pool(kernels, operator, *row):
    options = schema.Pool2DOptionsT(schema.Padding.VALID, 1, 1, len(row), 1)
    return call(kernels, operator, np.float32(row).reshape(1, 1, -1, 1), options=options)


@pytest.mark.parametrize("kernels", OWN_KERNELS)
@pytest.mark.parametrize("operator", ["AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D"])
def test_a_pool_clamps_an_infinity(kernels, operator):
    assert pool(kernels, operator, inf) == [LARGEST]  # canonical: [inf]


@pytest.mark.parametrize("kernels", OWN_KERNELS)
@pytest.mark.parametrize("name", ["Add", "Sub", "Mul", "Div"])
def test_arithmetic_clamps_an_infinity(kernels, name):
    options = getattr(schema, f"{name}OptionsT")()
    got = call(kernels, name.upper(), np.float32([inf]), np.float32([1]), options=options)
    assert got == [LARGEST]  # canonical: [inf]


@pytest.mark.parametrize("kernels", OWN_KERNELS)
def test_the_transpose_of_a_scalar_is_not_written(kernels):
    assert call(kernels, "TRANSPOSE", np.array(1234.5, np.float32), np.int32([])) != [1234.5]


def test_xnnpack_turns_the_average_of_nan_into_an_infinity():
    assert pool("BUILTIN", "AVERAGE_POOL_2D", nan, 2) == [-inf]  # poolcert: [nan]


@pytest.mark.parametrize("kernels", OWN_KERNELS)
def test_floor_division_of_floats_raises_on_zero(kernels):
    with pytest.raises(RuntimeError, match="Division by 0"):
        call(kernels, "FLOOR_DIV", np.float32([1]), np.float32([0]))  # poolcert: [inf]


def test_a_quantized_product_wraps_around():
    def squares(x, *out):
        options = schema.MulOptionsT()
        return call(OWN_KERNELS[1], "MUL", x, x, options=options, units=[(1, 0), (1, 0), out])

    assert squares(np.int16([-32768]), 1, 0) == [-32768]  # poolcert: [32767]
    assert squares(np.full(16, 60, np.int8), 0.1, 1) == [-128] * 16  # poolcert: 127


def test_with_a_nan_a_reduction_gives_neither_nan_nor_the_winner_of_the_other_cells():
    def reduced(operator, *values, **more):
        return call(OWN_KERNELS[1], operator, np.float32(values), np.int32([0]), **more)

    options = schema.ReducerOptionsT()
    assert reduced("REDUCE_MAX", 2, nan, 1, options=options) == [1]  # poolcert: NaN or 2
    assert reduced("REDUCE_MIN", 1, 2, nan, 4, options=options) == [4]  # poolcert: NaN or 1
    index = schema.TensorType.INT64
    position = reduced(
        "ARG_MAX", nan, 3, 4, 1, 2, options=schema.ArgMaxOptionsT(index), result=index
    )
    assert position not in ([0], [2])  # poolcert: that of NaN, or of 4
