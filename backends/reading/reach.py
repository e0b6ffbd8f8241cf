"""Finds the code that a function or a method can reach by name, whichever way its conditions go.

Names are followed through the user's files, without running them. What the code uses from libraries
tells poolcert which kernels an op must launch, and whether the code needs a GPU.
"""

import ast
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import NamedTuple

from .files import (
    Function,
    PythonFile,
    called_name,
    changed_by,
    dotted,
    file_of_module,
    is_installed,
    local_names,
    names_set_by,
    path_of_module,
    read,
    statements_in,
)

_POOLCERT = __name__.partition(".")[0]


class Code(NamedTuple):
    """A function, a class or a simple statement, with the file that holds it."""

    file: PythonFile
    node: ast.stmt
    method: Function | None = None  # the enclosing method, whose local names the node may use


@dataclass
class Reach:
    """All that was reached from some starting code."""

    code: dict[Code, None] = field(default_factory=dict)  # a set, in the order of discovery
    outside: set[str] = field(default_factory=set)  # the imported names used, such as `triton.jit`
    gradients: list[Code] = field(default_factory=list)  # the `backward`s that were not followed

    def nodes(self) -> Iterator[ast.AST]:
        """Yield every syntax node of the reached code."""
        for code in self.code:
            if not isinstance(code.node, ast.ClassDef):  # A class's members are listed separately.
                yield from ast.walk(code.node)


def reach(roots: Iterable[Code], classes: Sequence[type] = (), gradients: bool = True) -> Reach:
    """Follow the names in `roots`, through the user's files, as far as they go.

    `self.x` is looked up in `classes`. Without `gradients`, autograd's `backward`s are set aside.
    """
    reached = Reach()
    pending = list(roots)
    # The ops of one class share most of their code.
    follow = partial(_followed_in_classes, tuple(classes)) if classes else partial(_followed, ())
    for code in pending:  # The list grows during the loop.
        if code in reached.code:
            continue
        if not gradients and _is_backward(code.node):
            reached.gradients.append(code)
            continue
        reached.code[code] = None
        used, outside = follow(code)
        pending += used
        reached.outside |= outside
    return reached


def _followed(classes: Sequence[type], code: Code) -> tuple[list[Code], set[str]]:
    """Return the code that some code uses directly, and the imported names on the way."""
    used: list[Code] = []
    outside: set[str] = set()
    if isinstance(code.node, ast.ClassDef):
        used += [Code(code.file, member) for member in statements_in(code.node.body)]
    for name in dict.fromkeys(_names_used_by(code)):
        used += _definitions_of(name, code, classes, outside.add)
        if name.endswith(("import_module", "__import__")):
            used += _modules_named_in(code.file)
    return used, outside


_followed_in_classes = lru_cache(maxsize=4096)(_followed)


# Loading a backend asks for this several times, and a package may have 1,000 files.
@lru_cache(maxsize=1)
def everything_in(file: PythonFile) -> Reach:
    """Return all of a file's code, with what it imports from the user's other files."""
    imported = (code for name in file.imports for code in named(file, name))
    return reach([*(Code(file, node) for node in file.tree.body), *imported])


def named(file: PythonFile, name: str) -> list[Code]:
    """Return what defines a name of a module, here or in the file that it is imported from."""
    return list(_global_definitions(name, file, lambda outside: None))


def members(classes: Sequence[type], name: str, inherited: bool = False) -> Iterator[Code]:
    """Yield the members and assignments that define `self.name`, searching `classes` in order.

    With `inherited`, an overridden definition counts too, as it must for `super().name`.
    """
    is_overridden = False
    for cls in classes:
        if file := file_of_module(cls.__module__):
            for code in _members_by_name(file, cls.__name__).get(name, ()):
                if code.method or not is_overridden:
                    yield code
        is_overridden |= name in vars(cls) and not inherited


@lru_cache(maxsize=256)
def _members_by_name(file: PythonFile, class_name: str) -> dict[str, list[Code]]:
    """Return a class's members, and its methods' statements that change `self.<name>`, by name."""
    by_name = defaultdict(list)
    definition = file.class_named(class_name)
    for member in statements_in(definition.body) if definition else ():
        for name in names_set_by(member):
            by_name[name].append(Code(file, member))
        if isinstance(member, Function):
            for statement in statements_in(member.body):
                targets = (target for target in changed_by(statement) if "." in target)
                for name in {target.split(".")[1] for target in targets}:
                    by_name[name].append(Code(file, statement, member))
    return by_name


def _modules_named_in(file: PythonFile) -> Iterator[Code]:
    """Yield the code of each user module whose name a string in this file may spell.

    This stands in for following `import_module`, whose argument is known only at run time.
    """
    names: list[str] = []
    for node in ast.walk(file.tree):
        match node:
            case ast.Constant(value=str(text)):
                names.append(text)
            case ast.JoinedStr(values=[ast.Constant(value=str(start)), *_]) if start.isidentifier():
                names += [path.stem for path in sorted(file.path.parent.glob(f"{start}*.py"))]
    for name in names:
        if all(map(str.isidentifier, name.split("."))):
            module, rest = _split_at_file(name, file)
            if module and not rest:
                yield from (Code(module, statement) for statement in module.tree.body)


