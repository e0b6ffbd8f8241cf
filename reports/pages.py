"""The static site."""

from collections.abc import Iterable
from pathlib import Path

from . import layout
from .folder import replace_files
from .record import Result
from .store import write_result


def write_site(results: Iterable[Result], out_dir: str | Path) -> Path:
    """Write the whole report, result.json included, and return the path of its index."""
    for result in results:
        write_result(result, out_dir)
    replace_files(Path(out_dir), {layout.INDEX: b"<!doctype html><title>poolcert</title>"})
    return Path(out_dir) / layout.INDEX
