"""Writing and reading result.json."""

import codecs
import json
import math
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from . import layout
from .consistency import contradictions
from .errors import ReportError
from .folder import check_names, locked, owned_files, replace_files
from .known_file import known_file
from .migrations import migrated
from .record import FORMAT, Result

__all__ = ["ReportError", "check_out_dir", "read_results", "record_files", "write_result"]


class _Header(msgspec.Struct):
    """The keys that are read first, since they say how to read the rest."""

    format: int = FORMAT
    exit_code: Any = None  # which a result from before the signatures lacks


def check_out_dir(out_dir: str | Path, names: Iterable[str]) -> None:
    """Raise now, not after a long run, if these backends' reports cannot go in `out_dir`."""
    with locked(Path(out_dir)):
        _check_out_dir(out_dir, names)


def _check_out_dir(out_dir: str | Path, names: Iterable[str]) -> None:
    check_names(Path(out_dir), [layout.INDEX, layout.WORKS])
    if layout.RESULT in owned_files(Path(out_dir)):
        raise ReportError(f"{out_dir} is one backend's folder in a report: choose another --out")
    taken = set()
    for name in names:
        folder = layout.backend_folder(out_dir, name)
        if folder.name.casefold() in taken:  # macOS and Windows ignore case
            raise ReportError(f"two backends would share {folder}: give one another `name`")
        taken.add(folder.name.casefold())
        present = (path.relative_to(folder).as_posix() for path in folder.glob("*/*"))
        check_names(folder, [*layout.FIXED_NAMES, *filter(layout.VARYING_NAMES.fullmatch, present)])


def write_result(result: Result, out_dir: str | Path) -> Path:
    """Write result.json and the scripts, in place of all that the backend's last run wrote."""
    folder = layout.backend_folder(out_dir, result.backend)
    replace_files(folder, record_files(result))
    return folder / layout.RESULT


def record_files(result: Result) -> dict[str, bytes]:
    """Return the scripts, known.toml and last result.json, which must not name a missing file."""
    scripts = {
        name: text.encode(errors="backslashreplace")
        for finding in result.findings
        for name, text in (
            (finding.reproducer, finding.script),
            (finding.standalone_file, finding.standalone),
        )
        if name and text
    }
    if known := known_file(result):
        scripts[layout.KNOWN] = known
    return scripts | {layout.RESULT: _encode(result)}


def read_results(path: str | Path) -> list[Result]:
    """Return the results in a report folder, a backend's folder or a result.json."""
    path = Path(path)
    if not path.is_dir():
        return [_read(path)]
    files = sorted(path.glob(f"*/{layout.RESULT}")) or sorted(path.glob(layout.RESULT))
    if not files:
        raise ReportError(f"{path} holds no {layout.RESULT}: is it the --out of a run?")
    return [_read(file) for file in files]


def _read(path: Path) -> Result:
    """Return the result in a file, checked and migrated. Raises ReportError if it is not one."""
    try:
        content = path.read_bytes().removeprefix(codecs.BOM_UTF8)
        # The format alone comes first, since a newer one may change the type of any other key.
        header = msgspec.json.decode(content, type=_Header)
        if header.format > FORMAT:
            raise ReportError(
                f"{path} has format {header.format}, and this version reads up to {FORMAT}: "
                "upgrade poolcert"
            )
        result = msgspec.json.decode(content, type=Result)
    except OSError as error:
        raise ReportError(f"cannot read {path}: {error.strerror}") from error
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise ReportError(f"{path} is not a poolcert result: {error}") from error
    for contradiction in contradictions(result):
        raise ReportError(f"{path} contradicts itself: {contradiction}")
    return migrated(result) if header.exit_code is None else result


def _encode(result: Result) -> bytes:
    findings = [replace(finding, params=_finite(finding.params)) for finding in result.findings]
    plain = msgspec.to_builtins(replace(result, findings=findings), enc_hook=_from_numpy)
    try:
        return msgspec.json.encode(plain) + b"\n"
    except UnicodeEncodeError:  # a lone surrogate, from a file name or an error that is not UTF-8
        return json.dumps(plain, ensure_ascii=False).encode(errors="replace") + b"\n"


def _finite(params: dict[str, Any]) -> dict[str, Any]:
    """Return the parameters with infinities as text, since JSON would hold `norm=inf` as null."""
    return {
        name: str(value) if isinstance(value, float) and not math.isfinite(value) else value
        for name, value in params.items()
    }


def _from_numpy(value: Any) -> Any:
    """Return what JSON can hold of a numpy value, or of any other that msgspec does not know."""
    return value.tolist() if hasattr(value, "tolist") else str(value)
