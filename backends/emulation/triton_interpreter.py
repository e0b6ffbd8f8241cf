"""Patches Triton's interpreter so that it checks each memory access on the emulated GPU.

The interpreter runs a launch's programs one after another, with a numpy array for each block. A
"lane" is one element of a block. `triton_memory` looks for out-of-bounds accesses and races, and
`triton_language` corrects the interpreter's arithmetic. Most functions here replace a private part
of Triton: `PATCHES`, at the end, says which.
"""

import ast
from collections.abc import Callable, Sequence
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
_original_execute = _Executor.__call__
_original_transform = _Rewriter._transform_ast
_original_patch_language = interpreter._patch_lang
_original_convert = interpreter._implicit_cvt
_original_reduce_or_scan = interpreter.ReduceScanOpInterface.apply

# The ends of the names of the atomics that keep one of two values. A plain read beside such an
# atomic is no race.
_CHOOSING_ATOMICS = ("MAX", "MIN")
_DEFAULT_WARPS = 4  # Triton's default for `num_warps`

_memory = Memory({}, _DEFAULT_WARPS)  # the tensors of the current launch
_grid = (1, 1, 1)  # the whole grid of the current launch
_programs: list[Sequence[int]] = []  # for each axis of that grid, the programs that are run
_is_language_patched = False  # True only while a kernel is running
accumulated: list[str] = []  # the tensors that the last launch both read and wrote, by name


@cache
def interpreted(function: Callable[..., Any]) -> Any:
    """Return a kernel's Python function as a kernel that the interpreter runs.

    TRITON_INTERPRET is not used for this. It changes the class of every kernel, and wrappers such
    as FlagGems' look for the real class.
    """
    return interpreter.InterpretedFunction(function)


def _launch(executor: Any, /, *arguments: Any, **named: Any) -> None:
    """Run all programs of a launch, with a fresh record of its memory.

    An error in the kernel is raised as itself, without the interpreter's wrappers.
    """
    global _memory, _is_language_patched
    hooks.emulated.add(EMULATED)
    hooks.emulated_calls += 1
    if triton.knobs.runtime.interpret:
        hooks.emulated.add("no compiler checked it, as TRITON_INTERPRET is set")
    asked_grid = executor.grid
    executor.grid = partial(_grid_to_run, asked_grid)
    with torch._C.DisableTorchFunction(), np.errstate(all="ignore"):
        by_name = dict(zip(executor.arg_names, arguments, strict=False)) | named
        _memory = Memory(by_name, named.get("num_warps") or _DEFAULT_WARPS)
        try:
            _original_execute(executor, *arguments, **named)
        except interpreter.InterpreterError as error:
            cause: BaseException = error
            while isinstance(cause, interpreter.InterpreterError) and cause.__cause__:
                cause = cause.__cause__
            raise cause from None
        finally:
            executor.grid = asked_grid
            accumulated[:] = _memory.accumulated()
            _memory = Memory({}, _DEFAULT_WARPS)
            _is_language_patched = False


def _grid_to_run(asked: Any, arguments: dict[str, Any]) -> tuple[int, ...]:
    """Choose the programs to run, and return how many there are along each axis.

    Raises LaunchError if the grid is too large.
    """
    global _grid
    sizes = tuple(asked(arguments) if callable(asked) else asked)
    _grid = sizes + (1,) * (3 - len(sizes))
    for axis, (blocks, most) in enumerate(zip(_grid, device.MOST_BLOCKS, strict=True)):
        if blocks > most and all(_grid):
            limit = f"{blocks:,} programs along axis {axis}, where {most:,} is the limit"
            raise LaunchError(f"CUDA refuses a grid with {limit}")
    ledger.note_grid(*_grid)
    chosen = ledger.blocks_to_run(_grid, _memory.was_written)
    half = ledger.EDGE_BLOCKS // 2
    _programs[:] = [range(0 if chosen is ledger.Blocks.NONE else size) for size in _grid]
    if chosen is ledger.Blocks.EDGES:
        _programs[:] = [sorted({*axis[:half], *axis[-half:]}) for axis in _programs]
    return tuple(map(len, _programs))


