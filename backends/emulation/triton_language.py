"""Makes Triton's language mean in the interpreter what it means to the compiler.

The emulated GPU runs kernels in the interpreter, as Python on numpy arrays. Left alone, that
differs from a GPU in `and`, `or`, `min`, `max`, loop variables, casts, bfloat16 and `tl.dot`, and
lacks libdevice, CUDA's library of math functions. A "lane" is one element of a block.
"""

import ast
import builtins
import math
import re
from collections.abc import Callable, Iterator
from functools import partial, reduce
from types import SimpleNamespace
from typing import Any

import ml_dtypes
import numpy as np
import triton.language as tl
from triton.language.extra import libdevice
from triton.language.extra.cuda import libdevice as cuda_libdevice
from triton.runtime import interpreter
from triton.runtime.interpreter import TensorHandle

from ..errors import Unavailable
from ..evidence import ledger
from .patches import Patches

_Builder = interpreter.InterpreterBuilder
_semantic = interpreter.interpreter_semantic
_numpy_dtype = interpreter._get_np_dtype
_original_float_to_float = _Builder.create_fp_to_fp
_exact_dot = _Builder.create_dot
_original_extreme = interpreter.ReduceOps.min_max

# The bits of a float32 that TF32 keeps: the sign, the exponent and 10 bits of the fraction.
_TF32_BITS = np.uint32(0xFFFFE000)
# Captures a function's bare name, as `expf` from `__nv_fast_expf`.
_LIBDEVICE_SYMBOL = re.compile(r"__nv_(?:fast_)?(\w+?)(?:_rn)?")
# libdevice's functions, by their names for doubles, where numpy has no function of that name.
_LIBDEVICE: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(["pow", "powi"], np.float_power),
    **dict.fromkeys(["fdiv", "ddiv", "fdivide"], np.divide),
    **dict.fromkeys(["fsqrt", "dsqrt"], np.sqrt),
    **dict.fromkeys(["frcp", "drcp"], np.reciprocal),
    **dict.fromkeys(["fadd", "dadd"], np.add),
    **dict.fromkeys(["fsub", "dsub"], np.subtract),
    **dict.fromkeys(["fmul", "dmul"], np.multiply),
    **dict.fromkeys(["finite", "isfinited"], np.isfinite),
    **dict.fromkeys(["nearbyint", "llrint", "float2int"], np.rint),
    **dict.fromkeys(["round", "llround"], lambda x: np.trunc(x + np.copysign(0.5, x))),
    "isnand": np.isnan,
    "isinfd": np.isinf,
    "signbitd": np.signbit,
    "llabs": np.abs,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "fma": lambda a, b, c: a * b + c,
    "erf": np.vectorize(math.erf, otypes=[float]),
}
_AS_IN_NUMPY = (
    "abs cbrt ceil copysign cos exp exp2 expm1 fabs floor fmax fmin fmod hypot isinf isnan ldexp "
    "log log10 log1p log2 rint signbit sin sqrt tan tanh trunc"
)
_LIBDEVICE |= {name: getattr(np, name) for name in _AS_IN_NUMPY.split()}


class AsCompiled(ast.NodeTransformer):
    """Rewrites a kernel's syntax tree so that `and`, `or` and each call go through `HELPERS`."""

    def visit_arg(self, node: ast.arg) -> ast.arg:
        """Spell a `constexpr` annotation plainly, as the interpreter knows only some forms."""
        if node.annotation and "constexpr" in ast.unparse(node.annotation):
            node.annotation = ast.Name("constexpr", ast.Load())
        return node

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        self.generic_visit(node)
        # Each operand becomes a lambda, so that short-circuiting still works.
        no_parameters = ast.arguments([], [], None, [], [], None, [])
        operands = [ast.Lambda(no_parameters, value) for value in node.values]
        is_and = ast.Constant(isinstance(node.op, ast.And))
        return ast.copy_location(_call_of("__poolcert_logic__", is_and, *operands), node)

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        node.func = ast.copy_location(_call_of("__poolcert_callee__", node.func), node.func)
        return node


def _call_of(helper: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Name(helper, ast.Load()), list(arguments), [])


def _and_or(is_and: bool, *operands: Callable[[], Any]) -> Any:
    """Evaluate `and` or `or` lane by lane, as compiled code does.

    The interpreter would take any block to be true. An operand that is no block short-circuits, as
    in Python.
    """
    blocks: list[Any] = []
    for operand in operands:
        value = operand()
        if isinstance(value, tl.tensor):
            blocks.append(value)
        elif bool(value) is not is_and:
            return value
    return reduce(tl.tensor.logical_and if is_and else tl.tensor.logical_or, blocks or [value])


def _resolve_callee(function: Any) -> Any:
    """Return what to call in place of a function that a kernel calls.

    The interpreter itself replaces only the functions that are reached through `tl`.
    """
    function = function.value if isinstance(function, tl.constexpr) else function
    if function is range:
        return loop_range
    if function is min or function is max:
        return partial(_min_or_max, function)
    if getattr(function, "__module__", None) == libdevice.__name__:
        function = getattr(cuda_libdevice, function.__name__)
    return partial(function, _semantic=_semantic) if tl.core.is_builtin(function) else function


# These go into a kernel's globals, where the code from `AsCompiled` finds them.
HELPERS = {"__poolcert_logic__": _and_or, "__poolcert_callee__": _resolve_callee}


