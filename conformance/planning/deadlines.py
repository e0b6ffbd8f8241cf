"""When each stage of explaining failures has to end.

Those stages count their effort in calls, which is the same on any machine. A deadline cuts in only
where calls are so slow that the count would keep the user waiting.
"""

import math
import time
from dataclasses import dataclass, field

NEVER = math.inf

# Without --time, a stage may take as long as the run has so far, or this many seconds.
_LEAST_SECONDS = 90
# With it, a stage gets this share of the time even if earlier ones have overrun.
_LEAST_SHARE = 0.1


@dataclass(frozen=True)
class Clock:
    """The start of a run, and the seconds that it may take."""

    seconds: float = math.inf
    start: float = field(default_factory=time.monotonic)

    def deadline(self, share: float) -> float:
        """Return the end of a stage that starts now, and may run until this share of the time."""
        now = time.monotonic()
        if math.isinf(self.seconds):
            return now + max(now - self.start, _LEAST_SECONDS)
        return max(self.start + share * self.seconds, now + _LEAST_SHARE * self.seconds)


def has_passed(deadline: float) -> bool:
    return time.monotonic() > deadline
