"""Triton's interpreter, made to check addresses, to try each autotuned config, and to do as the
compiler does where it would not. All of these patch its private parts."""

import ast
import traceback
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial, reduce
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch
import triton
import triton.language as tl
from triton.runtime import interpreter
from triton.runtime.autotuner import Autotuner
from triton.runtime.jit import JITFunction

from ...reference.arrays import Array
from .. import hooks
from ..evidence import ledger

EMULATED = "Triton ran in its interpreter, on the CPU"

_Builder, _Executor, _Rewriter = (
    interpreter.InterpreterBuilder,
    interpreter.GridExecutor,
    interpreter.FunctionRewriter,
)
_load, _store = _Builder.create_masked_load, _Builder.create_masked_store
_execute, _transform = _Executor.__call__, _Rewriter._transform_ast
_prune, _tune = Autotuner.prune_configs, Autotuner.run
_LIBRARIES = (*triton.__path__, __file__)

_tensors: list[
    tuple[str, int, int]
] = []  # of the launch: a name, and where its memory starts and ends


@contextmanager
def checked_interpreter() -> Iterator[None]:
    with (
        mock.patch.multiple(
            _Builder, create_masked_load=_checked_load, create_masked_store=_checked_store
        ),
        mock.patch.multiple(JITFunction, run=_run, __call__=_call, __get__=_bound, create=True),
        # Compiled, a dtype comes wrapped in a constexpr.
        mock.patch.object(tl.dtype, "value", property(lambda dtype: dtype), create=True),
        mock.patch.object(_Executor, "__call__", _launch),
        mock.patch.object(_Rewriter, "_transform_ast", _transformed),
        mock.patch.multiple(Autotuner, prune_configs=_one_config, run=_run_untuned),
    ):
        yield


# Not by TRITON_INTERPRET, under which a kernel is of another class. Wrappers such as FlagGems' look
# for the real one, and launch what its first run returns.
@cache
def _interpreted(function: Callable[..., Any]) -> Any:
    return interpreter.InterpretedFunction(function)


def _run(kernel: Any, *arguments: Any, **named: Any) -> "_Compiled":
    _interpreted(kernel.fn).run(*arguments, **named)
    return _Compiled(kernel, {**dict(zip(kernel.arg_names, arguments, strict=False)), **named})


def _call(kernel: Any, *arguments: Any, **named: Any) -> Any:
    return _interpreted(kernel.fn)(*arguments, **named)


def _bound(kernel: Any, owner: Any, kind: Any = None) -> Any:
    """As in `block.sum()`."""
    return partial(kernel, owner) if isinstance(owner, tl.tensor) else kernel


class _Compiled:
    def __init__(self, kernel: Any, first: dict[str, Any]) -> None:
        fixed = [one.name for one in kernel.params if one.is_constexpr]
        self._kernel, self._constants = (
            kernel,
            {name: first[name] for name in fixed if name in first},
        )
        self._variables = [name for name in kernel.arg_names if name not in fixed]

    def __getitem__(self, grid: Any) -> Callable[..., Any]:
        def launch(*arguments: Any) -> Any:
            every = self._kernel.arg_names
            names = every if len(arguments) == len(every) else self._variables
            return self._kernel[grid](**self._constants | dict(zip(names, arguments, strict=True)))

        return launch


def _launch(executor: Any, *arguments: Any, **named: Any) -> None:
    hooks.emulated.add(EMULATED)
    given = {**dict(zip(executor.arg_names, arguments, strict=False)), **named}
    storages = {name: one.untyped_storage() for name, one in given.items() if torch.is_tensor(one)}
    _tensors[:] = [
        (name, one.data_ptr(), one.data_ptr() + one.nbytes()) for name, one in storages.items()
    ]
    if isinstance(executor.grid, list):
        executor.grid = tuple(executor.grid)
    with torch._C.DisableTorchFunction(), np.errstate(all="ignore"):
        try:
            _execute(executor, *arguments, **named)
        except interpreter.InterpreterError as error:
            raise error.__cause__ or error from None


