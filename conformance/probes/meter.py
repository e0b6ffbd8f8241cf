"""Counts lines and branches inside a worker process, for all languages at once.

Each language has a probe, which adds counters to its code. `Meter` passes each call on to all of
them, and `totals.py` adds up the results in the parent process.
"""

from .gcov.probe import GcovProbe
from .glsl.probe import GlslProbe
from .model import Named, Position, Probe, Tally
from .python.probe import PythonProbe
from .sources import Sources


class Meter:
    """Instruments `sources` as they are loaded. Make one per process, before the backend."""

    def __init__(self, sources: Sources) -> None:
        self._probes: list[Probe] = [PythonProbe(sources), GlslProbe(sources), GcovProbe(sources)]
        self._tracing = False

    @property
    def tracing(self) -> bool:
        """Whether cases record the operands of their comparisons."""
        return self._tracing

    @tracing.setter
    def tracing(self, enabled: bool) -> None:
        self._tracing = enabled
        for probe in self._probes:
            probe.trace(enabled)

    def end_case(self, case: Named) -> None:
        """Make `case`, which has just run, the witness of the branches that it newly took."""
        for probe in self._probes:
            probe.end_case(case)

    def comparisons(self) -> dict[Position, tuple[int, int]]:
        """Return the closest operands of each integer comparison in the last case."""
        return {
            position: pair
            for probe in self._probes
            for position, pair in probe.comparisons().items()
        }

    def drain(self) -> Tally:
        """Return the counts and witnesses since the last drain, and start again from 0."""
        tally = Tally()
        for probe in self._probes:
            probe.drain_into(tally)
        return tally

    def close(self) -> None:
        """Stop instrumenting. Modules that are already imported keep their counters."""
        for probe in self._probes:
            probe.close()