def _patch_language_once(function: Any) -> Any:
    """Give `tl` the interpreter's functions and ours, once for each launch.

    The interpreter would patch it again for each call in a kernel, and never undo those patches.
    """
    global _is_language_patched
    if _is_language_patched:
        return None
    _is_language_patched = True
    scope = _original_patch_language(triton_language.WHOLE_LANGUAGE)
    replacements = triton_block_pointers.replacements(tl.load, tl.store)
    replacements |= {"range": triton_language.loop_range, "multiple_of": checked_multiple}
    replacements |= {"max_constancy": checked_constancy}
    for name, replacement in replacements.items():
        scope.set_attr(tl, name, replacement)
    return scope


def _convert_argument(argument: Any) -> Any:
    """Return a launch's argument as the kernel sees it.

    A pointer gets a tag in its high bits, which tells later which tensor it may point into.
    """
    if isinstance(argument, float):  # Compiled it is a float32, but the interpreter keeps a double.
        handle = interpreter.TensorHandle(np.array([argument], np.float32), tl.float32)
        return tl.tensor(handle, tl.float32)
    converted = _original_convert(argument)
    if isinstance(argument, int) and 2**31 <= argument < 2**32:
        # Compiled it is an int64, but the interpreter keeps it in a uint32.
        converted.handle.data = converted.handle.data.astype(np.int64)
    if hasattr(argument, "data_ptr"):
        converted.handle.data |= _memory.tag_of(argument)
    return converted


def _begin_program(builder: Any, *turns: int) -> None:
    """Start the program whose turn it is along each axis."""
    program = tuple(programs[turn] for programs, turn in zip(_programs, turns, strict=True))
    builder.grid_dim = _grid
    _original_builder["set_grid_idx"](builder, *program)
    axes = 3 if builder.grid_dim[2] > 1 else 2 if builder.grid_dim[1] > 1 else 1
    _memory.order.begin_program(program[:axes])


class LaunchError(RuntimeError):
    """A launch that a GPU would refuse."""


def _load(builder: Any, pointers: Any, mask: Any, other: Any, *hints: Any) -> Any:
    """Check and carry out a `tl.load`, which also shows that the call does not hang."""
    ledger.note_step()
    return _raw_load(*_memory.checked(pointers, mask.data, Verb.READS), other)


def _raw_load(pointers: Any, mask: Any, other: Any = None) -> Any:
    """Load through plain pointers, without any check. Masked lanes get `other`, or 0.

    The interpreter's own code knows no bfloat16, so all types are moved as unsigned integers.
    """
    element = pointers.get_element_ty()
    dtype = np.dtype(interpreter._get_np_dtype(element))
    bits = np.dtype(f"u{dtype.itemsize}")
    masked = np.zeros(pointers.data.shape, bits) if other is None else other.data.view(bits)
    values = interpreter._interpreter.load(pointers.data, mask.data, masked, bits)
    return interpreter.TensorHandle(values.view(dtype), element)


def _store(builder: Any, pointers: Any, value: Any, mask: Any, *hints: Any) -> None:
    """Check and carry out a `tl.store`."""
    _count_stored(mask.data)
    pointers, mask = _memory.checked(pointers, mask.data, Verb.WRITES, value.data)
    _raw_store(pointers, mask, value.data)


def _raw_store(pointers: Any, mask: Any, values: Array) -> None:
    """Store through plain pointers, without any check, and as unsigned integers."""
    interpreter._interpreter.store(pointers.data, values.view(f"u{values.itemsize}"), mask.data)


def _atomic_add_by_lane(pointers: Any, value: Any, mask: Any) -> Any:
    """Carry out an atomic add, and return the old values.

    The lanes go one at a time, since several may point to the same cell.
    """
    before = np.zeros_like(value.data)
    for lane in np.flatnonzero(mask.data):
        pointer = interpreter.TensorHandle(pointers.data.flat[[lane]], pointers.dtype)
        is_on = interpreter.TensorHandle(np.ones(1, bool), tl.int1)
        old = _raw_load(pointer, is_on).data
        before.flat[lane] = old[0]
        _raw_store(pointer, is_on, old + value.data.flat[[lane]])
    return interpreter.TensorHandle(before, value.dtype.scalar)


