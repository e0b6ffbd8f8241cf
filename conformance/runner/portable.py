"""Keeps the local machine's paths out of what is stored, so a report works in any checkout.

A spec is the text that names a backend on the command line: a file, a module or a command.
"""

import os
import re
import shlex
import shutil
from collections.abc import Callable, Mapping
from dataclasses import is_dataclass, replace
from pathlib import Path
from typing import Any

from ...backends.spec import Spec
from ...reports.claims import replay_command
from ...reports.record import OpResult, Result, SourceFile
from ..display.reproducer import ScriptBackend

# An absolute path in free text, which may follow a flag, as in -I/opt/include.
_ABSOLUTE = re.compile(r"(?:(?<![\w./~)\]>-])|(?<=-[IL]))(/\w[\w.+-]*)(?:/[\w.+@=-]+)+")
# The fields whose text is never changed: the user's own files, and the large tables of numbers.
_LEFT_AS_IT_IS: dict[type, set[str]] = {
    SourceFile: {"text", "lines"},
    OpResult: {"pairs", "cases"},
    Result: {"known_as_given"},
}


def project_root(spec: str | None, out: str | Path | None) -> Path:
    """Return the folder to which stored paths are relative.

    That is the working directory or, for an adapter outside it, the folder that has both the
    adapter and the report.
    """
    return _root_of(Spec.parse(spec or ""), out)


def _root_of(spec: Spec, out: str | Path | None) -> Path:
    if not spec.file:
        return Path.cwd()
    folder = Path(os.path.abspath(spec.file)).parent
    if folder.is_relative_to(Path.cwd()):
        return Path.cwd()
    shared = Path(os.path.commonpath([folder, os.path.abspath(out or folder)]))
    return folder if shared == shared.parent else shared


def _relative_spec(spec: Spec, root: Path) -> Spec:
    """Return the spec with relative paths, and with a program on the PATH by its bare name."""
    if spec.file:
        return replace(spec, location=os.path.relpath(spec.file, root))
    words = spec.words
    relative = [_relative(word, root) for word in words]
    if words and shutil.which(os.path.basename(words[0])) == words[0]:
        relative[0] = os.path.basename(words[0])
    return spec if relative == words else Spec.of_words(relative)


def relative_options(options: Mapping[str, Any], root: Path) -> dict[str, Any]:
    return {key: _relative(value, root) for key, value in options.items()}


def _relative(value: Any, root: Path) -> Any:
    """Return the absolute path of a file or folder as a relative one, and any other value as is."""
    is_path = isinstance(value, str) and os.path.isabs(value) and os.path.exists(value)
    if not is_path or value.startswith("/dev/"):
        return value
    path = os.path.relpath(value, root)
    return path if path.startswith("../") else f"./{path}"


def backend_for_script(spec: str, out: str | Path | None) -> ScriptBackend:
    """Return the backend's spec for a finding's script, and the way from the script to the root.

    The way is empty if the script lies under the root, or if the backend is no file.
    """
    parsed = Spec.parse(spec)
    root = _root_of(parsed, out)
    scripts = Path(os.path.abspath(out or root), "backend", "findings")
    is_found = scripts.is_relative_to(root) or not parsed.file
    way_to_root = "" if is_found else os.path.relpath(root, scripts)
    return ScriptBackend(repr(str(_relative_spec(parsed, root))), way_to_root)


def portable(result: Result, root: Path) -> Result:
    """Return the result with each path relative to `root`, or else cut down to its file's name."""
    spec = str(_relative_spec(Spec.parse(result.spec), root))
    options = relative_options(result.options, root)
    # The paths in a replay command must still lead to their files, so they are not cut down.
    replacements = {replay_command(result.spec, {}): replay_command(spec, {})}
    for key, value in result.options.items():
        replacements[shlex.quote(f"{key}={value}")] = shlex.quote(f"{key}={options[key]}")
    if root.name:
        replacements[f"{root}/"] = ""

    def cleaned(text: str) -> str:
        if "/" not in text:
            return text
        for absolute, relative in replacements.items():
            text = text.replace(absolute, relative)
        return _ABSOLUTE.sub(_without_folders, text)

    coverage = [
        replace(file, location=file.location and os.path.relpath(file.location, root))
        for file in result.coverage
    ]
    relative = replace(result, spec=spec, options=options, coverage=coverage)
    return _with_each_text(relative, cleaned)  # type: ignore[no-any-return]


def _with_each_text(part: Any, change: Callable[[str], str]) -> Any:
    """Return a copy of a part of a result, with all text changed but that of source files."""
    if isinstance(part, str):
        return change(part)
    if isinstance(part, list):
        return [_with_each_text(item, change) for item in part]
    if isinstance(part, dict):
        return {change(key): _with_each_text(value, change) for key, value in part.items()}
    if is_dataclass(part) and not isinstance(part, type):
        names = vars(part).keys() - _LEFT_AS_IT_IS.get(type(part), set())
        return replace(part, **{name: _with_each_text(vars(part)[name], change) for name in names})
    return part


def _without_folders(path: re.Match[str]) -> str:
    """Cut a local path down to its last name. Other text with slashes, such as a case id, stays."""
    is_local = os.path.isdir(path[1]) and path[1] != "/dev"
    return f".../{os.path.basename(path[0])}" if is_local else path[0]
