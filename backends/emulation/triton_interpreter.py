"""Triton's interpreter, with each access checked. All of this patches its private parts."""

import ast
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import torch
import triton
import triton.language as tl
from triton.runtime import interpreter
from triton.runtime.jit import JITFunction

from ...reference.arrays import Array
from .. import device, hooks
from ..evidence import ledger
from . import triton_block_pointers, triton_language
from .patches import Patches
from .triton_hints import checked_constancy, checked_multiple
from .triton_memory import Memory
from .triton_races import Verb

EMULATED = "Triton ran in its interpreter, on the CPU"

_Builder = interpreter.InterpreterBuilder
_Executor = interpreter.GridExecutor
_Rewriter = interpreter.FunctionRewriter
_original_builder = dict(vars(_Builder))
_execute, _transform = _Executor.__call__, _Rewriter._transform_ast
_patch_language, _convert = interpreter._patch_lang, interpreter._implicit_cvt
_reduce_or_scan = interpreter.ReduceScanOpInterface.apply

_CHOICES = ("MAX", "MIN")  # of the atomics
_USUAL_WARPS = 4

_memory = Memory({}, _USUAL_WARPS)  # that of the current launch
_is_language_patched = False
accumulated: list[str] = []  # the tensors that the last launch both read and wrote, by name


# Not by TRITON_INTERPRET, under which a kernel is of another class. Wrappers such as FlagGems' look
# for the real one.
@cache
def interpreted(function: Callable[..., Any]) -> Any:
    return interpreter.InterpretedFunction(function)


def _launch(executor: Any, /, *arguments: Any, **named: Any) -> None:
    global _memory, _is_language_patched
    hooks.emulated.add(EMULATED)
    hooks.emulated_calls += 1
    if triton.knobs.runtime.interpret:
        hooks.emulated.add("no compiler checked it, as TRITON_INTERPRET is set")
    if isinstance(executor.grid, list):
        executor.grid = tuple(executor.grid)
    with torch._C.DisableTorchFunction(), np.errstate(all="ignore"):
        given = dict(zip(executor.arg_names, arguments, strict=False)) | named
        _memory = Memory(given, named.get("num_warps") or _USUAL_WARPS)
        try:
            _execute(executor, *arguments, **named)
        except interpreter.InterpreterError as error:
            cause: BaseException = error
            while isinstance(cause, interpreter.InterpreterError) and cause.__cause__:
                cause = cause.__cause__
            raise cause from None
        finally:
            accumulated[:] = _memory.accumulated()
            _memory = Memory({}, _USUAL_WARPS)
            _is_language_patched = False


def _patch_language_once(function: Any) -> Any:
    """The interpreter would patch it again for each call in a kernel, and never undo those."""
    global _is_language_patched
    if _is_language_patched:
        return None
    _is_language_patched = True
    scope = _patch_language(triton_language.WHOLE_LANGUAGE)
    own = triton_block_pointers.replacements(tl.load, tl.store)
    own |= {"range": triton_language.loop_range, "multiple_of": checked_multiple}
    own |= {"max_constancy": checked_constancy}
    for name, replacement in own.items():
        scope.set_attr(tl, name, replacement)
    return scope


def _converted(argument: Any) -> Any:
    if isinstance(argument, float):  # which the interpreter would leave a double
        handle = interpreter.TensorHandle(np.array([argument], np.float32), tl.float32)
        return tl.tensor(handle, tl.float32)
    converted = _convert(argument)
    if hasattr(argument, "data_ptr"):
        converted.handle.data |= _memory.tag_of(argument)
    return converted


def _begin_program(builder: Any, *program: int) -> None:
    for axis, (blocks, most) in enumerate(zip(builder.grid_dim, device.MOST_BLOCKS, strict=True)):
        if blocks > most:
            limit = f"{blocks:,} programs along axis {axis}, where {most:,} is the limit"
            raise LaunchError(f"CUDA refuses a grid with {limit}")
    _original_builder["set_grid_idx"](builder, *program)
    axes = 3 if builder.grid_dim[2] > 1 else 2 if builder.grid_dim[1] > 1 else 1
    _memory.order.begin_program(program[:axes])


class LaunchError(RuntimeError):
    """A launch that a GPU would refuse."""


def _load(builder: Any, pointers: Any, mask: Any, other: Any, *hints: Any) -> Any:
    ledger.note_step()
    return _loaded(*_memory.checked(pointers, mask.data, Verb.READS), other)


def _loaded(pointers: Any, mask: Any, other: Any = None) -> Any:
    """The interpreter's own code knows no bfloat16, so it moves all types as bits."""
    element = pointers.get_element_ty()
    dtype = np.dtype(interpreter._get_np_dtype(element))
    bits = np.dtype(f"u{dtype.itemsize}")
    masked = np.zeros(pointers.data.shape, bits) if other is None else other.data.view(bits)
    values = interpreter._interpreter.load(pointers.data, mask.data, masked, bits)
    return interpreter.TensorHandle(values.view(dtype), element)