def _atomic_update(
    builder: Any, update: Any, pointers: Any, value: Any, mask: Any, *rest: Any
) -> Any:
    """Check and carry out an atomic such as `tl.atomic_add`. `rest` starts with its `sem`."""
    _count_stored(mask.data)
    is_choice = str(update).endswith(_CHOOSING_ATOMICS)
    verb = Verb.CHOOSES_ATOMICALLY if is_choice else Verb.UPDATES_ATOMICALLY
    pointers, mask = _memory.checked(pointers, mask.data, verb)
    _memory.pass_atomic(pointers, mask, rest[0])
    # The interpreter has no exchange of floats, and no sum of bfloat16.
    if value.dtype.scalar.is_floating() and str(update).endswith("XCHG"):
        before = _raw_load(pointers, mask)
        _raw_store(pointers, mask, value.data)
        return before
    if value.dtype.scalar.is_bf16() and str(update).endswith("ADD"):
        return _atomic_add_by_lane(pointers, value, mask)
    return _original_builder["create_atomic_rmw"](builder, update, pointers, value, mask, *rest)


def _compare_and_swap(builder: Any, pointers: Any, expected: Any, *rest: Any) -> Any:
    """Check and carry out `tl.atomic_cas`. `rest` starts with the new value and its `sem`."""
    pointers, mask = _memory.checked(pointers, True, Verb.CHOOSES_ATOMICALLY)
    _memory.pass_atomic(pointers, mask, rest[1])
    # An out-of-bounds lane has been reported, and the interpreter takes no mask here to skip it.
    if not mask.data.all():
        return expected
    return _original_builder["create_atomic_cas"](builder, pointers, expected, *rest)


def _count_stored(lanes: Any) -> None:
    """Tell the coverage probe, if there is one, which lanes store a value."""
    if hooks.triton_counter:
        hooks.triton_counter.stored(lanes.astype(bool))


def _reduce_behind_barrier(operation: Any, operands: Any) -> Any:
    """Carry out a reduction or a scan, which is also a barrier if it spans more than a warp.

    The warps of a program then exchange their partial results through shared memory.
    """
    block = operands[0] if isinstance(operands, tuple) else operands
    lanes = block.handle.data
    if (lanes.size if operation.axis is None else lanes.shape[operation.axis]) > device.WARP:
        _memory.order.pass_barrier()
    return _original_reduce_or_scan(operation, operands)


def _transform_kernel(rewriter: Any, source: str) -> ast.AST:
    """Return the syntax tree that the interpreter runs for a kernel.

    It has the coverage probe's counters, if there is a probe, and means what it would when
    compiled.
    """
    tree: ast.Module = _original_transform(rewriter, source)
    if hooks.triton_counter and (counted := hooks.triton_counter.definition(rewriter.fn)):
        tree.body = [rewriter.ast_transformer.visit(counted)]
    rewriter.fn.__globals__.update(triton_language.HELPERS)
    return ast.fix_missing_locations(triton_language.AsCompiled().visit(tree))  # type: ignore[no-any-return]


def _call_jit_function(kernel: Any, /, *arguments: Any, **named: Any) -> Any:
    """Interpret a `triton.jit` function that a kernel calls."""
    if not _is_language_patched:
        raise RuntimeError("Cannot call @triton.jit'd outside of the scope of a kernel")
    return interpreted(kernel.fn)(*arguments, **named)


def _bind_as_method(kernel: Any, owner: Any, kind: Any = None) -> Any:
    """Let a `triton.jit` function be called as a method of a block, as in `block.sum()`."""
    return partial(kernel, owner) if isinstance(owner, tl.tensor) else kernel


PATCHES: Patches = [
    *triton_language.PATCHES,
    (interpreter, {"_patch_lang": _patch_language_once, "_implicit_cvt": _convert_argument}),
    (interpreter.ReduceScanOpInterface, {"apply": _reduce_behind_barrier}),
    (_Rewriter, {"_transform_ast": _transform_kernel}),
    (JITFunction, {"__call__": _call_jit_function, "__get__": _bind_as_method}),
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
            "create_atomic_rmw": _atomic_update,
            "create_atomic_cas": _compare_and_swap,
            "create_barrier": lambda builder: _memory.order.pass_barrier(),
        },
    ),
]
