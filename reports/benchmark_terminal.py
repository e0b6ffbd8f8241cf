"""A benchmark's tables in the terminal."""

from rich.console import Console
from rich.table import Table
from rich.text import Text

from .benchmark import Benchmark, Section
from .text import visible


def print_benchmark(benchmark: Benchmark, console: Console) -> None:
    for section in benchmark.sections():
        console.print(
            Text(f"{section.name}: best time in ms (speed against the faster peer)", "bold")
        )
        for table in (_times(section), _speeds(section)):
            # A figure that was cut short to fit would be a wrong figure.
            table.width = console.measure(table, options=console.options.update_width(999)).maximum
            console.print(table, crop=False)
            console.print()
    for note in benchmark.notes():
        console.print(Text(visible(note), "yellow"), soft_wrap=True)
    for failure in benchmark.failures():
        console.print(Text(visible(f"wrong, so not timed: {failure}"), "red"), soft_wrap=True)


def _times(section: Section) -> Table:
    """Return the table with a row for each layer, and a time and a ratio for each column."""
    table = _table("layer", [column.name for column in section.columns])
    for layer in section.rows:
        pairs = [
            (section.time_text(layer, column.name), section.ratio_text(layer, column))
            for column in section.columns
        ]
        table.add_row(layer, *(f"{time} ({ratio})" if ratio else time for time, ratio in pairs))
    return table


def _speeds(section: Section) -> Table:
    """Return the table of each backend's mean speed against each rival."""
    table = _table("geometric mean against", section.rivals)
    for name in section.backends:
        speeds = (section.speed_text(name, rival) for rival in section.rivals)
        table.add_row(Text(visible(name)), *speeds)
    return table


def _table(corner: str, headings: list[str]) -> Table:
    table = Table(corner, box=None, header_style="dim")
    for heading in headings:
        table.add_column(Text(visible(heading)), justify="right", no_wrap=True)
    return table
