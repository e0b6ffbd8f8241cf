"""Cases that wait for a worker, in memory and on disk."""

import itertools
import os
import pickle
import tempfile
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

from ..generators.family import Dice
from ..ops.case import Case

_BATCH = 100
_LEAST_BATCH = 12
_WORK_PER_CASE = 5_000  # a batch with more than this ends early
_ALWAYS_COUNTED = 300  # of each op; its first cases hold every pair of traits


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


def interleaved(streams: Iterable[Iterable[Case]], dice: Dice) -> Iterator[Case]:
    """Each stream keeps its order, and a twin stays behind the case whose seed it shares."""
    runs = [itertools.groupby(stream, lambda case: case.seed) for stream in streams]
    while runs:
        if run := next(stream := dice.pick(runs), None):
            yield from run[1]
        else:
            runs.remove(stream)


class _Batch(list[Case]):
    """Pickled only once, for the worker and for the disk. It is a plain list when it is read."""

    @cached_property
    def _pickled(self) -> bytes:
        return pickle.dumps(list(self))

    def __reduce_ex__(self, protocol: object) -> tuple[object, tuple[bytes]]:
        return pickle.loads, (self._pickled,)


class _StoredBatch(Sequence[Case]):
    """It goes from the disk to a worker as it is, unless this process looks inside."""

    def __init__(self, length: int, pickled: bytes) -> None:
        self._length, self._pickled = length, pickled

    @cached_property
    def _cases(self) -> list[Case]:
        return list(pickle.loads(self._pickled))

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: Any) -> Any:
        return self._cases[index]

    def __reduce_ex__(self, protocol: object) -> tuple[object, tuple[bytes]]:
        return pickle.loads, (self._pickled,)


def in_batches(cases: Iterable[Case], count: int | None = None) -> Iterator[list[Case]]:
    """Given their `count`, the last batches are smaller, so that the workers finish together."""
    batch = _Batch()
    work = 0
    for number, case in enumerate(cases, 1):
        batch.append(case)
        work += case.work
        size = _BATCH if count is None else min(max(count - number, _LEAST_BATCH), _BATCH)
        # The call after a degenerate one shows what that has left behind in its process.
        if (len(batch) >= size or work >= _WORK_PER_CASE * size) and not case.is_degenerate:
            yield batch
            batch, work = _Batch(), 0
    if batch:
        yield batch


class DiskQueue:
    """Batches, kept so that memory does not grow with the number of cases."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile("a+b")  # noqa: SIM115
        self.cases = 0  # that are waiting
        self._head = 0

    def put(self, cases: Sequence[Case]) -> None:
        if cases:
            pickle.dump((len(cases), pickle.dumps(cases)), self._file)
            self.cases += len(cases)

    def take(self) -> Iterator[Sequence[Case]]:
        while self.cases:
            self._file.seek(self._head)
            batch = _StoredBatch(*pickle.load(self._file))
            self._head, self.cases = self._file.tell(), self.cases - len(batch)
            yield batch

    def clear(self) -> None:
        self._head, self.cases = self._file.seek(0, os.SEEK_END), 0

    def close(self) -> None:
        self._file.close()


class Judged:
    """The batches that wait to be counted: each op's first, and all later ones."""

    def __init__(self) -> None:
        self.first, self.later = DiskQueue(), DiskQueue()
        self._cases: Counter[str] = Counter()

    def put(self, cases: Sequence[Case]) -> None:
        is_first = any(self._cases[case.op] < _ALWAYS_COUNTED for case in cases)
        (self.first if is_first else self.later).put(cases)
        self._cases.update(case.op for case in cases)

    def close(self) -> None:
        self.first.close()
        self.later.close()
