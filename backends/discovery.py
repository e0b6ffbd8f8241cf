"""Finds the Backend class that a user names.

The name is parsed as a `Spec`: a built-in or installed backend's name, a file or a module, or a
command. A file without a Backend class may hold plain functions or modules that imitate a known
API, such as torch's pools. An adapter class is then made for them.
"""

import importlib
import importlib.util
import inspect
import operator
import pkgutil
import sys
from importlib.machinery import PathFinder
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Any

from ..reference.errors import nearest
from .base import Backend
from .callables import adapter
from .callables.targets import Target, targets_in
from .errors import LoadError as LoadError
from .errors import NoKernel, Unavailable, describe_error
from .program import Program, split_command
from .reading.files import PythonFile, file_of_module, read
from .runtimes.array_api import array_api_adapter, is_array_api
from .spec import Spec
from .stale_caches import without_stale_caches

# For each built-in backend: its class, and the pip extra that installs its dependencies.
BUILT_IN = {
    "numpy": ("numpy_backend:NumpyBackend", None),
    "numba": ("numba_backend:NumbaBackend", "numba"),
    "gl": ("gl_backend:GLBackend", "gl"),
    "torch": ("runtimes.torch_backend:Torch", "torch"),
    "onnxruntime": ("runtimes.onnxruntime_backend:OnnxRuntime", "onnxruntime"),
    "onnx-reference": ("runtimes.onnx_reference_backend:OnnxReference", "onnx"),
    "openvino": ("runtimes.openvino_backend:OpenVino", "openvino"),
    "jax": ("runtimes.jax_backend:Jax", "jax"),
    "litert": ("runtimes.litert_backend:LiteRT", "litert"),
    "tosa": ("runtimes.tosa_backend:Tosa", "tosa"),
}


def load(spec: str | Path | type[Backend], **options: Any) -> Backend:
    """Return an instance of the backend that `spec` names, made with `options`.

    `spec` is a registered name, `file.py`, `file.py:Name`, `module:Name` or a Backend class.
    """
    return find(spec)(**options)


def registered() -> list[str]:
    """Return the names of the built-in backends, then those that installed packages add."""
    return [*BUILT_IN, *sorted(entry_points(group="poolcert.backends").names - set(BUILT_IN))]


def find(backend: str | Path | Spec | type[Backend]) -> type[Backend]:
    """Return the class that `backend` names, importing the user's code if necessary.

    Raise LoadError if there is no usable class, or Unavailable if it cannot run on this machine.
    """
    if isinstance(backend, type):
        return _require_backend_class(backend, backend.__name__)
    spec = backend if isinstance(backend, Spec) else Spec.parse(str(backend))
    if spec.command is not None:
        return Program(spec.command)
    if is_built_in(spec):
        return _import_built_in(spec.location)
    if spec.is_bare_name:
        spec = _spec_of_name(spec.location)
    try:
        _add_to_sys_path(spec.file)
        source = _source_of(spec)
        with adapter.importing(source, spec.name, spec.like), without_stale_caches(source):
            module = _import_file(spec.file) if spec.file else _import_module(spec.location)
        return _backend_in(module, spec.name, spec.like, spec.location)
    except (Unavailable, LoadError, KeyboardInterrupt):
        raise
    except BaseException as error:
        raise LoadError(f"{spec.location} failed on import: {describe_error(error)}") from error


def check_spec(spec: Spec) -> None:
    """Raise LoadError for a name or file that does not exist, without importing anything."""
    if spec.command is not None:
        split_command(spec.command)
    elif spec.file:
        _require_file(spec.file)
    elif spec.is_bare_name and not is_built_in(spec):
        _spec_of_name(spec.location)


def is_built_in(spec: Spec) -> bool:
    return spec.is_bare_name and spec.location in BUILT_IN


