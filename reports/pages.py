"""The static site: an index, and for each backend a certificate, heat maps and source pages."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from . import layout
from .badge import badge
from .coverage_formats import COVERAGE_SETTINGS, cobertura, coverage_data, lcov
from .errors import ReportError
from .folder import locked, owned_files, replace_files
from .heat_map import heat_map
from .junit import junit
from .listing import listing
from .record import OpResult, Result
from .rendering import render
from .store import check_out_dir, read_results, record_files
from .totals import branch_totals
from .works import page_data


def write_site(results: Iterable[Result], out_dir: str | Path, with_index: bool = True) -> Path:
    """Write the whole report, result.json included, and return the path of its index.

    Without `with_index`, the pages that span all the backends are left for a later call.
    """
    results = list(results)
    check_out_dir(out_dir, [result.backend for result in results])
    folder = Path(out_dir)
    with suppress(OSError):  # it was just checked, and writing will say what is wrong
        folder.mkdir(parents=True, exist_ok=True)
    with locked(folder):
        for result in results:
            replace_files(layout.backend_folder(folder, result.backend), _backend_files(result))
        if with_index:
            _write_index([*_others_in(folder, results), *results], folder)
    return folder / layout.INDEX


def refresh_index(out_dir: str | Path, last: Sequence[str] = ()) -> Path:
    """Write the index again for whatever the folder holds, ending with the backends in `last`."""
    folder = Path(out_dir)
    places = {name: place for place, name in enumerate(last)}
    with locked(folder):
        _write_index(
            sorted(_others_in(folder, []), key=lambda result: places.get(result.backend, -1)),
            folder,
        )
    return folder / layout.INDEX


def _others_in(folder: Path, results: list[Result]) -> Iterator[Result]:
    """Yield the results that earlier runs left in the folder, oldest first, for the index."""
    rewritten = {layout.backend_folder(folder, result.backend) for result in results}
    files = (file for file in folder.glob(f"*/{layout.RESULT}") if file.parent not in rewritten)
    for file in sorted(files, key=lambda file: (file.lstat().st_mtime_ns, file)):
        # One that cannot be read must not cost this run its report.
        with suppress(ReportError):
            (result,) = read_results(file)
            if layout.backend_folder(folder, result.backend) == file.parent:
                yield result


def _backend_files(result: Result) -> dict[str, bytes]:
    """Return the content of each file in a backend's folder, by name."""
    files = record_files(result) | _exports(result) | _source_pages(result)
    files[layout.BADGE] = badge(result).encode()
    if any(op.traits for op in result.ops):
        files[layout.HEAT_MAPS] = render("traits.html", result=result, heat_map=heat_map)
    files[layout.INDEX] = render("certificate.html", result=result, written=set(files))
    return files


def _exports(result: Result) -> dict[str, bytes]:
    """Return the files for other tools: JUnit, LCOV, Cobertura and coverage.py."""
    files = {layout.JUNIT: junit(result)}
    # With nothing measured, other tools would read an empty file as full coverage.
    if branch_totals(result).lines:
        files |= {layout.LCOV: lcov(result), layout.COBERTURA: cobertura(result)}
    if data := coverage_data(result):
        files |= {layout.COVERAGE_DATA: data, layout.COVERAGE_SETTINGS: COVERAGE_SETTINGS}
    return files


def _source_pages(result: Result) -> dict[str, bytes]:
    return {
        layout.source_page(source.path): render(
            "source.html", result=result, source=source, rows=listing(source)
        )
        for source in result.coverage
    }


def _write_index(results: list[Result], folder: Path) -> None:
    """Write the front page, with its table of ops against backends, and the page of what works."""
    table: dict[str, dict[str, OpResult]] = {}
    for result in results:
        for op in result.ops:
            table.setdefault(op.op, {})[result.backend] = op
    timed = layout.INDEX in owned_files(folder / layout.BENCHMARK)
    page = render("index.html", results=results, table=table, timed=timed)
    works = render("works.html", data=page_data(results))
    replace_files(folder, {layout.INDEX: page, layout.WORKS: works})
