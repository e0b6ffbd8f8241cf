"""Parses one Python file: what it imports, and which statements give each of its names a value.

Nothing is imported or run. poolcert reads a user's code in this way to learn, for example, which
kernels an op may launch and whether the code needs a GPU.
"""

import ast
import inspect
import sys
import sysconfig
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from importlib.machinery import PathFinder
from pathlib import Path

from ..paths import stamps

Function = ast.FunctionDef | ast.AsyncFunctionDef

# A callable under test may come from these libraries, but their code is never read as the user's.
LIBRARIES = {"flax", "jax", "keras", "numba", "numpy", "tinygrad", "torch", "triton"}
_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))


class PythonFile:
    """The syntax tree of a module, with an index of its imports and its global names."""

    def __init__(self, path: Path, module: str, tree: ast.Module) -> None:
        self.path = path
        self.module = module
        self.tree = tree
        # For each imported name, the dotted names that it may stand for. Under "*" are the modules
        # of star imports.
        self.imports: dict[str, list[str]] = defaultdict(list)
        # For each global name, the statements that define or change it.
        self.definitions: dict[str, list[ast.stmt]] = defaultdict(list)
        every_statement = list(_statements_at_any_depth(tree))
        for node in every_statement:
            for alias, target in self._imported_by(node):
                self.imports[alias].append(target)
        origins = (target for targets in self.imports.values() for target in targets)
        self.imported_packages = {origin.partition(".")[0] for origin in origins}
        for statement in statements_in(tree.body):
            for name in names_set_by(statement):
                # `torch.manual_seed(0)` does not define torch.
                if name not in self.imports or not isinstance(statement, ast.Expr):
                    self.definitions[name].append(statement)
        # A function that declares a name global counts as one of that name's definitions.
        for function in (node for node in every_statement if isinstance(node, Function)):
            for declaration in (node for node in function.body if isinstance(node, ast.Global)):
                for name in declaration.names:
                    self.definitions[name].append(function)

    def class_named(self, name: str) -> ast.ClassDef | None:
        classes = (node for node in ast.walk(self.tree) if isinstance(node, ast.ClassDef))
        return next((node for node in classes if node.name == name), None)

    def _imported_by(self, node: ast.AST) -> Iterator[tuple[str, str]]:
        """Yield the local name and the absolute dotted name of each import in a statement."""
        if isinstance(node, ast.Import):
            for alias in node.names:
                top = alias.name.partition(".")[0]
                yield (alias.asname, alias.name) if alias.asname else (top, top)
        elif isinstance(node, ast.ImportFrom):
            levels_up = node.level - (self.path.name == "__init__.py")
            package = self.module.rsplit(".", levels_up)[0] if node.level else ""
            for alias in node.names:
                parts = (package, node.module, alias.name.strip("*"))
                yield alias.asname or alias.name, ".".join(filter(None, parts))


def _statements_at_any_depth(node: ast.AST) -> Iterator[ast.AST]:
    """Yield every statement under a node, including those in functions and classes.

    This is several times as fast as `ast.walk`, which also visits each expression.
    """
    for block in ("body", "orelse", "finalbody", "handlers", "cases"):
        for statement in getattr(node, block, ()):
            yield statement
            yield from _statements_at_any_depth(statement)


def read(path: str | Path, module: str) -> PythonFile | None:
    """Return the parsed file, or None if it cannot be read or parsed.

    No error is raised, because importing the file will say what is wrong.
    """
    return _read_cached(Path(path), module, stamps([str(path)]))


@lru_cache(maxsize=4096)
def _read_cached(path: Path, module: str, stamp: object) -> PythonFile | None:
    """Parse a file.

    `stamp` is only part of the cache's key, so that an edited file is read again.
    """
    try:
        return PythonFile(path, module, ast.parse(path.read_bytes()))
    except (OSError, SyntaxError, ValueError, RecursionError):
        return None


def file_of_module(module: str) -> PythonFile | None:
    """Return a module's parsed source, or None if it has none or belongs to the LIBRARIES."""
    path = path_of_module(module)
    return read(path, module) if path else None


def path_of_module(module: str) -> str | None:
    """Return a module's source path without importing it, or None as `file_of_module` does."""
    if module.partition(".")[0] in LIBRARIES:
        return None
    if module in sys.modules:
        path = inspect.getattr_static(sys.modules[module], "__file__", None)
    else:
        path = None
        folders = sys.path
        for part in module.split("."):
            if (spec := PathFinder.find_spec(part, folders)) is None:
                return None
            path = spec.origin
            folders = list(spec.submodule_search_locations or ())
    return path if isinstance(path, str) and path.endswith(".py") else None


def is_installed(path: str | Path) -> bool:
    """Return whether a file is part of Python or of an installed package."""
    text = f"{path}/"  # This is asked of thousands of modules, for which pathlib is slow.
    in_packages = "/site-packages/" in text or "/dist-packages/" in text
    return in_packages or text.startswith(f"{_STANDARD_LIBRARY}/")


def statements_in(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    """Yield a block's simple statements and definitions, looking inside `if`, `try` and the like.

    The body of `if __name__ == "__main__"` is skipped, since an import does not run it.
    """
    for statement in body:
        if isinstance(statement, Function | ast.ClassDef) or not hasattr(statement, "body"):
            yield statement
            continue
        if not (isinstance(statement, ast.If) and "'__main__'" in ast.unparse(statement.test)):
            yield from statements_in(statement.body)
        for handler in getattr(statement, "handlers", ()):
            yield from statements_in(handler.body)
        for block in ("orelse", "finalbody"):
            yield from statements_in(getattr(statement, block, []))


def names_set_by(statement: ast.stmt) -> Iterator[str]:
    """Yield the names that a statement defines or adds to, as `KERNELS.append(k)` does."""
    if isinstance(statement, Function | ast.ClassDef):
        yield statement.name
        # `@op.register_kernel("cuda")` adds the function to `op`.
        changed = [
            name for name in map(called_name, statement.decorator_list) if ".register" in name
        ]
    else:
        changed = list(changed_by(statement))
    yield from (name.partition(".")[0] for name in changed)


def changed_by(statement: ast.stmt) -> Iterator[str]:
    """Yield the dotted names that a simple statement assigns to, or calls a method of."""
    match statement:
        case ast.Assign(targets=targets):
            pending = list(targets)
        case ast.AnnAssign(target=target) | ast.AugAssign(target=target):
            pending = [target]
        case ast.Expr(value=ast.Call(func=ast.Attribute(value=owner))):
            pending = [owner]
        case _:
            pending = []
    for node in pending:  # The list grows during the loop.
        if isinstance(node, ast.Tuple | ast.List):
            pending += node.elts
        elif isinstance(node, ast.Subscript | ast.Starred):
            pending.append(node.value)
        elif name := dotted(node):
            yield name


def dotted(node: ast.AST) -> str:
    """Return `a.b.c` as text, or "" for any other kind of node."""
    if isinstance(node, ast.Attribute):
        owner = dotted(node.value)
        return owner and f"{owner}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


def called_name(node: ast.AST) -> str:
    """Return `a.b` for both `a.b(...)` and `a.b`, the two forms that a decorator may have."""
    return dotted(node.func if isinstance(node, ast.Call) else node)


def local_names(function: Function | ast.Lambda) -> set[str]:
    """Return the names of all parameters and assigned variables, in nested functions too."""
    nodes = list(ast.walk(function))
    assigned = {
        node.id for node in nodes if isinstance(node, ast.Name) and type(node.ctx) is ast.Store
    }
    return assigned | {node.arg for node in nodes if isinstance(node, ast.arg)}
