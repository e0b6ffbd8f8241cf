"""Finds the callables of a module and the APIs that they imitate, and makes a Backend of them."""

import inspect
import re
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar

from ...reference.arrays import Shape
from ...reference.errors import nearest
from ..base import Backend, LoadError
from ..runtimes.methods import as_method
from .apis import APIS, Api
from .array_kinds import TORCH
from .binding import Binding

Target = Callable[..., Any]

_POOL_NAME = re.compile(r"(adaptive)?(avg|max|lp)pool[123]d")
_SPELLINGS = {
    "F.": "torch.nn.functional.",
    "nn.": "torch.nn.",
    "np.": "numpy.",
    "jnp.": "jax.numpy.",
}


class Imitation(Backend):
    bindings: ClassVar[Sequence[Binding]] = ()

    @classmethod
    def supports(cls, op: str, p: Any, shapes: tuple[Shape, ...], dtype: str) -> bool:
        binding = cls._binding(op, p)
        return binding is not None and binding.allows(op, p, shapes, dtype)

    def environment(self) -> dict[str, str]:
        sentences = (
            "; ".join([f"{one.name} as {one.api.name}", *one.left_out()]) for one in self.bindings
        )
        modules = {one.kind.library for one in self.bindings}
        versions = {one.__name__: str(getattr(one, "__version__", "")) for one in modules}
        return {"taken for": ". ".join(dict.fromkeys(sentences)), **versions}

    @classmethod
    def spelled(cls, op: str, p: Any, shapes: Sequence[Shape]) -> str:
        """The call in the callable's own terms."""
        binding = cls._binding(op, p)
        return binding.spelled(op, p, shapes) if binding else ""

    @classmethod
    def _binding(cls, op: str, p: Any) -> Binding | None:
        layout = getattr(p, "layout", None)
        return next(
            (one for one in cls.bindings if op in one.ops and one.api.layout == layout), None
        )


def importing(location: str, name: str, like: str) -> AbstractContextManager[Any]:
    """Code for a GPU may compile as it is imported, which is before we can look at it."""
    if location.endswith(".py") and Path(location).is_file():
        text = Path(location).read_text(errors="replace")
        is_for_torch = bool(re.search(r"torch|triton", text)) and not re.search(
            r"poolcert|Backend", text
        )
        if is_for_torch and "import triton" in text and find_spec("triton"):
            import_module("triton")  # so that a launch during the import is emulated too
    else:
        is_for_torch = like.startswith(("torch", "nn.", "F.")) if like else bool(_guess(name))
    return TORCH.running() if is_for_torch and find_spec("torch") else nullcontext()


def in_module(module: ModuleType, like: str) -> list[Target]:
    """Its own functions that have the name of one of torch's pools, or else KernelBench's class."""
    names = {
        api.name.rpartition(".")[2]
        for api in (apis_named(like) if like else APIS)
        if like or _guess(api.name)
    }
    names |= {f"{name}_with_indices" for name in names}
    own = (
        one for one in vars(module).values() if getattr(one, "__module__", None) == module.__name__
    )
    named = {one.__name__: one for one in own if callable(one) and hasattr(one, "__name__")}
    return (
        [named["ModelNew"]]
        if "ModelNew" in named
        else [named[name] for name in named if name in names]
    )


def adapter_for(targets: Sequence[Target], module: ModuleType, like: str) -> type[Backend]:
    bindings = [
        Binding(one, api) for one in targets for api in apis_named(like or _default(one, module))
    ]
    members: dict[str, Any] = {op: _method(op) for one in bindings for op in one.ops}
    stem = module.__name__.rpartition(".")[2]
    members |= {
        "__module__": module.__name__,
        "name": bindings[0].name.lower()
        if len(targets) == 1 and bindings[0].name != "ModelNew"
        else stem,
        "bindings": bindings,
        "dtypes": tuple(dict.fromkeys(dtype for one in bindings for dtype in one.dtypes)),
        "layouts": tuple(filter(None, (one.api.layout for one in bindings))) or Backend.layouts,
        "profiles": (bindings[0].kind.profile,),
    }
    return type(bindings[0].name, (Imitation,), members)


def apis_named(like: str) -> list[Api]:
    for short, whole in _SPELLINGS.items():
        like = whole + like.removeprefix(short) if like.startswith(short) else like
    if found := [api for api in APIS if api.name == like]:
        return found
    raise LoadError(
        f"--like: unknown API {like!r}; did you mean {nearest(like, [one.name for one in APIS])!r}?"
    )


def _default(target: Target, module: ModuleType) -> str:
    name = getattr(target, "__name__", type(target).__name__)
    if module.__name__.startswith("tinygrad"):
        return f"tinygrad.Tensor.{name}"
    texts = [name]
    for holder in (getattr(module, "Model", None), module) if name == "ModelNew" else ():
        with suppress(OSError, TypeError):
            texts.append(inspect.getsource(holder))  # type: ignore[arg-type]
    if like := next(filter(None, map(_guess, texts)), ""):
        return like
    raise LoadError(
        f"{name} is not a subclass of poolcert.backends.Backend; "
        "say what it imitates, as in --like torch.nn.AvgPool2d"
    )


def _guess(text: str) -> str:
    """The one pool of torch's that a name or some code mentions."""
    found = {match[0] for match in _POOL_NAME.finditer(text.lower().replace("_", ""))}
    functions = (api.name for api in APIS if api.name.startswith("torch.nn.functional."))
    return next(
        (one for one in functions if found == {one.rpartition(".")[2].replace("_", "")}), ""
    )


def _method(op: str) -> Any:
    return as_method(lambda self, arrays, p: self._binding(op, p).call(op, arrays, p))