def loop_range(*bounds: Any, step: Any = None, **tuning: Any) -> Iterator[Any]:
    """Stand in for `range` and `tl.range`, and yield each value as a Triton scalar.

    That is what a compiled loop's variable is, and so its `//` rounds towards zero.
    """
    if step is not None:
        bounds = (*bounds, step)
        if len(bounds) == 2:  # Only the end and the step were given.
            bounds = (0, *bounds)
    is_wide = any(_semantic.to_tensor(bound).dtype.primitive_bitwidth > 32 for bound in bounds)
    dtype = tl.int64 if is_wide else tl.int32
    for value in builtins.range(*bounds):
        yield tl.tensor(TensorHandle(np.array([value], _numpy_dtype(dtype)), dtype), dtype)


def _min_or_max(builtin: Any, *values: Any, **options: Any) -> Any:
    """Apply Python's `min` or `max`, lane by lane if any value is a block."""
    if not any(isinstance(value, tl.tensor) for value in values):
        return builtin(*values)
    return reduce(partial(tl.minimum if builtin is min else tl.maximum, **options), values)


def _call_libdevice(
    builder: Any, library: str, path: str, symbol: str, operands: Any, result: Any, is_pure: bool
) -> Any:
    """Compute a function of libdevice with numpy. Raises Unavailable for an unknown one."""
    match = _LIBDEVICE_SYMBOL.fullmatch(symbol)
    name = match[1] if match else symbol
    function = _LIBDEVICE.get(name) or _LIBDEVICE.get(name.removesuffix("f"))
    if function is None:
        raise Unavailable(f"{symbol} of libdevice is not emulated")
    # The work is done in float64, so that rounding the result is the only error.
    wide = [
        operand.data.astype(np.float64) if operand.dtype.scalar.is_floating() else operand.data
        for operand in operands
    ]
    return TensorHandle(function(*wide).astype(_numpy_dtype(result.scalar)), result.scalar)


def _refuse_assembly(*arguments: Any) -> None:
    raise Unavailable("inline PTX cannot be emulated; it needs a GPU")


def _dtype_with_bfloat16(dtype: Any) -> Any:
    """Return the numpy dtype that holds a Triton dtype, with a real bfloat16.

    The interpreter holds bfloat16 as integers, and would add them as integers.
    """
    is_bfloat16 = not dtype.scalar.is_ptr() and dtype.scalar.is_bf16()
    return np.dtype(ml_dtypes.bfloat16) if is_bfloat16 else _numpy_dtype(dtype)


def _cast(builder: Any, source: Any, target: Any) -> Any:
    """Convert a block to another dtype, as a GPU does."""
    dtype = _dtype_with_bfloat16(target.scalar)
    values = source.data
    if source.dtype.scalar.is_floating() and dtype.kind in "iu" and dtype.itemsize == 4:
        limits = np.iinfo(dtype)  # A GPU saturates, and gives 0 for NaN.
        values = np.clip(np.nan_to_num(values.astype(np.float64)), limits.min, limits.max)
    return TensorHandle(values.astype(dtype), target.scalar)


def _float_to_float(builder: Any, source: Any, target: Any, rounding: Any) -> Any:
    """Convert between float types. Only fp8 and rounding to zero are left to the interpreter."""
    if source.dtype.scalar.is_fp8() or target.scalar.is_fp8() or "RTZ" in str(rounding):
        return _original_float_to_float(builder, source, target, rounding)
    return _cast(builder, source, target)


def _bfloat16_constant(builder: Any, value: float) -> Any:
    return TensorHandle(np.array([value], ml_dtypes.bfloat16), tl.bfloat16)


def _dot(builder: Any, a: Any, b: Any, total: Any, precision: Any, *rest: Any) -> Any:
    """Compute `tl.dot`. By default, tensor cores keep only 10 bits of a float32's fraction."""
    if a.dtype.scalar.is_fp32() and str(precision).endswith(".TF32"):
        ledger.note_remark('tl.dot rounds to TF32, unless it is given input_precision="ieee"')
        a, b = (
            TensorHandle((factor.data.view(np.uint32) & _TF32_BITS).view(np.float32), factor.dtype)
            for factor in (a, b)
        )
    return _exact_dot(builder, a, b, total, precision, *rest)


def _ignoring_nan(function: Any) -> Callable[..., Any]:
    """Return a builder's method that applies `np.fmax` or `np.fmin`, which ignore a NaN."""
    return lambda builder, a, b: builder.binary_op(a, b, function)


def _extreme(ops: Any, block: Any, val_reduce_op: Any, idx_reduce_op: Any = None) -> Any:
    """Reduce to a maximum or minimum. Of NaNs alone the first wins, where numpy would raise."""

    def position(values: Any, axis: int | None, keepdims: bool) -> Any:
        is_all_nan = (values != values).all(axis, keepdims=True)
        comparable = np.where(is_all_nan, values.dtype.type(0), values)
        return idx_reduce_op(comparable, axis=axis, keepdims=keepdims)

    return _original_extreme(ops, block, val_reduce_op, idx_reduce_op and position)


PATCHES: Patches = [
    (interpreter.ReduceOps, {"min_max": _extreme}),
    (interpreter, {"_get_np_dtype": _dtype_with_bfloat16}),
    (
        _Builder,
        {
            "create_extern_elementwise": _call_libdevice,
            "create_inline_asm": _refuse_assembly,
            "create_dot": _dot,
            "cast_impl": _cast,
            "create_fp_to_fp": _float_to_float,
            "get_bf16": _bfloat16_constant,
            "create_maxnumf": _ignoring_nan(np.fmax),
            "create_minnumf": _ignoring_nan(np.fmin),
        },
    ),
    # Compiled, a dtype comes wrapped in a constexpr.
    (tl.dtype, {"value": property(lambda dtype: dtype)}),
]
# The interpreter patches the modules that it finds among a function's globals. This stands in for a
# function that has both.
WHOLE_LANGUAGE = SimpleNamespace(__globals__={"tl": tl, "core": tl.core})
