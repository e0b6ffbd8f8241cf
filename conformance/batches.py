"""Cases on their way to the workers."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence

from .case import Case

_BATCH = 100
_BATCH_WORK = 1_000_000


class Feed:
    """Cases in a fixed order, with room to put back those that must run again."""

    def __init__(self, cases: Iterable[Case]) -> None:
        self._source = iter(cases)
        self._returned: deque[Case] = deque()

    def __iter__(self) -> Iterator[Case]:
        return self

    def __next__(self) -> Case:
        return self._returned.popleft() if self._returned else next(self._source)

    def put_back(self, cases: Sequence[Case]) -> None:
        self._returned.extendleft(reversed(cases))


def in_batches(cases: Iterable[Case]) -> Iterator[list[Case]]:
    batch: list[Case] = []
    work = 0
    for case in cases:
        batch.append(case)
        work += case.work
        if len(batch) >= _BATCH or work >= _BATCH_WORK:
            yield batch
            batch, work = [], 0
    if batch:
        yield batch
