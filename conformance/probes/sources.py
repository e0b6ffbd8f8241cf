"""Finds and reads the files that make up a backend, so that their coverage can be measured.

The adapter is the file that defines the backend's class. By default the files are the adapter, the
modules that it imports from its own folder or package, and the files of the kernels (`Shader`s and
`Library`s) that those make. The class's `sources` attribute replaces that list.
"""

import hashlib
import os
import re
import sys
import sysconfig
from collections.abc import Iterator
from dataclasses import dataclass, replace
from importlib.util import decode_source
from pathlib import Path

from ...backends import Backend, hooks
from ...backends.discovery import LoadError
from ...backends.languages import LANGUAGES, PYTHON, languages_of
from ...backends.native_runtime.errors import LibraryError
from ...backends.paths import with_includes
from ...backends.program import COUNTED, ProgramBackend
from .delegation import module_file, why_wrapper
from .gcov.notes import Notes

_BACKENDS = Path(sys.modules[Backend.__module__].__file__ or "").resolve().parent
_POOLCERT_FOLDERS = [
    _BACKENDS.with_name(name) for name in ("backends", "conformance", "reference", "reports")
]

# An entry of `sources` that names a function, such as "kernel.c:avg_pool".
_WITH_FUNCTION = re.compile(r"(.+?\.[\w+]+):([^/\\]*)")

# Two reasons that the report gives for not measuring.
UNUSED = "no Shader or Library of the backend is made from it"
NO_SOURCES = "the backend lists no source files, as when its kernels are in a binary"


@dataclass(frozen=True)
class Source:
    """A file as it was read once, so that an edit during the run cannot shift the counts."""

    path: str  # relative to the adapter's folder
    file: Path | None = None
    language: str = PYTHON.name
    text: str = ""
    sha256: str = ""
    unmeasured: str | None = None  # why it is not measured, if it is not
    required: tuple[str, ...] = ()  # the functions that `sources` names


@dataclass(frozen=True)
class Sources:
    """The files of one backend."""

    root: Path  # the adapter's folder
    files: tuple[Source, ...]
    adapter_only: str | None = None  # why these files are only a wrapper, if they are
    listed: bool = False  # the backend names its files, so none may be added

    @property
    def measurable(self) -> list[Source]:
        return [source for source in self.files if not source.unmeasured]

    @property
    def python(self) -> list[Source]:
        return [source for source in self.measurable if source.language == PYTHON.name]

    def union(self, other: "Sources") -> "Sources":
        """Return the files of both. Where both have a file, a measurable copy wins.

        Workers that ran different cases may have imported different modules.
        """
        both = sorted((*other.files, *self.files), key=lambda source: not source.unmeasured)
        files = {source.path: source for source in both}
        reasons = filter(None, (self.adapter_only, other.adapter_only))
        ordered = tuple(files[path] for path in sorted(files))
        return Sources(self.root, ordered, min(reasons, default=None), self.listed)


def find_sources(cls: type[Backend]) -> Sources:
    """Return the files to measure. Call it after some cases have run, to see lazy imports."""
    if issubclass(cls, ProgramBackend):
        return _program_sources(cls)
    adapter = _file_of(cls)
    if adapter is None:
        reason = (
            f"{cls.__name__} is defined in a script, a notebook or a function; "
            "to measure it, move it to the top level of a module"
        )
        return Sources(Path.cwd(), (Source(cls.__name__, unmeasured=reason),))
    modules = {adapter, *_built_in_bases(cls, adapter), *_own_modules(adapter)}
    listed = _listed_files(cls, adapter)
    kernels = _kernels_of(modules | listed.keys())
    languages = {file: kernel.language for kernel, files in kernels.items() for file in files}
    files = modules | languages.keys() if cls.sources is None else set(listed)
    sources = []
    for file in files:
        source = read_source(file, adapter.parent, languages.get(file))
        sources.append(replace(source, required=listed.get(file, ())))
    sources.sort(key=lambda source: source.path)
    python_texts = {
        source.file: source.text
        for source in sources
        if source.file and source.language == PYTHON.name
    }
    adapter_only = why_wrapper(python_texts, _unmeasured_kernels(kernels, files))
    return Sources(adapter.parent, tuple(sources), adapter_only, listed=cls.sources is not None)