def _import_built_in(name: str) -> type[Backend]:
    """Return a built-in backend's class, or raise Unavailable with the extra to install."""
    target, extra = BUILT_IN[name]
    spec = Spec.parse(target)
    try:
        module = importlib.import_module(f".{spec.location}", __package__)
        return _class_in(module, spec.name, name)
    except ImportError as error:
        if extra is None:
            raise
        missing = isinstance(error, ModuleNotFoundError)
        cause = f"{error.name} is not installed" if missing else f"its import failed ({error})"
        fix = f'in poolcert\'s checkout, run: pip install ".[{extra}]"'
        raise Unavailable(f"{cause}; {fix}") from error


def _spec_of_name(name: str) -> Spec:
    """Return the spec that an installed package registers as `name`, or else that of the module.

    Raise LoadError if there is neither.
    """
    for entry in entry_points(group="poolcert.backends", name=name):
        return Spec.parse(entry.value)
    package = name.partition(".")[0]
    if package.isidentifier() and (
        importlib.util.find_spec(package) or PathFinder.find_spec(package, [str(Path.cwd())])
    ):
        return Spec(name)
    files = [str(path) for path in Path(name).parent.glob("*.py")]
    raise LoadError(
        f"unknown backend {name!r}; did you mean {nearest(name, [*registered(), *files])!r}? "
        "A backend is a registered name, a file, a folder or a module, as in file.py:Class."
    )


def _source_of(spec: Spec) -> PythonFile | None:
    """Return the parsed source of the spec's file or module, without importing it."""
    if not spec.file:
        return file_of_module(spec.location)
    path = spec.file.resolve()
    return read(path, _module_name(path))


def _add_to_sys_path(file: Path | None) -> None:
    """Make the modules beside `file` importable, or without a file, those in the working folder."""
    if file:
        _require_file(file)
        path = file.resolve()
        for folder in {str(_package_root(path)), str(path.parent)} - set(sys.path):
            sys.path.insert(0, folder)
    # A console script does not have the working directory on its path, as `python -m` has.
    elif str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))


def _package_root(path: Path) -> Path:
    """Return the folder that a file is imported from: the nearest one that is not a package."""
    return next(folder for folder in path.parents if not (folder / "__init__.py").is_file())


def _module_name(path: Path) -> str:
    """Return the dotted name by which a file is imported from its package root."""
    parts = path.relative_to(_package_root(path)).with_suffix("").parts
    return ".".join(parts).removesuffix(".__init__")


def _import_module(module: str) -> ModuleType:
    """Import a module. If its top-level package is missing, suggest a similar name."""
    top = module.partition(".")[0]
    if top not in sys.modules and importlib.util.find_spec(top) is None:
        similar = nearest(top, [installed.name for installed in pkgutil.iter_modules()], 0.7)
        hint = f"; did you mean {similar!r}?" if similar else ""
        raise LoadError(f"no module named {top!r}{hint}")
    return importlib.import_module(module)


def _require_file(path: Path) -> None:
    if not path.is_file():
        similar = nearest(path.name, [sibling.name for sibling in path.parent.glob("*.py")], 0.5)
        hint = f"; did you mean {str(path.with_name(similar))!r}?" if similar else ""
        raise LoadError(f"no such file: {path}{hint}")


def _import_file(path: Path) -> ModuleType:
    """Import a file as part of its package, or else under a name that no other module has."""
    path = path.resolve()
    if _package_root(path) != path.parent:
        return importlib.import_module(_module_name(path))

    # An adapter called select.py or random.py must not replace that module.
    name = path.stem.replace(".", "_")
    while name in sys.stdlib_module_names or name in sys.modules:
        if getattr(sys.modules.get(name), "__file__", None) == str(path):
            return sys.modules[name]
        name += "_"
    # The finders come first, so that an import hook sees the adapter as it sees any module.
    module_spec = importlib.util.find_spec(name)
    if module_spec is None or module_spec.origin != str(path):
        module_spec = importlib.util.spec_from_file_location(name, path)
    assert module_spec is not None
    assert module_spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(module_spec)
    try:
        module_spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module


