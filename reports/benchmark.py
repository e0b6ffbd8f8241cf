"""The record of one benchmark run, and the ratios that follow from it."""

from dataclasses import dataclass, field
from statistics import geometric_mean
from typing import Literal, NamedTuple

Role = Literal["backend", "peer", "copy"]

FASTER_PEER = "faster peer"
# Processor time over wall time. One thread stays below this, whatever the clocks' grain.
_SEVERAL_THREADS = 1.3


@dataclass
class Column:
    name: str
    role: Role
    environment: dict[str, str] = field(default_factory=dict)


@dataclass
class Timing:
    """Times are in seconds. A result that was wrong or refused has none."""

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
    """One direction and layout."""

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
        names = self._named("peer") if name == FASTER_PEER else [name]
        times = (timing.best for timing in self.rows[layer].values() if timing.column in names)
        return min(filter(None, times), default=None)

    def ratio(self, layer: str, name: str, rival: str = FASTER_PEER) -> float | None:
        """How many times as fast as the rival."""
        own, other = self.best(layer, name), self.best(layer, rival)
        return other / own if own and other else None

    def speed(self, name: str, rival: str) -> Speed | None:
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
    columns: list[Column]
    timings: list[Timing]
    machine: str
    remarks: list[str] = field(default_factory=list)

    def sections(self) -> list[Section]:
        rows: dict[str, dict[str, dict[str, Timing]]] = {}
        for one in self.timings:
            rows.setdefault(one.section, {}).setdefault(one.layer, {})[one.column] = one
        entered = {(one.section, one.column) for one in self.timings}
        return [
            Section(name, [one for one in self.columns if (name, one.name) in entered], rows[name])
            for name in rows
        ]

    def failures(self) -> list[str]:
        return [f"{_place(one)}: {one.failure}" for one in self.timings if one.failure]

    def notes(self) -> list[str]:
        refusals = [f"{_place(one)}: refused: {one.refusal}" for one in self.timings if one.refusal]
        threaded = {one.column for one in self.timings if one.cores > _SEVERAL_THREADS}
        unfair = [f"{name} used more than one thread" for name in sorted(threaded)]
        return [*self.remarks, *unfair, *refusals]


def milliseconds(seconds: float) -> str:
    return _three_digits(seconds * 1000)


def times(ratio: float) -> str:
    return f"{_three_digits(ratio)}×"


def _three_digits(number: float) -> str:
    return f"{number:.{0 if number >= 100 else 1 if number >= 10 else 2 if number >= 0.1 else 3}f}"


def _place(timing: Timing) -> str:
    return f"{timing.column} on {timing.layer} ({timing.section})"