def all_files(cls: type[Backend]) -> tuple[Path, set[Path]]:
    """Return the adapter's folder, and every file that the verdict rests on, measured or not."""
    if issubclass(cls, ProgramBackend):
        sources = (source.file for source in _program_sources(cls).files if source.file)
        return Path.cwd(), {*sources, *(Path(file).resolve() for file in cls.files()[-1:])}
    adapter = module_file(sys.modules.get(cls.__module__))
    if adapter is None:
        return Path.cwd(), set()
    backend_files = {
        adapter,
        *_built_in_bases(cls, adapter),
        *_own_modules(adapter),
        *_listed_files(cls, adapter),
    }
    kernels = _kernels_of(backend_files)
    inputs = (Path(file).resolve() for kernel in kernels for file in kernel.inputs)
    return adapter.parent, backend_files.union(inputs, *kernels.values())


def _program_sources(cls: type[ProgramBackend]) -> Sources:
    """Return the sources of a backend that is a separate program.

    They are read from the notes that gcc left beside the program's counting copy, a second build
    with counters.
    """
    here = Path.cwd()
    try:
        if not (counted := cls.counted()):
            raise LibraryError(
                f"it has no counting copy beside it, whose name would end in {COUNTED}"
            )
        files = Notes(counted + COUNTED).sources()
    except LibraryError as error:
        name = Path([*cls.command[:1], *cls.files()][-1]).name
        return Sources(here, (Source(name, language="text", unmeasured=str(error)),), listed=True)
    built_at = os.path.getmtime(counted + COUNTED)
    sources = [read_source(file, here, "c") for file in files]
    is_stale = any(file.is_file() and file.stat().st_mtime > built_at for file in files)
    reason = "it has changed since the program was built; run make"
    return Sources(
        here,
        tuple(replace(source, unmeasured=reason) if is_stale else source for source in sources),
        listed=True,
    )


def _kernels_of(backend_files: set[Path]) -> dict[hooks.Kernel, list[Path]]:
    """Return the Shaders and Libraries that `backend_files` made or are in, with their files."""
    kernels = {}
    for kernel in sorted(hooks.kernels):
        files = [Path(file).resolve() for file in with_includes(kernel.files, kernel.include_dirs)]
        if files[0].exists() and not backend_files.isdisjoint(
            [Path(kernel.maker).resolve(), *files]
        ):
            kernels[kernel] = files
    return kernels


def _unmeasured_kernels(
    kernels: dict[hooks.Kernel, list[Path]], measured: set[Path]
) -> Iterator[str]:
    """Yield the name of each kernel that is not measured, and of what the others link to."""
    for kernel, files in kernels.items():
        if measured.isdisjoint(files):
            yield files[0].name
        else:
            yield from kernel.linked


def _file_of(cls: type) -> Path | None:
    """Return the file that defines `cls`, or None if a worker could not import it from there."""
    if cls.__module__ in ("__main__", "__mp_main__") or "<locals>" in cls.__qualname__:
        return None
    return module_file(sys.modules.get(cls.__module__))


def _listed_files(cls: type[Backend], adapter: Path) -> dict[Path, tuple[str, ...]]:
    """Return the files in `cls.sources`, each with the functions that are named in it."""
    # An inherited list is relative to the file that wrote it.
    owner = next(base for base in cls.__mro__ if "sources" in vars(base))
    folder = (_file_of(owner) or adapter).parent
    names = [cls.sources] if isinstance(cls.sources, str) else cls.sources or ()
    listed: dict[Path, tuple[str, ...]] = {}
    for entry in map(str, names):
        parts = _WITH_FUNCTION.fullmatch(entry)
        path, *functions = parts.groups() if parts else [entry]
        file = (folder / path).resolve()
        listed[file] = (*listed.get(file, ()), *functions)
        for name in functions:
            if not _may_define(read_source(file, folder, None).text, name):
                raise LoadError(no_such_function(path, name))
    return listed


