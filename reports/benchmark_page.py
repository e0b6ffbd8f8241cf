"""The benchmark's page, with its charts."""

from dataclasses import dataclass
from pathlib import Path

import msgspec

from . import layout
from .benchmark import Benchmark, Section
from .folder import check_names, replace_files
from .pages import refresh_index
from .rendering import render
from .store import check_out_dir

_FILES = (layout.TIMINGS, layout.INDEX)
_COLOURS = 6  # as many as benchmark.css has


@dataclass(frozen=True)
class Bar:
    """One column's time on one layer, as a bar of the chart."""

    name: str
    colour: str  # a class in benchmark.css
    share: float  # of the longest bar of its layer
    label: str


def check_benchmark_dir(out_dir: str | Path) -> None:
    """Raise now, not after the run, if the page cannot go in `out_dir`."""
    check_out_dir(out_dir, [])
    check_names(Path(out_dir) / layout.BENCHMARK, _FILES)


def write_benchmark(benchmark: Benchmark, out_dir: str | Path) -> Path:
    """Write the page and its figures, link it from the index, and return its path."""
    check_benchmark_dir(out_dir)
    colours = _colours(benchmark)
    page = render(
        "benchmark.html",
        benchmark=benchmark,
        bars=lambda section, layer: _bars(section, layer, colours),
    )
    folder = Path(out_dir) / layout.BENCHMARK
    timings = msgspec.json.format(msgspec.json.encode(benchmark)) + b"\n"
    replace_files(folder, {layout.TIMINGS: timings, layout.INDEX: page})
    refresh_index(out_dir)
    return folder / layout.INDEX


def _colours(benchmark: Benchmark) -> dict[str, str]:
    """Return each column's CSS class. Backends have a colour each, and peers share one."""
    return {
        column.name: f"series{number % _COLOURS}" if column.role == "backend" else column.role
        for number, column in enumerate(benchmark.columns)
    }


def _bars(section: Section, layer: str, colours: dict[str, str]) -> list[Bar]:
    times = {column.name: section.best(layer, column.name) or 0.0 for column in section.columns}
    longest = max(times.values()) or 1.0
    return [
        Bar(name, colours[name], time / longest, section.time_text(layer, name))
        for name, time in times.items()
    ]
