"""Which files make up a backend."""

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
_POOLCERT = [
    _BACKENDS.with_name(name) for name in ("backends", "conformance", "reference", "reports")
]

_WITH_FUNCTION = re.compile(r"(.+?\.[\w+]+):([^/\\]*)")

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
    unmeasured: str | None = None
    required: tuple[str, ...] = ()  # the functions that `sources` names


@dataclass(frozen=True)
class Sources:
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
        """Workers that ran different cases may have imported different modules."""
        both = sorted((*other.files, *self.files), key=lambda source: not source.unmeasured)
        files = {source.path: source for source in both}
        reasons = filter(None, (self.adapter_only, other.adapter_only))
        ordered = tuple(files[path] for path in sorted(files))
        return Sources(self.root, ordered, min(reasons, default=None), self.listed)


def find_sources(cls: type[Backend]) -> Sources:
    """The files to measure. Call it after some cases have run, so that lazy imports are seen."""
    if issubclass(cls, ProgramBackend):
        return _of_program(cls)
    adapter = _file_of(cls)
    if adapter is None:
        reason = (
            f"{cls.__name__} is defined in a script, a notebook or a function; "
            "to measure it, move it to the top level of a module"
        )
        return Sources(Path.cwd(), (Source(cls.__name__, unmeasured=reason),))
    own = {adapter, *_built_in_bases(cls, adapter), *_loaded(adapter)}
    listed = _listed(cls, adapter)
    kernels = _kernels(own | listed.keys())
    languages = {file: kernel.language for kernel, files in kernels.items() for file in files}
    files = own | languages.keys() if cls.sources is None else set(listed)
    read = {file: read_source(file, adapter.parent, languages.get(file)) for file in files}
    found = [replace(source, required=listed.get(file, ())) for file, source in read.items()]
    found.sort(key=lambda one: one.path)
    texts = {one.file: one.text for one in found if one.file and one.language == PYTHON.name}
    wrapper = why_wrapper(texts, _unmeasured_kernels(kernels, files))
    return Sources(adapter.parent, tuple(found), wrapper, cls.sources is not None)


def all_files(cls: type[Backend]) -> tuple[Path, set[Path]]:
    """The adapter's folder, and every file that the verdict rests on, measured or not."""
    if issubclass(cls, ProgramBackend):
        sources = (one.file for one in _of_program(cls).files if one.file)
        return Path.cwd(), {*sources, *(Path(file).resolve() for file in cls.files()[-1:])}
    adapter = module_file(sys.modules.get(cls.__module__))
    if adapter is None:
        return Path.cwd(), set()
    own = {adapter, *_built_in_bases(cls, adapter), *_loaded(adapter), *_listed(cls, adapter)}
    kernels = _kernels(own)
    inputs = (Path(file).resolve() for kernel in kernels for file in kernel.inputs)
    return adapter.parent, own.union(inputs, *kernels.values())


def _of_program(cls: type[ProgramBackend]) -> Sources:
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
    built = os.path.getmtime(counted + COUNTED)
    read = [read_source(file, here, "c") for file in files]
    is_stale = any(file.is_file() and file.stat().st_mtime > built for file in files)
    reason = "it has changed since the program was built; run make"
    return Sources(
        here,
        tuple(replace(one, unmeasured=reason) if is_stale else one for one in read),
        listed=True,
    )


def _kernels(own: set[Path]) -> dict[hooks.Kernel, list[Path]]:
    """The Shaders and Libraries that the backend's files made or name, each with its files."""
    kernels = {}
    for kernel in sorted(hooks.kernels):
        files = [Path(file).resolve() for file in with_includes(kernel.files, kernel.include_dirs)]
        if files[0].exists() and not own.isdisjoint([Path(kernel.maker).resolve(), *files]):
            kernels[kernel] = files
    return kernels


def _unmeasured_kernels(
    kernels: dict[hooks.Kernel, list[Path]], measured: set[Path]
) -> Iterator[str]:
    for kernel, files in kernels.items():
        yield from [files[0].name] if measured.isdisjoint(files) else kernel.linked


def _file_of(cls: type) -> Path | None:
    if cls.__module__ in ("__main__", "__mp_main__") or "<locals>" in cls.__qualname__:
        return None
    return module_file(sys.modules.get(cls.__module__))


def _listed(cls: type[Backend], adapter: Path) -> dict[Path, tuple[str, ...]]:
    """The files of `sources`, each with the functions that are named in it."""
    # An inherited list is relative to the file that wrote it.
    owner = next(base for base in cls.__mro__ if "sources" in vars(base))
    folder = (_file_of(owner) or adapter).parent
    names = [cls.sources] if isinstance(cls.sources, str) else cls.sources or ()
    listed: dict[Path, tuple[str, ...]] = {}
    for entry in map(str, names):
        path, *functions = parts.groups() if (parts := _WITH_FUNCTION.fullmatch(entry)) else [entry]
        file = (folder / path).resolve()
        listed[file] = (*listed.get(file, ()), *functions)
        for name in functions:
            if not _may_define(read_source(file, folder, None).text, name):
                raise LoadError(no_such_function(path, name))
    return listed


def _may_define(text: str, name: str) -> bool:
    """Only counting gives a file's functions, and a misspelling should not cost a whole run."""
    word = re.split(r"\.|::", name)[-1]
    # A macro may put the name together, here or in a header.
    pasted = re.search(r'\w[ \t]*##[ \t]*\w|#\s*include\s*"', text)
    return bool(word and (pasted or re.search(rf"(?i)(?<!\w){re.escape(word)}(?!\w)", text)))


def no_such_function(path: str, name: str) -> str:
    return f"sources: {path} has no function {name!r}"


def _built_in_bases(cls: type[Backend], adapter: Path) -> set[Path]:
    """The code that the built-in backends share is part of each."""
    bases = cls.__mro__[: cls.__mro__.index(Backend)] if adapter.is_relative_to(_BACKENDS) else ()
    return {file for file in map(_file_of, bases) if file and file.is_relative_to(_BACKENDS)}


def _loaded(adapter: Path) -> Iterator[Path]:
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
    """The adapter's package or folder, or just its file if the folder is everybody's."""
    home = adapter.parent
    if home == _BACKENDS or _holds_installed_code(home):
        return adapter
    while home.parent != _BACKENDS and all(
        (folder / "__init__.py").is_file() for folder in (home, home.parent)
    ):
        home = home.parent
    return home


def _is_foreign(file: Path, home: Path) -> bool:
    between = [folder for folder in file.parents if home in folder.parents]
    return any(map(file.is_relative_to, _POOLCERT)) or any(
        _holds_installed_code(folder) or (folder / "pyvenv.cfg").is_file() for folder in between
    )


def _holds_installed_code(folder: Path) -> bool:
    standard_library = Path(sysconfig.get_path("stdlib")).resolve()
    return folder.name in ("site-packages", "dist-packages") or folder == standard_library


def read_source(file: Path, root: Path, used_as: str | None) -> Source:
    """`used_as` is the language of the Shader or Library that the file is a part of."""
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
    """A header is in the language that includes it, unless the two are written differently."""
    if file.suffix == ".py":  # a CUDA source may be a string in it
        return PYTHON.name
    user, headers = LANGUAGES.get(used_as or ""), languages_of(file.name, headers=True)
    if user and any(one.comment == user.comment for one in headers):
        return user.name
    own = (
        one for one in (*languages_of(file.name), *headers) if not user or one.probe == user.probe
    )
    return next((one.name for one in own), used_as or "text")
