"""The record of one benchmark run, and the ratios that follow from it.

A peer is another runtime, such as torch, that the backends are timed against. The copy column times
a plain copy of the input, as a floor.
"""

from dataclasses import dataclass, field
from statistics import geometric_mean
from typing import Literal, NamedTuple

Role = Literal["backend", "peer", "copy"]

FASTER_PEER = "faster peer"
# Processor time over wall time. One thread stays below this, whatever the clocks' grain.
_SEVERAL_THREADS = 1.3


@dataclass
class Column:
    """One thing that was timed: a backend, a peer or the copy."""

    name: str
    role: Role
    environment: dict[str, str] = field(default_factory=dict)


@dataclass
class Timing:
    """The times of one column on one layer, in seconds. A wrong or refused result has none."""

    section: str
    layer: str
    column: str
    best: float | None = None
    median: float | None = None
    rounds: int = 0
    cores: float = 0.0
    failure: str | None = None
    refusal: str | None = None


class Speed(NamedTuple):
    """A geometric mean of ratios, over the layers for which both sides have a time."""

    ratio: float
    layers: int


@dataclass
class Section:
    """The timings of one direction and layout, which make one table."""

    name: str
    columns: list[Column]
    rows: dict[str, dict[str, Timing]]  # by layer, then by column

    @property
    def backends(self) -> list[str]:
        return self._named("backend")

    @property
    def rivals(self) -> list[str]:
        """All that a backend is compared with."""
        faster = [FASTER_PEER] if len(self._named("peer")) > 1 else []
        return [*faster, *self._named("peer"), *self.backends, *self._named("copy")]

    def best(self, layer: str, name: str) -> float | None:
        """Return the best time of a column on a layer, or that of the faster peer."""
        names = self._named("peer") if name == FASTER_PEER else [name]
        times = (timing.best for timing in self.rows[layer].values() if timing.column in names)
        return min(filter(None, times), default=None)

    def ratio(self, layer: str, name: str, rival: str = FASTER_PEER) -> float | None:
        """Return how many times as fast as the rival a column is on a layer."""
        time = self.best(layer, name)
        rival_time = self.best(layer, rival)
        return rival_time / time if time and rival_time else None

    def speed(self, name: str, rival: str) -> Speed | None:
        """Return the mean ratio over all layers, or None if there is nothing to compare."""
        ratios = list(filter(None, (self.ratio(layer, name, rival) for layer in self.rows)))
        return Speed(geometric_mean(ratios), len(ratios)) if ratios and name != rival else None

    def time_text(self, layer: str, name: str) -> str:
        timing = self.rows[layer].get(name)
        if timing is None or timing.refusal:
            return "–"
        return milliseconds(timing.best) if timing.best else "wrong"

    def ratio_text(self, layer: str, column: Column) -> str:
        ratio = self.ratio(layer, column.name)
        return times(ratio) if ratio and column.role == "backend" else ""

    def speed_text(self, name: str, rival: str) -> str:
        speed = self.speed(name, rival)
        if speed is None:
            return "–"
        partly = f" ({speed.layers} of {len(self.rows)})" if speed.layers < len(self.rows) else ""
        return times(speed.ratio) + partly

    def _named(self, role: Role) -> list[str]:
        return [column.name for column in self.columns if column.role == role]


@dataclass
class Benchmark:
    """All that one run of `poolcert bench` measured."""

    columns: list[Column]
    timings: list[Timing]
    machine: str
    remarks: list[str] = field(default_factory=list)

    def sections(self) -> list[Section]:
        """Return the timings as tables, each with only the columns that took part."""
        rows: dict[str, dict[str, dict[str, Timing]]] = {}
        for timing in self.timings:
            rows.setdefault(timing.section, {}).setdefault(timing.layer, {})[timing.column] = timing
        entered = {(timing.section, timing.column) for timing in self.timings}
        return [
            Section(
                name,
                [column for column in self.columns if (name, column.name) in entered],
                rows[name],
            )
            for name in rows
        ]

    def failures(self) -> list[str]:
        return [f"{_place(timing)}: {timing.failure}" for timing in self.timings if timing.failure]

    def notes(self) -> list[str]:
        """Return what a reader must know to trust the figures, such as who used several threads."""
        refusals = [
            f"{_place(timing)}: refused: {timing.refusal}"
            for timing in self.timings
            if timing.refusal
        ]
        threaded = {timing.column for timing in self.timings if timing.cores > _SEVERAL_THREADS}
        unfair = [f"{name} used more than one thread" for name in sorted(threaded)]
        return [*self.remarks, *unfair, *refusals]


def milliseconds(seconds: float) -> str:
    return _three_digits(seconds * 1000)


def times(ratio: float) -> str:
    return f"{_three_digits(ratio)}×"


def _three_digits(number: float) -> str:
    for least, decimals in ((100, 0), (10, 1), (0.1, 2)):
        if number >= least:
            return f"{number:.{decimals}f}"
    return f"{number:.3f}"


def _place(timing: Timing) -> str:
    return f"{timing.column} on {timing.layer} ({timing.section})"
