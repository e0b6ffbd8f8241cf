"""Makes a Backend class from the user's functions or modules, so that they need no adapter.

A `Target` is one such callable. A `Binding` pairs it with the API that it imitates, and knows which
ops and dtypes it gets. A usage is a way to call it, such as under `no_grad`, which a case's seed
picks. `like` is the value of --like: the name of the API, or "".
"""

import ast
import re
import sys
from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any, ClassVar

from ...reference.arrays import Array, Shape
from .. import hooks
from ..base import Backend
from ..emulation.surroundings import around_file, needs_of, prepare_numba, with_torchs_device
from ..evidence.holdings import kinds_in_file
from ..evidence.kinds import EXTENSION, Kind, extension_names
from ..reading.files import PythonFile, file_of_module
from ..reading.reach import Code, Reach, everything_in, named, reach
from ..runtimes.methods import as_method
from ..standalone import import_source
from . import features
from .binding import Binding
from .calls import Caller
from .promises import Promises, promises_in
from .targets import SUBMISSION, Target, apis_named, default_api, passed_over, pool_named_in
from .usage import usage_numbered

# Matches the dotted name of one of poolcert's own Backend classes.
_OUR_BACKEND = re.compile(r"poolcert\.backends\.(.*Backend|runtimes\..*)")


