"""Where each file of a report goes."""

import hashlib
import re
from pathlib import Path

INDEX = "index.html"
MANIFEST = "poolcert-files.json"  # not a dotfile, which CI artifacts and GitHub Pages would drop
RESULT = "result.json"
KNOWN = "known.toml"
WORKS = "works.html"  # the page of what works where
HEAT_MAPS = "traits.html"
BADGE = "badge.svg"
JUNIT = "junit.xml"
LCOV = "lcov.info"
COBERTURA = "cobertura.xml"
COVERAGE_DATA = "python.coverage"
COVERAGE_SETTINGS = "coveragerc"
BENCHMARK = "benchmark"  # a folder beside those of the backends
TIMINGS = "timings.json"

FIXED_NAMES = (
    INDEX,
    RESULT,
    KNOWN,
    HEAT_MAPS,
    BADGE,
    JUNIT,
    LCOV,
    COBERTURA,
    COVERAGE_DATA,
    COVERAGE_SETTINGS,
)
VARYING_NAMES = re.compile(r"findings/\d+(-standalone)?\.py|source/[^/]+\.html")

_PLAIN = re.compile(r"\w([\w.+-]{0,58}[\w+-])?")
_DEVICES = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)  # on Windows


def is_report_file(name: str) -> bool:
    """Return whether a report, and not an export in the same folder, has files of this name."""
    return name in (*FIXED_NAMES, WORKS, TIMINGS) or bool(VARYING_NAMES.fullmatch(name))


def backend_folder(out_dir: str | Path, backend: str) -> Path:
    return Path(out_dir) / folder_name(backend)


def folder_name(backend: str) -> str:
    """Return a backend's folder name: its own name, if every file system can hold that."""
    reserved = backend.lower() in (INDEX, WORKS, MANIFEST, BENCHMARK) or _DEVICES.fullmatch(backend)
    return backend if _PLAIN.fullmatch(backend) and not reserved else _slug(backend)


def source_page(path: str) -> str:
    """Return the path of a source file's page, relative to its backend's folder."""
    return f"source/{_slug(path)}.html"


def op_anchor(op: str) -> str:
    return "op-" + re.sub(r"[^A-Za-z0-9]", "_", op)


def _slug(text: str) -> str:
    """Return a readable file name. A digest keeps apart texts that would give the same."""
    digest = hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:8]
    words = re.sub(r"[^A-Za-z0-9]+", "_", text)[-50:].strip("_")
    return f"{words or 'unnamed'}-{digest}"
