"""Makes a Backend of callables."""

import ast
import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, ClassVar

from ...reference.arrays import Shape
from .. import hooks
from ..base import Backend
from ..emulation.surroundings import around_file, needs_of, prepare_numba, with_torchs_device
from ..evidence.holdings import kinds_in_file
from ..evidence.kinds import EXTENSION, Kind, extension_names
from ..reading.files import PythonFile, file_of_module
from ..reading.reach import Code, Reach, everything_in, named, reach
from ..runtimes.methods import as_method
from .binding import Binding
from .calls import Caller
from .promises import Promises, promises_in
from .targets import SUBMISSION, Target, apis_named, default_api, passed_over, pool_named_in
from .usage import usage_numbered

_OUR_BACKEND = re.compile(r"poolcert\.backends\.(.*Backend|runtimes\..*)")


class Imitation(Backend):
    bindings: ClassVar[Sequence[Binding]] = ()
    passed_over: ClassVar[Sequence[str]] = ()  # the pools in its file that are not tested

    @classmethod
    def supports(cls, op: str, p: Any, shapes: tuple[Shape, ...], dtype: str) -> bool:
        binding = cls._binding(op, p, shapes[0])
        # A dtype that no trial picked comes up only if the user asks for it, as in a replay.
        asked = dtype if dtype in cls.dtypes else "float32"
        return binding is not None and binding.allows(p, shapes, asked)

    def environment(self, chosen_dtypes: Collection[str] = ()) -> dict[str, str]:
        sentences = (
            "; ".join(
                [f"{binding.caller.name} as {binding.api.name}", *binding.remarks(chosen_dtypes)]
            )
            for binding in self.bindings
        )
        modules = {binding.caller.kind.library for binding in self.bindings}
        versions = {one.__name__: str(getattr(one, "__version__", "")) for one in modules}
        return {"taken for": ". ".join(dict.fromkeys(sentences)), **versions}

    @classmethod
    def spelled(cls, op: str, p: Any, shapes: Sequence[Shape], usage: int = 0) -> str:
        """Return the call in the callable's own terms."""
        if (binding := cls._binding(op, p, shapes[0])) is None:
            return ""
        call = binding.call_for(op, p, shapes[0], usage_numbered(usage))
        return binding.caller.spelled(op, p, shapes, call)

    @classmethod
    def _on_its_device(cls) -> AbstractContextManager[Any]:
        return nullcontext()  # each call chooses its own

    @classmethod
    def _kernel_kinds(cls, op: str, p: Any, shapes: Sequence[Shape]) -> tuple[Kind, ...]:
        binding = cls._binding(op, p, shapes[0])
        return binding.kernels(op) if binding else ()

    @classmethod
    def _binding(cls, op: str, p: Any, shape: Shape) -> Binding | None:
        """Callables that do the same op, such as a pool and its `_with_indices`, take turns."""
        layout = getattr(p, "layout", None)
        fitting = [one for one in cls.bindings if op in one.ops and one.api.layout == layout]
        return fitting[sum(shape) // 2 % len(fitting)] if fitting else None

    def _answer(self, op: str, arrays: Sequence[Any], p: Any) -> Any:
        shape = (arrays[0][0] if op.startswith("concat") else arrays[0]).shape
        binding, arena = self._binding(op, p, shape), hooks.arena()
        assert binding
        call = binding.call_for(op, p, shape, usage_numbered(arena.usage if arena else 0))
        return binding.caller.call(op, arrays, p, call)


def importing(file: PythonFile | None, name: str, like: str) -> AbstractContextManager[Any]:
    """Code for a GPU may compile as it is imported, so its source says how to import it."""
    is_for_torch = like.startswith(("torch", "nn.", "F.")) if like else bool(pool_named_in(name))
    if file is None:
        return with_torchs_device(()) if is_for_torch else nullcontext()
    prepare_numba(file)
    if _has_an_adapter(everything_in(file)):
        return around_file(file)
    needs = needs_of(file)
    return with_torchs_device(needs.kinds) if is_for_torch or needs.imports_torch else nullcontext()


def _has_an_adapter(whole: Reach) -> bool:
    bases = [
        Code(code.file, ast.Expr(base))
        for code in whole.code
        if isinstance(code.node, ast.ClassDef)
        for base in code.node.bases
    ]
    names = reach(bases).outside
    return any(map(_OUR_BACKEND.fullmatch, names))


def _all_named(file: PythonFile, names: Iterable[str]) -> list[Code]:
    return [code for name in names for code in named(file, name)]


def adapter_for(targets: list[Target], like: str, were_named: bool) -> type[Backend]:
    """`were_named` says that the user chose these callables, and so left out any others."""
    promised = _promises_of(targets, were_named)
    bindings = [
        Binding(Caller(target.name, target.function, api, promises))
        for target, promises in zip(targets, promised, strict=True)
        for api in apis_named(like or default_api(target))
    ]
    first, module = targets[0].name, targets[0].module.__name__
    is_alone = len(targets) == 1 and first != SUBMISSION
    members: dict[str, Any] = {op: _method(op) for one in bindings for op in one.ops}
    members |= {
        "__module__": module,
        "name": first.lower() if is_alone else module.rpartition(".")[2],
        "bindings": bindings,
        "passed_over": [] if were_named else passed_over(targets),
        "dtypes": tuple(dict.fromkeys(dtype for one in bindings for dtype in one.dtypes)),
        "layouts": tuple(filter(None, (one.api.layout for one in bindings))) or Backend.layouts,
        "profiles": (bindings[0].caller.kind.profile,),
    }
    return type(first, (Imitation,), members)


def _promises_of(targets: list[Target], were_named: bool) -> list[Promises]:
    """If the file makes a kernel and no target is seen to use one, each has to show a launch."""
    promised = [promises_in(target.code()) for target in targets]
    if targets[0].module.__name__ in extension_names:
        return [promises._replace(kernels=(EXTENSION,)) for promises in promised]
    file = file_of_module(targets[0].module.__name__)
    if file is None or any(one.kernels or one.backward_kernels for one in promised):
        return promised
    # A function that was chosen from among several may well be the one without a kernel.
    is_chosen = were_named and targets[0].name != SUBMISSION
    others = [
        code
        for code in _all_named(file, list(file.definitions) if is_chosen else [])
        if isinstance(code.node, ast.FunctionDef | ast.ClassDef) and not code.node.decorator_list
    ]
    unused = kinds_in_file(file, apart_from=others)
    return [promises._replace(kernels=unused) for promises in promised]


def _method(op: str) -> Any:
    return as_method(lambda self, arrays, p: self._answer(op, arrays, p))