def _may_define(text: str, name: str) -> bool:
    """Return False if `text` surely defines no function `name`.

    The true list of functions is known only after counting, and a misspelling should not cost a
    whole run.
    """
    word = re.split(r"\.|::", name)[-1]
    # A macro may put the name together, here or in a header.
    pasted = re.search(r'\w[ \t]*##[ \t]*\w|#\s*include\s*"', text)
    return bool(word and (pasted or re.search(rf"(?i)(?<!\w){re.escape(word)}(?!\w)", text)))


def no_such_function(path: str, name: str) -> str:
    return f"sources: {path} has no function {name!r}"


def _built_in_bases(cls: type[Backend], adapter: Path) -> set[Path]:
    """Return the files of a built-in backend's base classes, which are measured as part of it."""
    if not adapter.is_relative_to(_BACKENDS):
        return set()
    bases = cls.__mro__[: cls.__mro__.index(Backend)]
    return {file for file in map(_file_of, bases) if file and file.is_relative_to(_BACKENDS)}


def _own_modules(adapter: Path) -> Iterator[Path]:
    """Yield the files of the imported modules that belong to the adapter's package or folder."""
    home = _home(adapter)
    built_in = adapter.is_relative_to(_BACKENDS)
    for name, module in list(sys.modules.items()):
        file = module_file(module)
        if file is None or not str(file).startswith(str(home)) or file.suffix != ".py":
            continue
        if name in ("__main__", "__mp_main__"):
            continue
        if file.is_relative_to(home) and (built_in or not _is_foreign(file, home)):
            yield file


def _home(adapter: Path) -> Path:
    """Return the adapter's package or folder, or only its file if unrelated code is there too."""
    home = adapter.parent
    if home == _BACKENDS or _holds_installed_code(home):
        return adapter
    while home.parent != _BACKENDS and all(
        (folder / "__init__.py").is_file() for folder in (home, home.parent)
    ):
        home = home.parent
    return home


def _is_foreign(file: Path, home: Path) -> bool:
    """Return whether a file under `home` is part of poolcert or of an installed package."""
    between = [folder for folder in file.parents if home in folder.parents]
    return any(map(file.is_relative_to, _POOLCERT_FOLDERS)) or any(
        _holds_installed_code(folder) or (folder / "pyvenv.cfg").is_file() for folder in between
    )


def _holds_installed_code(folder: Path) -> bool:
    standard_library = Path(sysconfig.get_path("stdlib")).resolve()
    return folder.name in ("site-packages", "dist-packages") or folder == standard_library


def read_source(file: Path, root: Path, used_as: str | None) -> Source:
    """Read a file. If it cannot be read or measured, the result says why.

    `used_as` is the language of the Shader or Library that the file is a part of, if there is one.
    """
    path = Path(os.path.relpath(file, root)).as_posix()
    language = _language(file, used_as)
    try:
        data = file.read_bytes()
        text = (
            decode_source(data) if language == PYTHON.name else data.decode("utf-8-sig", "replace")
        )
    except OSError as error:
        return Source(path, file, language, unmeasured=f"cannot be read: {error.strerror}")
    except (SyntaxError, UnicodeError) as error:
        return Source(path, file, language, unmeasured=f"cannot be decoded: {error}")
    reason = None if used_as or language == PYTHON.name else UNUSED
    shown = "" if "\0" in text else text
    return Source(path, file, language, shown, hashlib.sha256(data).hexdigest(), reason)


def _language(file: Path, used_as: str | None) -> str:
    """Return the name of a file's language, from its suffix and the kernel that uses it.

    A header is in the kernel's language, unless the two have different kinds of comments.
    """
    if file.suffix == ".py":  # a CUDA source may be a string in it
        return PYTHON.name
    kernel_language = LANGUAGES.get(used_as or "")
    as_header = languages_of(file.name, headers=True)
    if kernel_language and any(header.comment == kernel_language.comment for header in as_header):
        return kernel_language.name
    for language in (*languages_of(file.name), *as_header):
        if not kernel_language or language.probe == kernel_language.probe:
            return language.name
    return used_as or "text"
