"""When a run, and each of its stages, has to end.

Stages count their effort in cases and calls, which is the same on any machine. A deadline cuts in
only where that would overrun --time, or keep the user waiting for an explanation. Deadlines are
readings of `time.monotonic`, which all processes of a machine share.
"""

import math
import time
from dataclasses import dataclass, field

NEVER = math.inf
ALREADY_PASSED = -math.inf

# Without --time, a stage of explaining may take as long as finding the failures did, or this long.
_LEAST_SECONDS = 40
# The shares of --time that are kept back. No pass counts without the last checks, for which a
# worker may have to load the backend again.
_FOR_THE_REPORT = 0.04
_FOR_THE_LAST_CHECKS = 0.22


class OutOfTime(Exception):
    """A worker was stopped at its deadline. That says nothing about the backend."""


class StoppedInACall(OutOfTime):
    """The deadline came when the case at `index` of a task had run for `seconds`."""

    def __init__(self, index: int, seconds: float) -> None:
        super().__init__()
        self.index = index
        self.seconds = seconds


@dataclass(frozen=True)
class Clock:
    """The start of a run, and the seconds that it may take."""

    seconds: float = math.inf
    start: float = field(default_factory=lambda: time.monotonic())

    @property
    def end(self) -> float:
        """The deadline of all work but writing the report."""
        return self.start + self.seconds * (1 - _FOR_THE_REPORT)

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.start

    def after(self, share: float) -> float:
        """Return the end of a stage that starts now, and may take this share of the time left."""
        kept_back = _FOR_THE_REPORT + _FOR_THE_LAST_CHECKS
        return part_way_to(self.start + self.seconds * (1 - kept_back), share)

    def for_explaining(self, share: float, found_after: float) -> float:
        """Return the end of a stage that explains failures, which has one even without --time.

        `found_after` is how many seconds the run took to find them.
        """
        if math.isinf(self.seconds):
            return time.monotonic() + max(found_after, _LEAST_SECONDS)
        return part_way_to(self.end, share)


def part_way_to(deadline: float, share: float) -> float:
    """Return the time at which this share of the seconds until a deadline will have passed."""
    if deadline == NEVER:
        return NEVER
    now = time.monotonic()
    return now + share * (deadline - now)


def has_passed(deadline: float) -> bool:
    return time.monotonic() > deadline