def _store(builder: Any, pointers: Any, value: Any, mask: Any, *hints: Any) -> None:
    _count_stored(mask.data)
    pointers, mask = _memory.checked(pointers, mask.data, Verb.WRITES, value.data)
    _put(pointers, mask, value.data)


def _put(pointers: Any, mask: Any, values: Array) -> None:
    interpreter._interpreter.store(pointers.data, values.view(f"u{values.itemsize}"), mask.data)


def _add_one_by_one(pointers: Any, value: Any, mask: Any) -> Any:
    """An atomic sum, for bfloat16."""
    before = np.zeros_like(value.data)
    for lane in np.flatnonzero(mask.data):
        pointer = interpreter.TensorHandle(pointers.data.flat[[lane]], pointers.dtype)
        is_on = interpreter.TensorHandle(np.ones(1, bool), tl.int1)
        old = _loaded(pointer, is_on).data
        before.flat[lane] = old[0]
        _put(pointer, is_on, old + value.data.flat[[lane]])
    return interpreter.TensorHandle(before, value.dtype.scalar)


def _update(builder: Any, update: Any, pointers: Any, value: Any, mask: Any, *rest: Any) -> Any:
    _count_stored(mask.data)
    is_choice = str(update).endswith(_CHOICES)
    verb = Verb.CHOOSES_ATOMICALLY if is_choice else Verb.UPDATES_ATOMICALLY
    pointers, mask = _memory.checked(pointers, mask.data, verb)
    _memory.pass_atomic(pointers, mask, rest[0])
    # The interpreter has no exchange of floats, and no sum of bfloat16.
    if value.dtype.scalar.is_floating() and str(update).endswith("XCHG"):
        before = _loaded(pointers, mask)
        _put(pointers, mask, value.data)
        return before
    if value.dtype.scalar.is_bf16() and str(update).endswith("ADD"):
        return _add_one_by_one(pointers, value, mask)
    return _original_builder["create_atomic_rmw"](builder, update, pointers, value, mask, *rest)


def _swap(builder: Any, pointers: Any, expected: Any, *rest: Any) -> Any:
    pointers, mask = _memory.checked(pointers, True, Verb.CHOOSES_ATOMICALLY)
    _memory.pass_atomic(pointers, mask, rest[1])
    if not mask.data.all():  # it has been reported, and the interpreter takes no mask here
        return expected
    return _original_builder["create_atomic_cas"](builder, pointers, expected, *rest)


def _count_stored(lanes: Any) -> None:
    if hooks.triton_counter:
        hooks.triton_counter.stored(lanes.astype(bool))


def _reduce_behind_barrier(operation: Any, operands: Any) -> Any:
    """The warps of a program exchange their parts through shared memory, if several have any."""
    block = operands[0] if isinstance(operands, tuple) else operands
    lanes = block.handle.data
    if (lanes.size if operation.axis is None else lanes.shape[operation.axis]) > device.WARP:
        _memory.order.pass_barrier()
    return _reduce_or_scan(operation, operands)


def _transformed(rewriter: Any, source: str) -> ast.AST:
    tree: ast.Module = _transform(rewriter, source)
    if hooks.triton_counter and (counted := hooks.triton_counter.definition(rewriter.fn)):
        tree.body = [rewriter.ast_transformer.visit(counted)]
    rewriter.fn.__globals__.update(triton_language.HELPERS)
    return ast.fix_missing_locations(triton_language.AsCompiled().visit(tree))  # type: ignore[no-any-return]


def _call(kernel: Any, /, *arguments: Any, **named: Any) -> Any:
    if not _is_language_patched:
        raise RuntimeError("Cannot call @triton.jit'd outside of the scope of a kernel")
    return interpreted(kernel.fn)(*arguments, **named)


def _bound(kernel: Any, owner: Any, kind: Any = None) -> Any:
    """As in `block.sum()`."""
    return partial(kernel, owner) if isinstance(owner, tl.tensor) else kernel


PATCHES: Patches = [
    *triton_language.PATCHES,
    (interpreter, {"_patch_lang": _patch_language_once, "_implicit_cvt": _converted}),
    (interpreter.ReduceScanOpInterface, {"apply": _reduce_behind_barrier}),
    (_Rewriter, {"_transform_ast": _transformed}),
    (JITFunction, {"__call__": _call, "__get__": _bound}),
    (
        _Executor,
        {
            "__call__": _launch,
            # The tensors are the CPU's already, and need no copies.
            "_init_args_hst": lambda executor, arguments, named: (arguments, named),
            "_restore_args_dev": lambda *arguments: None,
        },
    ),
    (
        _Builder,
        {
            "set_grid_idx": _begin_program,
            "create_masked_load": _load,
            "create_masked_store": _store,
            "create_atomic_rmw": _update,
            "create_atomic_cas": _swap,
            "create_barrier": lambda builder: _memory.order.pass_barrier(),
        },
    ),
]
