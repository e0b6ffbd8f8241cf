"""Finds the callables of a module that are to be certified, and the APIs that they imitate.

This is for a user's file that has plain functions or torch modules, and no Backend class. `like` is
the value of --like: the name of an API such as `torch.nn.AvgPool2d`, or "".
"""

import ast
import inspect
import re
from collections.abc import Callable, Iterable, Iterator
from types import ModuleType
from typing import Any, NamedTuple

from ...reference.errors import nearest
from ..errors import LoadError
from ..reading.files import LIBRARIES, Function, dotted, file_of_module
from ..reading.reach import Code, named, reach
from .api_model import Api
from .apis import APIS
from .aten_apis import PREFIX as ATEN

SUBMISSION = "ModelNew"  # KernelBench's name for the class under test

# Matches the name of one of torch's pools, in lower case and without underscores.
_POOL_NAME = re.compile(r"(adaptive)?(avg|max|lp)pool[123]d")
# A function with such a name is what its author compares the kernel with, or runs it from.
_HELPER_NAME = re.compile(r"(^|_)(ref|reference|expected|test|check|bench|benchmark)(_|$)")
_ABBREVIATIONS = {
    "aten.": ATEN,
    "F.": "torch.nn.functional.",
    "nn.": "torch.nn.",
    "np.": "numpy.",
    "jnp.": "jax.numpy.",
}


class Target(NamedTuple):
    """A function or class of the user's that is to be certified."""

    name: str  # its name in the module
    function: Callable[..., Any]
    module: ModuleType

    def code(self) -> list[Code]:
        """Return the statements that define it, if its source is the user's and can be read."""
        if (file := file_of_module(self.module.__name__)) is None:
            return []
        nested_definitions = (
            node for node in ast.walk(file.tree) if isinstance(node, Function | ast.ClassDef)
        )
        return named(file, self.name) or [
            Code(file, node) for node in nested_definitions if node.name == self.name
        ]


def targets_in(module: ModuleType, like: str) -> list[Target]:
    """Return KernelBench's class, or else the callables that have the name of an API."""
    apis = apis_named(like) if like else [api for api in APIS if pool_named_in(api.name)]
    names = {api.name.rpartition(".")[2] for api in apis}
    names |= {f"{name}_with_indices" for name in names}
    names |= {f"{name}_kernel_impl" for name in names}  # as BackendBench calls a submission
    callables = list(_own_callables(module))
    return [target for target in callables if target.name == SUBMISSION] or [
        target for target in callables if target.name in names
    ]


def passed_over(targets: list[Target]) -> list[str]:
    """Return the names of the module's other public pools, which no target uses.

    The run names them and is incomplete, since the user may believe that they were tested.
    """
    used = reach(code for target in targets for code in target.code()).code
    return [
        candidate.name
        for candidate in _own_callables(targets[0].module)
        if pool_named_in(candidate.name) and _takes_a_window(candidate.function)
        if not (candidate.name.startswith("_") or _HELPER_NAME.search(candidate.name))
        if not any(candidate.function is target.function for target in targets)
        if not any(code in used for code in candidate.code())
    ]


def _own_callables(module: ModuleType) -> Iterator[Target]:
    """Yield the callables that the module defines, or imports from outside the known libraries."""
    file = file_of_module(module.__name__)
    for name, member in list(vars(module).items()):
        library = str(getattr(member, "__module__", "")).partition(".")[0]
        is_own = library not in LIBRARIES or (file is not None and name in file.definitions)
        if callable(member) and is_own:
            yield Target(name, member, module)


def _takes_a_window(function: Callable[..., Any]) -> bool:
    """Return whether a function or a constructor has a pool's size among its arguments."""
    if not (inspect.isfunction(function) or inspect.isclass(function)):
        return False  # It may be a Triton kernel, which a wrapper launches.
    code = function.__init__ if inspect.isclass(function) else function
    return not {"kernel_size", "output_size"}.isdisjoint(inspect.signature(code).parameters)


def apis_named(like: str) -> list[Api]:
    """Return the APIs of that name, one for each rank. Raises LoadError if there is none."""
    for abbreviation, package in _ABBREVIATIONS.items():
        if like.startswith(abbreviation):
            like = package + like.removeprefix(abbreviation)
    if like.startswith(ATEN):  # An overload, such as `.default`, is the same op.
        like = ATEN + like.removeprefix(ATEN).partition(".")[0]
    if apis := [api for api in APIS if api.name == like]:
        return apis
    suggestion = nearest(like, [api.name for api in APIS])
    raise LoadError(f"--like: unknown API {like!r}; did you mean {suggestion!r}?")


def default_api(target: Target) -> str:
    """Return the name of the API that a callable imitates, for when --like does not say.

    The callable's own name tells. For KernelBench's class, the names in the `Model` class beside it
    do, or else those in the whole file.
    """
    if target.module.__name__.startswith("tinygrad"):
        return f"tinygrad.Tensor.{target.name}"
    texts = [target.name, getattr(target.function, "__name__", "")]
    file = file_of_module(target.module.__name__)
    if target.name == SUBMISSION and file:
        texts += [_identifiers(file.definitions.get("Model", ())), _identifiers([file.tree])]
    if like := next(filter(None, map(pool_named_in, texts)), ""):
        return like
    if (
        target.name == SUBMISSION
        and file
        and (like := _only_api_in(file.definitions.get("Model", ())))
    ):
        return like
    raise LoadError(
        f"{target.name} is not a subclass of poolcert.backends.Backend; "
        "say what it imitates, as in --like torch.nn.AvgPool2d"
    )


def _only_api_in(trees: Iterable[ast.AST]) -> str:
    """Return the API that some code calls, if it calls no other function of torch's, or else ""."""
    calls = (node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Call))
    names = {
        dotted(call.func) for call in calls if dotted(call.func).startswith(("torch.", "nn.", "F."))
    }
    return next((api.name for api in APIS if names == {api.name}), "")


def _identifiers(trees: Iterable[ast.AST]) -> str:
    """Return the names in some code, without its comments and its strings."""
    nodes = (node for tree in trees for node in ast.walk(tree))
    return " ".join(str(getattr(node, key, "")) for node in nodes for key in ("id", "attr", "name"))


def pool_named_in(text: str) -> str:
    """Return the API name of the torch pool that `text` mentions, or "" for none or several."""
    mentioned = {match[0] for match in _POOL_NAME.finditer(text.lower().replace("_", ""))}
    for api in APIS:
        if api.name.startswith("torch.nn.functional."):
            bare_name = api.name.rpartition(".")[2].replace("_", "")
            if mentioned == {bare_name}:
                return api.name
    return ""