def _is_backward(node: ast.stmt) -> bool:
    """Return whether a statement defines or registers a gradient for torch's or jax's autograd."""
    if "backward" in names_set_by(node):
        return True
    calls = node.decorator_list if isinstance(node, Function) else [getattr(node, "value", node)]
    return any(called_name(call).endswith((".register_autograd", ".defvjp")) for call in calls)


def _names_used_by(code: Code) -> Iterator[str]:
    """Yield the dotted names that the code reads, other than those of its own variables."""
    node = code.node
    parts: Sequence[ast.AST] = [node]
    if isinstance(node, ast.ClassDef):
        parts = [*node.bases, *node.decorator_list]
    elif isinstance(node, Function) and _is_compiled(node, code.file):
        parts = node.decorator_list
    for part in parts:
        yield from _names_read_in(part, set())


def _is_compiled(function: Function, file: PythonFile) -> bool:
    """Return whether a function has a decorator from numba or Triton.

    Python never runs the body of such a function, so nothing in it is launched from Python.
    """
    heads = (called_name(decorator).partition(".")[0] for decorator in function.decorator_list)
    origins = (target for head in heads for target in file.imports.get(head, ()))
    return any(origin.partition(".")[0] in ("numba", "triton") for origin in origins)


def _names_read_in(node: ast.AST, variables: set[str]) -> Iterator[str]:
    """Yield the dotted names that are read under a node, except those of local `variables`."""
    match node:
        case ast.Attribute(value=ast.Call(func=ast.Name(id="super")), attr=attribute):
            yield f"super.{attribute}"
        case ast.Name() | ast.Attribute() if name := dotted(node):
            if isinstance(node.ctx, ast.Load) and name.partition(".")[0] not in variables:
                yield name
        case _:
            if isinstance(node, Function | ast.Lambda):
                global_names = (
                    inner.names for inner in ast.walk(node) if isinstance(inner, ast.Global)
                )
                variables = variables | local_names(node).difference({"self", "cls"}, *global_names)
            for child in ast.iter_child_nodes(node):
                yield from _names_read_in(child, variables)


def _definitions_of(
    name: str, used_in: Code, classes: Sequence[type], note_outside: Callable[[str], None]
) -> Iterator[Code]:
    """Yield the code that defines a name: a class's member, a method's variable, or a global."""
    head, _, rest = name.partition(".")
    if head in ("self", "cls", "super"):
        yield from members(classes, rest.partition(".")[0], inherited=head == "super")
    elif used_in.method and head in local_names(used_in.method):
        for statement in statements_in(used_in.method.body):
            if head in names_set_by(statement):
                yield used_in._replace(node=statement)
    else:
        yield from _global_definitions(name, used_in.file, note_outside)


def _global_definitions(
    name: str, file: PythonFile, note_outside: Callable[[str], None], visited: tuple[str, ...] = ()
) -> Iterator[Code]:
    """Yield the code that defines a global dotted name, following imports into the user's files.

    `note_outside` is called with the full name of each import on the way.
    """
    if (place := f"{file.module}:{name}") in visited:  # Two files import from each other.
        return
    head, dot, rest = name.partition(".")
    for statement in file.definitions.get(head, ()):
        body = statements_in(statement.body) if isinstance(statement, ast.ClassDef) else ()
        named_members = [node for node in body if rest.partition(".")[0] in names_set_by(node)]
        yield from (Code(file, node) for node in named_members or [statement])
    origins = [target + dot + rest for target in file.imports.get(head, ())]
    if not origins and head not in file.definitions:
        origins = [f"{module}.{name}" for module in file.imports.get("*", ())]
    for origin in origins:
        note_outside(origin)
        origin_file, name_in_origin = _split_at_file(origin, file)
        if origin_file:
            # A module that is passed around whole may have any of its names used.
            for inner_name in [name_in_origin] if name_in_origin else list(origin_file.definitions):
                yield from _global_definitions(
                    inner_name, origin_file, note_outside, (*visited, place)
                )


def _split_at_file(name: str, importer: PythonFile) -> tuple[PythonFile | None, str]:
    """Return the user's file that a dotted name lies in, and the rest of the name.

    Return (None, "") for a name in a library. An installed package counts as the user's if
    `importer` is a part of it.
    """
    package = name.partition(".")[0]
    importer_package = importer.module.partition(".")[0]
    # Of poolcert's own code, only a built-in backend's is read.
    is_backend = name.startswith(f"{package}.backends.") and ".emulation." not in name
    if package == _POOLCERT and not (package == importer_package and is_backend):
        return None, ""
    parts = name.split(".")
    for length in range(len(parts), 0, -1):
        module = ".".join(parts[:length])
        if path := path_of_module(module):
            is_users = package == importer_package or not is_installed(path)
            return (read(path, module), ".".join(parts[length:])) if is_users else (None, "")
    return None, ""
