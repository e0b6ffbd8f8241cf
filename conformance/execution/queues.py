"""Queues and batches of cases that wait for a worker, in memory and on disk.

A case's "work" is about how many elements it touches. Judged cases wait on disk to be "counted":
run again on instrumented code, to measure coverage.
"""

import itertools
import math
import os
import pickle
import tempfile
from collections import Counter, defaultdict, deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

from ..generators.family import Dice
from ..ops.case import Case

# Cases travel in batches, so that they share the cost of a message to a worker.
_BATCH_SIZE = 100
_LEAST_BATCH_SIZE = 12
_WORK_PER_CASE = 5_000  # a batch ends early once it has this much work for each of its places
# This many cases of each op are always counted. The first cases are the most varied: they hold
# every pair of traits, such as "padded" with "float16".
_ALWAYS_COUNTED = 300


class Feed:
    """An iterator of cases in a fixed order, which takes back cases that must run again."""

    def __init__(self, cases: Iterable[Case]) -> None:
        self._source = iter(cases)
        self._returned: deque[Case] = deque()

    def __iter__(self) -> Iterator[Case]:
        return self

    def __next__(self) -> Case:
        return self._returned.popleft() if self._returned else next(self._source)

    def put_back(self, cases: Sequence[Case]) -> None:
        """Make these cases the next to come, in their given order."""
        self._returned.extendleft(reversed(cases))


def interleaved(streams: Iterable[Iterable[Case]], dice: Dice) -> Iterator[Case]:
    """Merge the streams at random, keeping the order within each.

    Neighbours with the same seed stay together: the second is there to show what the backend
    remembers of the first.
    """
    grouped = [itertools.groupby(stream, lambda case: case.seed) for stream in streams]
    while grouped:
        stream = dice.pick(grouped)
        if group := next(stream, None):
            _seed, cases = group
            yield from cases
        else:
            grouped.remove(stream)


class _Batch(list[Case]):
    """A list of cases that is pickled only once, for both the worker and the disk.

    It unpickles as a plain list.
    """

    @cached_property
    def _pickled(self) -> bytes:
        return pickle.dumps(list(self))

    def __reduce_ex__(self, protocol: object) -> tuple[object, tuple[bytes]]:
        return pickle.loads, (self._pickled,)


class _StoredBatch(Sequence[Case]):
    """A batch that was read from disk, and stays pickled unless this process looks inside."""

    def __init__(self, length: int, pickled: bytes) -> None:
        self._length = length
        self._pickled = pickled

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
    """Split the cases into batches.

    Given their `count`, the last batches are smaller, so that the workers finish together.
    """
    batch = _Batch()
    work = 0
    for number, case in enumerate(cases, 1):
        batch.append(case)
        work += case.work
        size = (
            _BATCH_SIZE
            if count is None
            else min(max(count - number, _LEAST_BATCH_SIZE), _BATCH_SIZE)
        )
        # No batch ends on a degenerate case, such as an empty one: the next call in the same
        # process shows whether that case has spoiled the backend's state.
        is_full = len(batch) >= size or work >= _WORK_PER_CASE * size or case.needs_limits
        if is_full and not case.is_degenerate:
            yield batch
            batch = _Batch()
            work = 0
    if batch:
        yield batch


class DiskQueue:
    """A queue of batches in a temporary file, so that memory does not grow with their number."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile("a+b")  # noqa: SIM115
        self.cases = 0  # how many are waiting
        self._read_offset = 0

    def put(self, cases: Sequence[Case]) -> None:
        if cases:
            pickle.dump((len(cases), pickle.dumps(cases)), self._file)
            self.cases += len(cases)

    def take(self) -> Iterator[Sequence[Case]]:
        """Remove and yield the waiting batches, oldest first."""
        while self.cases:
            self._file.seek(self._read_offset)
            batch = _StoredBatch(*pickle.load(self._file))
            self._read_offset = self._file.tell()
            self.cases -= len(batch)
            yield batch

    def clear(self) -> None:
        self._read_offset = self._file.seek(0, os.SEEK_END)
        self.cases = 0

    def close(self) -> None:
        self._file.close()


class CoverageBacklog:
    """The judged batches that wait to be counted for coverage.

    `first` holds each op's first cases, which are always counted. `later` holds the rest, by op.
    Those are counted only while some line or branch is left to cover.
    """

    def __init__(self) -> None:
        self.first = DiskQueue()
        self.later: dict[str, DiskQueue] = defaultdict(DiskQueue)
        self._cases_by_op: Counter[str] = Counter()

    def put(self, cases: Sequence[Case]) -> None:
        if any(self._cases_by_op[case.op] < _ALWAYS_COUNTED for case in cases):
            self.first.put(cases)
        elif cases:
            self.later[cases[0].op].put(cases)
        self._cases_by_op.update(case.op for case in cases)

    @property
    def cases(self) -> int:
        return self.first.cases + sum(queue.cases for queue in self.later.values())

    def has_later(self, ops: Collection[str]) -> bool:
        return any(queue.cases for op, queue in self.later.items() if op in ops)

    def take_later(self, wanted_ops: Collection[str], batches: int) -> Iterator[Sequence[Case]]:
        """Remove and yield some later batches, of the wanted ops if they have any, in turns."""
        waiting = [op for op, queue in self.later.items() if queue.cases]
        ops = [op for op in waiting if op in wanted_ops] or waiting
        turns = itertools.zip_longest(*(self.later[op].take() for op in ops))
        for turn in itertools.islice(turns, math.ceil(batches / max(len(ops), 1))):
            yield from filter(None, turn)

    def clear(self) -> None:
        for queue in (self.first, *self.later.values()):
            queue.clear()

    def close(self) -> None:
        for queue in (self.first, *self.later.values()):
            queue.close()