def _backend_in(module: ModuleType, name: str, like: str, location: str) -> type[Backend]:
    """Return the module's Backend class, or else an adapter for its plain callables.

    `name` picks a member of the module, and `like` is the API that the callables imitate. Both may
    be empty. `location` is the user's spelling of the module, for error messages.
    """
    try:
        chosen = operator.attrgetter(name)(module) if name else None
    except AttributeError:
        return _class_in(module, name, location)  # This raises, and suggests a similar name.
    members = [chosen] if name else vars(module).values()
    has_backend = any(inspect.isclass(member) and issubclass(member, Backend) for member in members)
    if has_backend:
        if like:
            raise LoadError(f"--like is for a function or a module, and {location} has a Backend")
        return _class_in(module, name, location)
    targets = [] if name else targets_in(module, like)
    if not (like or targets) and (standard := _standard_adapter(module, name, chosen or module)):
        return standard
    if name and callable(chosen):
        targets = [Target(name.rpartition(".")[2], chosen, module)]
    if not targets:
        return _class_in(module, name, location)
    return adapter.adapter_for(targets, like, were_named=bool(name))


def _standard_adapter(module: ModuleType, name: str, chosen: Any) -> type[Backend] | None:
    """Return the backend for an implementation of `onnx.backend` or the Array API, or None."""
    if inspect.ismodule(chosen) and is_array_api(chosen):
        return array_api_adapter(chosen)
    candidates = {name: chosen}
    if not (name or hasattr(module, "prepare")):
        classes = inspect.getmembers(module, inspect.isclass)
        candidates = {
            key: member for key, member in classes if member.__module__ == module.__name__
        }
    preparing = [key for key, member in candidates.items() if _has_onnx_prepare(member)]
    if len(preparing) != 1:
        return None
    try:
        from .runtimes.onnx_standard import onnx_adapter
    except ModuleNotFoundError as error:
        raise Unavailable(f"{error.name} is not installed; run: pip install onnx") from error
    return onnx_adapter(module, preparing[0], candidates[preparing[0]])


def _has_onnx_prepare(member: Any) -> bool:
    """Return whether there is a `prepare` that seems to be meant for ONNX models."""
    try:
        first, *_ = inspect.signature(member.prepare).parameters
    except (AttributeError, TypeError, ValueError):
        return False
    return hasattr(member, "supports_device") or "model" in first or "onnx" in sys.modules


def import_location(location: str) -> ModuleType:
    """Import a file or a module that the user has named."""
    spec = Spec(location)
    _add_to_sys_path(spec.file)
    return _import_file(spec.file) if spec.file else _import_module(location)


def _class_in(module: ModuleType, class_name: str, location: str) -> type[Backend]:
    """Return the Backend class called `class_name`, or with no name, the module's only one.

    Classes that the module defines are preferred to those that it imports.
    """
    classes = {
        name: member
        for name, member in inspect.getmembers(module, inspect.isclass)
        if issubclass(member, Backend) and member is not Backend
    }
    if class_name:
        if hasattr(module, class_name):
            return _require_backend_class(getattr(module, class_name), class_name)
        known_names = classes or [name for name, value in vars(module).items() if callable(value)]
        hint = f"; did you mean {nearest(class_name, known_names)!r}?" if known_names else ""
        raise LoadError(f"{location} has no class {class_name!r}{hint}")

    defined_here = {member for member in classes.values() if member.__module__ == module.__name__}
    candidates = defined_here or set(classes.values())
    # A class that another candidate extends is only a helper.
    bases = {base for candidate in candidates for base in candidate.__mro__[1:]}
    leaves = [candidate for candidate in candidates if candidate not in bases]
    if not leaves:
        raise NoKernel(
            f"{location} defines no subclass of poolcert.backends.Backend, and no function that is "
            f"named like one of torch's pools; name one, as in "
            f"{location}:pool --like torch.nn.AvgPool2d"
        )
    if len(leaves) > 1:
        names = sorted(leaf.__name__ for leaf in leaves)
        raise LoadError(
            f"{location} has several backends ({', '.join(names)}); "
            f"name one, as in {location}:{names[0]}"
        )
    return leaves[0]


def _require_backend_class(candidate: object, name: str) -> type[Backend]:
    if not (isinstance(candidate, type) and issubclass(candidate, Backend)):
        raise LoadError(f"{name} is not a subclass of poolcert.backends.Backend")
    return candidate
