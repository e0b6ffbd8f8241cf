"""Decides whether the measured Python code does the work itself, or only wraps other code.

Full coverage of a wrapper says nothing about the kernel, so the report then says "adapter only".
Any import may do the work unless it is measured too, or is known to offer only building blocks. So
a library that nobody thought of makes a certificate claim too little, never too much.
"""

import ast
import inspect
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from pathlib import Path
from types import ModuleType

from ...backends import Backend, hooks
from ...backends.reading.files import dotted
from .syntax import runs_outside_cases, truth

_POOLCERT = Backend.__module__.partition(".")[0]
# Packages that code can use and still be said to do the work itself.
_BUILDING_BLOCKS = {
    *sys.stdlib_module_names,
    *("numpy", "numba", "llvmlite", "ml_dtypes", "typing_extensions", "attr", "attrs"),
    *("pytest", "hypothesis", "rich", "tqdm", "onnx"),
}
# The exceptions within those packages: they run code in a binary, another process or a device.
_RUNS_OTHER_CODE = (
    *(f"ctypes.{loader}" for loader in ("CDLL", "cdll", "PyDLL", "pydll", "LibraryLoader")),
    *("subprocess", "multiprocessing", "socket", "http", "urllib.request", "xmlrpc"),
    *("os.system", "os.popen", "concurrent.futures.ProcessPoolExecutor"),
    *("numpy.ctypeslib.load_library", "numpy.f2py", "numba.cuda", "onnx.reference"),
)


def why_wrapper(texts: Mapping[Path, str], unmeasured_kernels: Iterable[str] = ()) -> str | None:
    """Return why the measured code is only a wrapper, or None if it does the work itself.

    `texts` holds the source of each measured Python file. `unmeasured_kernels` names the shaders
    and libraries that are already known not to be measured.
    """
    modules = {module_file(module): module for module in list(sys.modules.values())}
    helpers = {
        _unmeasured_helper(name, texts)
        for file, text in texts.items()
        if file in modules
        for name in _imported_names(text, modules[file].__package__ or "")
    }
    names = ", ".join(sorted(filter(None, helpers.union(unmeasured_kernels))))
    return f"it hands work to code that is not measured: {names}" if names else None


def module_file(module: object) -> Path | None:
    """Return the resolved path of a module's file, or None if it is no module or has no file."""
    if not issubclass(type(module), ModuleType):
        return None
    # Plain attribute access would wake a lazy module.
    file = object.__getattribute__(module, "__dict__").get("__file__")
    return _resolved(os.path.abspath(file)) if isinstance(file, str) else None


@cache  # each run asks about every module that is loaded
def _resolved(file: str) -> Path | None:
    return Path(file).resolve() if Path(file).is_file() else None


def _imported_names(text: str, package: str) -> set[str]:
    """Return the full name of each import that the code uses, such as `torch.nn.AvgPool2d`."""
    try:
        nodes = list(_running_nodes(ast.parse(text)))
    except (SyntaxError, ValueError, RecursionError):
        return set()
    bindings = [binding for node in nodes for binding in _bindings(node, package)]
    names = {target for alias, target in bindings if alias == "*"}
    for chain in set(map(dotted, nodes)):
        head, dot, rest = chain.partition(".")
        names |= {target + dot + rest for alias, target in bindings if alias == head}
        names |= {f"{target}.{chain}" for alias, target in bindings if alias == "*" and chain}
    return names


def _running_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """Yield `node` and the nodes under it, except code that no case can run.

    A dotted name such as `a.b.c` is yielded whole, without its parts.
    """
    yield node
    if isinstance(node, ast.If) and truth(node.test) is False:
        children: list[ast.AST] = [*node.orelse]
    else:
        children = [] if dotted(node) else list(ast.iter_child_nodes(node))
    for child in children:
        if not runs_outside_cases(child, node):
            yield from _running_nodes(child)


def _bindings(node: ast.AST, package: str) -> Iterator[tuple[str, str]]:
    """Yield each local name that `node` imports, with the full name that it stands for.

    The local name is "*" where it is unknown.
    """
    match node:
        case ast.Import(names=names):
            for alias in names:
                top = alias.name.partition(".")[0]
                yield (alias.asname, alias.name) if alias.asname else (top, top)
        case ast.ImportFrom(module=module, names=names, level=level):
            base = package.rsplit(".", level - 1)[0] if level else ""
            for alias in names:
                parts = (base, module, alias.name.strip("*"))
                yield alias.asname or alias.name, ".".join(filter(None, parts))
        case ast.Call(func=function, args=[ast.Constant(value=str(name)), *_]):
            if dotted(function).endswith(("import_module", "__import__")):
                yield "*", name


def _unmeasured_helper(name: str, measured: Mapping[Path, str]) -> str | None:
    """Return the name to report if the import `name` may do unmeasured work, else None."""
    module_name, module, member = _resolve(name)
    top = name.partition(".")[0]
    if module is None or module_file(module) in measured:
        return None
    if top == _POOLCERT:
        return name if _computes_an_op(module_name, member) else None
    if top in ("torch", "triton") and hooks.emulated:  # they only hold and launch the kernel
        return top if "pool" in name else None
    if top in _BUILDING_BLOCKS:
        return next(
            (prefix for prefix in _RUNS_OTHER_CODE if f"{name}.".startswith(f"{prefix}.")), None
        )
    is_in_measured_package = module_file(sys.modules.get(top)) in measured
    return module_name if is_in_measured_package else top


def _resolve(name: str) -> tuple[str, ModuleType | None, object]:
    """Return the name of the innermost loaded module in `name`, that module, and its member.

    The member is the next part of `name`, or the module itself if there is no next part.
    """
    module_name, member = name, ""
    while module_name and sys.modules.get(module_name) is None:
        module_name, _, member = module_name.rpartition(".")
    module = sys.modules.get(module_name)
    return module_name, module, vars(module).get(member) if module and member else module


def _computes_an_op(module_name: str, member: object) -> bool:
    """Return whether a part of poolcert computes outputs, and not just parameters or shapes."""
    if isinstance(member, type) and issubclass(member, Backend):
        return member is not Backend
    if module_name.startswith(f"{_POOLCERT}.backends"):
        return getattr(member, "__name__", "") == "load" or "_backend" in module_name
    if not module_name.startswith(f"{_POOLCERT}.reference"):
        return False
    if inspect.isfunction(member):
        parameters = list(inspect.signature(member).parameters)
        return parameters[:1] in (["x"], ["xs"]) and "p" in parameters
    # The whole module and the table of ops serve to look an op up by name.
    return isinstance(member, ModuleType) or (isinstance(member, Mapping) and "avg_pool" in member)
