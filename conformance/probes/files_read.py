"""Notes each of the user's files that a worker imports or reads, and each folder that it lists.

A stored result stands for a new run only while all of those are unchanged.
"""

import ast
import itertools
import os
import re
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import platformdirs

from ...backends import hooks, paths
from ...backends.errors import is_in_a_project
from ...backends.evidence.watchers import wrap
from ...backends.reading.files import is_installed, read
from ...reports.layout import MANIFEST
from .delegation import module_file

_POOLCERT = Path(__file__).resolve().parents[2]
_NOT_THE_USERS = (
    *("/proc/", "/sys/", "/dev/", "/etc/", "/usr/", platformdirs.user_cache_dir()),
    *(os.path.realpath(f"{sys.base_prefix}/{part}") + "/" for part in ("bin", "lib")),
    os.path.realpath(sys.executable),
    *(str(_POOLCERT / part) for part in ("reference", "backends", "reports", "conformance")),
)

_FILE_NAME = re.compile(r"[\w./ -]{0,200}\.[A-Za-z]\w{0,11}")
_NEARBY = ("*", "*/*", "*/*/*")

_LISTS_A_FOLDER = ("os.listdir", "os.scandir")
_STARTS_A_PROGRAM = ("subprocess.Popen", "os.system", "os.posix_spawn", "os.exec")
# A call that opens a file or starts a program, in C, C++ or Fortran, or its name in a binary.
_READS_NATIVELY = re.compile(rb"(?:open(?:at)?(?:64)?|system)\s*[(\0]|fstream", re.IGNORECASE)

_is_folder = os.path.isdir  # the original, since `start_noting` wraps it
_opened: set[str] = set()
_program_starters: set[Path] = set()  # the user's files that have started a program


@cache
def start_noting() -> None:
    sys.addaudithook(_note)
    # Asking whether a file exists raises no audit event.
    for name in ("exists", "isfile", "isdir"):
        wrap(os.path, name, _note_existence_test)
    for name in ("exists", "is_file", "is_dir"):
        wrap(Path, name, _note_existence_test)


def _note_existence_test(test: Callable[..., bool], *args: Any, **named: Any) -> bool:
    """Note a file whose existence the user's code asks about. It may appear, or go."""
    asker = sys._getframe(2).f_code.co_filename
    is_path = args and isinstance(args[0], str | os.PathLike) and not is_installed(asker)
    if is_path and _is_the_users(_resolved(asker)) and not _is_folder(args[0]):
        _opened.add(os.path.abspath(args[0]))
    return test(*args, **named)


def _resolved(code_file: str) -> Path:
    """Return the real path of a frame's file, which may also be a name such as `<string>`."""
    return Path(os.path.realpath(code_file) if os.path.isabs(code_file) else code_file)


def _note(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open" and isinstance(arguments[0], str | os.PathLike):
        path, _, flags = arguments
        if flags & os.O_ACCMODE == os.O_RDONLY:
            _opened.add(os.path.abspath(path))
    elif event in _LISTS_A_FOLDER and isinstance(arguments[0], str | os.PathLike | None):
        if (caller := _caller()) == Path(paths.__file__).resolve() or _is_the_users(caller):
            _opened.add(os.path.abspath(arguments[0] or "."))
    elif event in _STARTS_A_PROGRAM and _is_the_users(caller := _caller()):
        _program_starters.add(caller)


def _caller() -> Path:
    """Return the file of the code that caused an event through the standard library.

    An import lists folders for its own ends, and is no such cause.
    """
    for frame, _ in traceback.walk_stack(sys._getframe(2)):
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if package == "importlib" or package not in sys.stdlib_module_names:
            return _resolved(frame.f_code.co_filename)
    return Path()


def may_have_read_unseen_files() -> bool:
    """Return whether the user's own programs or native code may have read files, unseen."""
    native = [Path(file) for kernel in hooks.kernels for file in (*kernel.files, *kernel.inputs)]
    native += [file for file in map(Path, _mapped()) if _is_the_users(file)]
    texts = (file.read_bytes() for file in set(native) if file.is_file() and file.suffix != ".py")
    return bool(_program_starters) or any(map(_READS_NATIVELY.search, texts))


def files_read() -> set[Path]:
    """Return the files so far. One that was looked for in vain counts, since it may appear."""
    modules = (module for module in list(sys.modules.values()) if module_file(module))
    # Plain attribute access would wake a lazy module.
    module_files = (object.__getattribute__(module, "__file__") for module in modules)
    # Installed modules are in their thousands, and resolving their links would be slow.
    imported = itertools.filterfalse(is_installed, module_files)
    built = (file for kernel in hooks.kernels for file in (*kernel.files, *kernel.inputs))
    hiding = (str(file) for kernel in hooks.kernels for file in _that_would_hide(kernel))
    names = {*imported, *_opened, *_mapped(), *built, *hiding}
    # A link stays as it is, since it may come to lead elsewhere.
    named = (Path(os.path.abspath(name)) for name in names if "__pycache__" not in name)
    files = {file for file in named if _is_the_users(file.resolve())}
    return files.union(*(_named_in(file) for file in files if file.suffix == ".py"))


def _mapped() -> list[str]:
    """Return the files in this process's memory, such as a library that another has loaded."""
    with suppress(OSError):  # Only Linux has this list.
        found = re.findall(rb" (/.*)", Path("/proc/self/maps").read_bytes())
        return list(filter(os.path.isfile, map(os.fsdecode, set(found))))
    return []


def _that_would_hide(kernel: hooks.Kernel) -> set[Path]:
    """Return the paths at which a new file could be taken for one that a build has read."""
    if not kernel.searched:
        return set()
    read_files = [Path(file) for file in (*kernel.files, *kernel.inputs)]
    searched = set(map(Path, kernel.searched))
    names = {
        file.relative_to(folder)
        for file in read_files
        for folder in searched.intersection(file.parents)
    }
    # The linker prefers a shared library, and a compiler looks beside the including file first.
    names |= {name.with_suffix(".so") for name in names if name.suffix == ".a"}
    folders = searched.union(file.parent for file in read_files)
    return {folder / name for folder in folders for name in names}


def _is_the_users(file: Path) -> bool:
    return is_in_a_project(str(file)) and not str(file).startswith(_NOT_THE_USERS)


def _named_in(file: Path) -> set[Path]:
    """Return the files that a module's strings may name, since native code opens them unseen.

    A string may be a whole path, or the end of a name near the module, as in f"{op}.onnx".
    """
    module = read(file, file.stem)
    nodes = ast.walk(module.tree) if module else ()
    texts = {node.value for node in nodes if isinstance(node, ast.Constant)}
    names = [text for text in texts if isinstance(text, str) and _FILE_NAME.fullmatch(text)]
    if not names:
        return set()
    endings = tuple(map(os.path.basename, names))
    nearby = (path for pattern in _NEARBY for path in file.parent.glob(pattern))
    named = [path for path in nearby if path.name.endswith(endings)]
    named += [folder / name for name in names for folder in (Path(), file.parent)]
    found = (Path(os.path.abspath(path)) for path in named if os.path.isfile(path))
    return {path for path in found if _is_the_users(path.resolve()) and not _is_in_a_report(path)}


def _is_in_a_report(file: Path) -> bool:
    return any((folder / MANIFEST).exists() for folder in file.parents)