class Imitation(Backend):
    """The base of each generated backend. It passes each op to one of its `bindings`."""

    bindings: ClassVar[Sequence[Binding]] = ()
    passed_over: ClassVar[Sequence[str]] = ()  # the pools in its file that are not tested

    @classmethod
    def supports(cls, op: str, p: Any, shapes: tuple[Shape, ...], dtype: str) -> bool:
        binding = cls._binding(op, p, shapes[0])
        # A dtype that no trial picked comes up only if the user asks for it, as in a replay.
        asked = dtype if dtype in cls.dtypes else cls.dtypes[0]
        return binding is not None and binding.allows(p, shapes, asked)

    def environment(self, chosen_dtypes: Collection[str] = ()) -> dict[str, str]:
        """Return what each callable was taken for, what is not tested, and library versions."""
        sentences = (
            "; ".join(
                [f"{binding.caller.name} as {binding.api.name}", *binding.remarks(chosen_dtypes)]
            )
            for binding in self.bindings
        )
        modules = {binding.caller.kind.library for binding in self.bindings}
        versions = {module.__name__: str(getattr(module, "__version__", "")) for module in modules}
        return {"taken for": ". ".join(dict.fromkeys(sentences)), **versions}

    @classmethod
    def call_source(cls, op: str, p: Any, shapes: Sequence[Shape], usage: int = 0) -> str:
        """Return the call as the user would write it, or "" if no callable does this op."""
        if (binding := cls._binding(op, p, shapes[0])) is None:
            return ""
        call = binding.call_for(op, p, shapes[0], usage_numbered(usage))
        return binding.caller.call_source(op, p, shapes, call)

    def _standalone(
        self, op: str, names: Sequence[str], arrays: Sequence[Array], p: Any, usage: int
    ) -> str:
        binding = self._binding(op, p, arrays[0].shape)
        module = sys.modules[type(self).__module__]
        if binding is None or module.__name__ == "__main__":
            return ""
        lines, name = import_source(module)
        call = binding.call_for(op, p, arrays[0].shape, usage_numbered(usage))
        return f"{lines}\n{binding.caller.standalone(op, names, arrays, p, call, f'{name}.')}"

    @classmethod
    def _on_its_device(cls) -> AbstractContextManager[Any]:
        return nullcontext()  # Each call chooses its device, by its usage.

    @classmethod
    def _kernel_kinds(cls, op: str, p: Any, shapes: Sequence[Shape]) -> tuple[Kind, ...]:
        binding = cls._binding(op, p, shapes[0])
        return binding.kernels(op) if binding else ()

    @classmethod
    def _binding(cls, op: str, p: Any, shape: Shape) -> Binding | None:
        """Return the binding that answers a case, or None if no callable does its op and layout.

        Callables that do the same op, such as a pool and its `_with_indices`, take turns by the sum
        of the input's sizes. Its lowest bit is not used here: it decides whether a call leaves out
        its defaults.
        """
        layout = getattr(p, "layout", None)
        fitting = [
            binding
            for binding in cls.bindings
            if op in binding.ops and binding.api.layout == layout
        ]
        return fitting[sum(shape) // 2 % len(fitting)] if fitting else None

    def _answer(self, op: str, arrays: Sequence[Any], p: Any, out: Any) -> Any:
        """Run one op. Each of the generated class's op methods comes here."""
        first_input = arrays[0][0] if op.startswith("concat") else arrays[0]
        shape = first_input.shape
        binding = self._binding(op, p, shape)
        arena = hooks.arena()
        assert binding
        call = binding.call_for(op, p, shape, usage_numbered(arena.usage if arena else 0))
        return binding.caller.call(op, arrays, p, call, out)


def importing(file: PythonFile | None, name: str, like: str) -> AbstractContextManager[Any]:
    """Return the context in which to import the user's file, which may provide a GPU.

    Code for a GPU may compile as it is imported, so the source is read first to see what it needs.
    `file` is None if the source cannot be read, and `name` is the callable that the user named.
    """
    is_for_torch = (
        like.startswith(("torch", "nn.", "F.", "aten.")) if like else bool(pool_named_in(name))
    )
    if file is None:
        return with_torchs_device(()) if is_for_torch else nullcontext()
    prepare_numba(file)
    if _has_an_adapter(everything_in(file)):
        return around_file(file)
    needs = needs_of(file)
    if is_for_torch or needs.imports_torch:
        return with_torchs_device(needs.kinds)
    return nullcontext()


def _has_an_adapter(file_code: Reach) -> bool:
    """Return whether a class in the code derives from one of poolcert's Backend classes."""
    bases = [
        Code(code.file, ast.Expr(base))
        for code in file_code.code
        if isinstance(code.node, ast.ClassDef)
        for base in code.node.bases
    ]
    names = reach(bases).outside
    return any(map(_OUR_BACKEND.fullmatch, names))


def adapter_for(targets: list[Target], like: str, were_named: bool) -> type[Backend]:
    """Return a new Backend class whose ops call the targets. This makes trial calls of each.

    `were_named` says that the user chose these callables, and so left out any others on purpose.
    """
    promised = _promises_of(targets, were_named)
    bindings = [
        Binding(Caller(target.name, target.function, api, promises))
        for target, promises in zip(targets, promised, strict=True)
        for api in apis_named(like or default_api(target))
    ]
    first_name = targets[0].name
    module = targets[0].module.__name__
    is_named_after_target = len(targets) == 1 and first_name != SUBMISSION
    members: dict[str, Any] = {op: _method(op) for binding in bindings for op in binding.ops}
    members |= {
        "__module__": module,
        "name": first_name.lower() if is_named_after_target else module.rpartition(".")[2],
        "bindings": bindings,
        "passed_over": [] if were_named else passed_over(targets),
        "dtypes": tuple(dict.fromkeys(dtype for binding in bindings for dtype in binding.dtypes)),
        "layouts": tuple(filter(None, (binding.api.layout for binding in bindings)))
        or Backend.layouts,
        "strided": features.views_of(bindings[0].api),
        "call_forms": tuple(dict.fromkeys(form for binding in bindings for form in binding.forms)),
        "profiles": (replace(bindings[0].caller.kind.profile, **bindings[0].api.conventions),),
    }
    return type(first_name, (Imitation,), members)


def _promises_of(targets: list[Target], were_named: bool) -> list[Promises]:
    """Return what each target's source declares: its kernels, its gradient, its dtypes.

    If the file makes a kernel and no target is seen to use any, each target has to show a launch.
    """
    promised = [promises_in(target.code()) for target in targets]
    if targets[0].module.__name__ in extension_names:
        return [promises._replace(kernels=(EXTENSION,)) for promises in promised]
    file = file_of_module(targets[0].module.__name__)
    uses_kernels = any(promises.kernels or promises.backward_kernels for promises in promised)
    if file is None or uses_kernels:
        return promised
    # A function that was chosen from among several may well be the one without a kernel. So the
    # file's kernels are not required of it if any plain function or class in the file uses them.
    other_users: list[Code] = []
    if were_named and targets[0].name != SUBMISSION:
        other_users = [
            code
            for name in list(file.definitions)
            for code in named(file, name)
            if isinstance(code.node, ast.FunctionDef | ast.ClassDef)
            if not code.node.decorator_list
        ]
    unused = kinds_in_file(file, apart_from=other_users)
    return [promises._replace(kernels=unused) for promises in promised]


def _method(op: str) -> Any:
    """Return the generated class's method for an op."""

    def method(self: Imitation, *arguments: Any, out: Any = None, **named: Any) -> Any:
        answer = as_method(lambda self, arrays, p: self._answer(op, arrays, p, out))
        return answer(self, *arguments, **named)

    return method