def _checked_load(builder: Any, pointers: Any, mask: Any, *rest: Any) -> Any:
    ledger.note_step()
    return _load(builder, pointers, _inside(pointers, mask, "read"), *rest)


def _checked_store(builder: Any, pointers: Any, value: Any, mask: Any, *rest: Any) -> Any:
    if hooks.triton_counter:
        hooks.triton_counter.stored(mask.data.astype(bool))
    return _store(builder, pointers, value, _inside(pointers, mask, "wrote"), *rest)


def _inside(pointers: Any, mask: Any, verb: str) -> Any:
    """The mask without the lanes that lie outside every tensor. Such a lane is reported."""
    addresses, active = pointers.data.astype(np.int64), mask.data.astype(bool)
    inside = np.zeros(addresses.shape, bool)
    for _, start, end in _tensors:
        inside |= (addresses >= start) & (addresses < end)
    if (outside := active & ~inside).any() and ledger.is_judged() and (arena := hooks.arena()):
        width = max(pointers.get_element_ty().primitive_bitwidth // 8, 1)
        frames = (
            one
            for one in traceback.extract_stack()[::-1]
            if not one.filename.startswith(_LIBRARIES)
        )
        frame = next(frames)
        place = f"{Path(frame.filename).name}:{frame.lineno}"
        arena.note_stray(f"{verb} {_whereabouts(addresses[outside], width)}, at {place}")
    return interpreter.TensorHandle(active & inside, tl.int1)


def _whereabouts(addresses: Array, width: int) -> str:
    places = [
        (int(distances[distances > 0].min()) // width, f"{side} {name}")
        for name, start, end in _tensors
        for side, distances in (
            ("before", start - addresses),
            ("past the end of", addresses - end + width),
        )
        if (distances > 0).any()
    ]
    count, where = min(places, default=(1, "outside its tensors"))
    return f"{count:,} element{'s' * (count != 1)} {where}"


def _run_untuned(tuner: Any, *arguments: Any, **named: Any) -> Any:
    tuner.cache.clear()
    return _tune(tuner, *arguments, **named)


def _one_config(tuner: Any, named: dict[str, Any]) -> list[Any]:
    """The call's sizes choose it, so cases take turns at the configs and a failure repeats."""
    given = (*tuner.nargs.values(), *named.values())
    sizes = [getattr(one, "shape", one) for one in given if isinstance(one, int | torch.Tensor)]
    configs = _prune(tuner, named)
    return [configs[zlib.crc32(repr(sizes).encode()) // 7 % len(configs)]]


def _transformed(rewriter: Any, source: str) -> ast.AST:
    tree: ast.Module = _transform(rewriter, source)
    if hooks.triton_counter and (counted := hooks.triton_counter.definition(rewriter.fn)):
        tree.body = [rewriter.ast_transformer.visit(counted)]
    rewriter.fn.__globals__["__poolcert_logic__"] = _logic
    return ast.fix_missing_locations(_LaneLogic().visit(tree))  # type: ignore[no-any-return]


class _LaneLogic(ast.NodeTransformer):
    """Compiled, `and` and `or` work lane by lane. Interpreted, any block would just be true."""

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        self.generic_visit(node)
        none = ast.arguments([], [], None, [], [], None, [])
        operands = [ast.Lambda(none, value) for value in node.values]
        is_and = ast.Constant(isinstance(node.op, ast.And))
        return ast.copy_location(
            ast.Call(ast.Name("__poolcert_logic__", ast.Load()), [is_and, *operands], []), node
        )


def _logic(is_and: bool, *operands: Callable[[], Any]) -> Any:
    blocks: list[Any] = []
    for operand in operands:
        if isinstance(value := operand(), tl.tensor):
            blocks.append(value)
        elif bool(value) is not is_and:
            return value
    return (
        reduce(tl.tensor.logical_and if is_and else tl.tensor.logical_or, blocks)
        if blocks
        else value
    )
