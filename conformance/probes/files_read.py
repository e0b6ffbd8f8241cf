"""Notes each of the user's files that a worker imports or reads, wherever it lies.

A stored result stands for a new run only while all of those are unchanged.
"""

import ast
import itertools
import os
import re
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import platformdirs

from ...backends import hooks
from ...backends.errors import is_in_a_project
from ...backends.reading.files import is_installed, read
from ...reports.layout import MANIFEST
from .delegation import module_file

_POOLCERT = Path(__file__).resolve().parents[2]
_NOT_THE_USERS = (
    *("/proc/", "/sys/", "/dev/", "/etc/", "/usr/", platformdirs.user_cache_dir()),
    *(str(_POOLCERT / part) for part in ("reference", "backends", "reports", "conformance")),
)

_FILE_NAME = re.compile(r"[\w./ -]{0,200}\.[A-Za-z]\w{0,11}")
_NEARBY = ("*", "*/*", "*/*/*")

_opened: set[str] = set()


@cache
def start_noting() -> None:
    def note(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and isinstance(arguments[0], str | os.PathLike):
            path, _, flags = arguments
            if flags & os.O_ACCMODE == os.O_RDONLY:
                _opened.add(os.path.abspath(path))

    sys.addaudithook(note)


def files_read() -> set[Path]:
    """Return the files so far. One that was looked for in vain counts, since it may appear."""
    module_files = map(str, filter(None, map(module_file, list(sys.modules.values()))))
    # Installed modules are in their thousands, and resolving their links would be slow.
    modules = itertools.filterfalse(is_installed, module_files)
    hiding = (str(file) for kernel in hooks.kernels for file in _that_would_hide(kernel))
    names = {
        os.path.realpath(name)
        for name in (*modules, *_opened, *_mapped(), *hiding)
        if "__pycache__" not in name
    }
    files = set(filter(_is_the_users, map(Path, names)))
    return files.union(*(_named_in(file) for file in files if file.suffix == ".py"))


def _mapped() -> list[str]:
    """Return the files in this process's memory, such as a library that another has loaded."""
    with suppress(OSError):  # Only Linux has this list.
        paths = re.findall(rb" (/.*)", Path("/proc/self/maps").read_bytes())
        return list(filter(os.path.isfile, map(os.fsdecode, set(paths))))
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
    found = (path.resolve() for path in named if os.path.isfile(path))
    return {path for path in found if _is_the_users(path) and not _is_in_a_report(path)}


def _is_in_a_report(file: Path) -> bool:
    return any((folder / MANIFEST).exists() for folder in file.parents)
