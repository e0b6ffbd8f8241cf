"""Finds data races in a Triton launch: two accesses to one cell that nothing puts in order.

Programs run one after another here, and each access gets the next time, a number. So a time tells
the program, and whether a barrier lies between two accesses. The rules are those of
native_runtime/device/races.h, with a block's lanes (its elements) for threads.

A "record" is an array with a column for each cell of a tensor and two rows: the time of an access
to that cell, and the lane that made it. A "rival" is an earlier access that races with this one.
"""

import ctypes
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from ...reference.arrays import Array
from ..evidence import ledger
from ..lazy_memory import lazy_zeros


class Verb(IntEnum):
    """What an access does to its cells."""

    READS = 0
    WRITES = 1
    UPDATES_ATOMICALLY = 2
    CHOOSES_ATOMICALLY = 3  # a maximum, a minimum or a compare-and-swap


_PAST_TENSE = ("read", "wrote", "updated atomically", "updated atomically")  # by Verb


class Access(NamedTuple):
    """One load, store or atomic of one program, with all of its lanes."""

    time: int  # from 1; 0 stands for no access
    verb: Verb
    place: str  # the line of source, as in "pool.py:14"
    program: tuple[int, ...]  # its indices in the grid


class Order:
    """Knows which accesses are sure to come before the current one, on every GPU."""

    def __init__(self, has_one_warp: bool) -> None:
        self.accesses = [Access(0, Verb.READS, "", ())]
        self._has_one_warp = has_one_warp  # If so, a program's lanes move in step.
        self._program: tuple[int, ...] = ()
        self.program_start = self._last_barrier = 1
        # Atomics on one cell order what came before them, as a lock or a count of finished
        # programs does. For each such cell, the spans of time that they have published.
        self._published: dict[int, list[tuple[int, int]]] = {}
        self._acquired: dict[int, int] = {}  # by cell, how many spans this program comes after

    def begin_program(self, program: tuple[int, ...]) -> None:
        self._program = program
        self.program_start = self._last_barrier = len(self.accesses)
        self._acquired = {}

    def pass_barrier(self) -> None:
        self._last_barrier = len(self.accesses)

    def pass_atomic(self, address: int) -> None:
        """Note an atomic that orders accesses, on the cell at `address`.

        This program now comes after all that was published on that cell, and publishes what it has
        done so far.
        """
        spans = self._published.setdefault(address, [])
        self._acquired[address] = len(spans)
        spans.append((self.program_start, len(self.accesses)))
        self.pass_barrier()

    def next_access(self, verb: Verb, place: str) -> Access:
        """Return a new access of the current program, with the next time."""
        if self._has_one_warp:
            self.pass_barrier()
        access = Access(len(self.accesses), verb, place, self._program)
        self.accesses.append(access)
        return access

    def unordered(self, earlier: Array, lanes: Array) -> Array:
        """Return, for each of `lanes`, whether nothing orders it after its cell's earlier access.

        `earlier` has a record's column for each lane.
        """
        times = earlier[0]
        # Another program's access is unordered, unless this program has acquired its span.
        is_unordered: Array = (times > 0) & (times < self.program_start)
        if is_unordered.any():
            for address, count in self._acquired.items():
                if count:
                    starts, ends = np.array(self._published[address][:count]).T
                    spans = np.searchsorted(starts, times, "right") - 1
                    is_unordered &= (spans < 0) | (times >= ends[spans])
        # In this program, another lane's access is unordered if no barrier has come since.
        is_unordered |= (times >= self._last_barrier) & (earlier[1] != lanes)
        return is_unordered


class Shadow:
    """Remembers who has touched each cell of one tensor, and reports a race on any cell."""

    def __init__(self, order: Order, name: str, start: int, cells: int, width: int) -> None:
        self._order = order
        self._name = name
        self._start = start
        self._cells = cells
        self._width = width
        self._verbs_seen: set[Verb] = set()
        # Most tensors are only read. Their reads are put aside until a write makes them matter.
        self._deferred_reads: list[tuple[Access, Array, Array]] | None = []

    @property
    def is_accumulated(self) -> bool:
        """Whether the launch has used an atomic on the tensor, or has both read and written it."""
        return bool(self._verbs_seen) and self._verbs_seen not in ({Verb.READS}, {Verb.WRITES})

    def was_written(self, addresses: Array) -> Array:
        """Mark the addresses of this tensor's cells whose last write was a plain store."""
        cells = (addresses - self._start) // self._width
        marks: Array = (cells >= 0) & (cells < self._cells) & (Verb.WRITES in self._verbs_seen)
        if marks.any():
            marks[marks] = self._verbs[cells[marks]] == Verb.WRITES
        return marks

    def note(self, access: Access, cells: Array, lanes: Array, values: Array | None) -> None:
        """Check and record an access in which each of `lanes` touches the matching one of `cells`.

        `values` has what a store writes, for every lane of its block. It is None for a load or an
        atomic.
        """
        self._verbs_seen.add(access.verb)
        if self._deferred_reads is not None:
            if access.verb is Verb.READS:
                self._deferred_reads.append((access, cells, lanes))
                return
            self._start_records(self._deferred_reads)
        if access.verb is Verb.READS:
            self._read(access, cells, lanes)
        elif values is None:
            self._update(access, cells, lanes)
        else:
            self._write(access, cells, lanes, values[lanes])

    def _start_records(self, reads: list[tuple[Access, Array, Array]]) -> None:
        """Allocate the records at the first write, and enter the reads that were put aside."""
        self._deferred_reads = None
        self._writes, self._first_reads, self._last_reads = lazy_zeros(
            (3, 2, self._cells), np.int32
        )
        self._verbs = lazy_zeros([self._cells], np.int8)  # the Verb of each cell's last write
        # A cell is "agreed" if a write left its value unchanged beside an unordered access, as when
        # several lanes store the same value. Reading such a cell is no race.
        self._is_agreed = lazy_zeros([self._cells], bool)
        for access, cells, lanes in reversed(reads):
            _record(self._first_reads, access, cells, lanes)
        for access, cells, lanes in reads:
            _record(self._last_reads, access, cells, lanes)

    def _read(self, access: Access, cells: Array, lanes: Array) -> None:
        """Check a load against earlier writes, and record it."""
        rivals = self._order.unordered(self._writes[:, cells], lanes)
        rivals &= ~self._is_agreed[cells] & (self._verbs[cells] != Verb.CHOOSES_ATOMICALLY)
        self._report(self._writes, rivals, access, cells, lanes)
        is_first = ~self._order.unordered(self._first_reads[:, cells], lanes)
        _record(self._first_reads, access, cells[is_first], lanes[is_first])
        _record(self._last_reads, access, cells, lanes)

    def _update(self, access: Access, cells: Array, lanes: Array) -> None:
        """Check an atomic against earlier plain writes and reads, and record it."""
        unordered = self._order.unordered(self._writes[:, cells], lanes)
        is_plain = self._verbs[cells] == Verb.WRITES
        self._report(self._writes, unordered & is_plain, access, cells, lanes)
        if access.verb is Verb.UPDATES_ATOMICALLY:
            for reads in (self._first_reads, self._last_reads):
                rivals = self._order.unordered(reads[:, cells], lanes)
                self._report(reads, rivals, access, cells, lanes)
        # Of two atomics, the first is kept: the lane of the second may go on to read the cell.
        _record(self._writes, access, cells[~unordered], lanes[~unordered])
        self._verbs[cells] = access.verb

    def _write(self, access: Access, cells: Array, lanes: Array, values: Array) -> None:
        """Check a store against earlier accesses, and record it.

        A store that does not change a cell races with nothing but an atomic.
        """
        memory = (ctypes.c_char * (self._cells * self._width)).from_address(self._start)
        changes = _differ(np.frombuffer(memoryview(memory), values.dtype)[cells], values)
        unordered = self._order.unordered(self._writes[:, cells], lanes)
        is_atomic = self._verbs[cells] > Verb.WRITES
        self._report(self._writes, unordered & (changes | is_atomic), access, cells, lanes)
        is_agreed = unordered.copy()
        for reads in (self._first_reads, self._last_reads):
            rivals = self._order.unordered(reads[:, cells], lanes)
            self._report(reads, rivals & changes, access, cells, lanes)
            is_agreed |= rivals
        # Where the value is agreed, the first writer is kept, to race with a later change.
        cells_kept = cells[~unordered]
        lanes_kept = lanes[~unordered]
        _record(self._writes, access, cells_kept, lanes_kept)
        self._verbs[cells] = Verb.WRITES
        self._is_agreed[cells] = is_agreed
        # If several lanes of this store share a cell, the record holds only one of them.
        winners = self._writes[1, cells_kept]
        repeats = winners != lanes_kept
        if repeats.any():
            differs = _differ(values[~unordered], values[np.searchsorted(lanes, winners)])
            self._report(self._writes, differs, access, cells_kept, lanes_kept)
            self._is_agreed[cells_kept[repeats]] = True

    def _report(
        self, record: Array, rivals: Array, later: Access, cells: Array, lanes: Array
    ) -> None:
        """Report a race on the first lane for which `rivals` is true, if there is any."""
        if not rivals.any():
            return
        cell = cells[rivals][0]
        lane = lanes[rivals][0]
        earlier = self._order.accesses[record[0, cell]]
        first, second = (f"program {_coordinates(access)}" for access in (earlier, later))
        ending = "in the same launch"
        if earlier.program == later.program:
            first = f"lane {record[1, cell]} of {first}"
            second = f"its lane {lane}"
            ending = "in the same store" if earlier is later else "with no barrier between"
        message = (
            f"a data race between {earlier.place} and {later.place}; {first} "
            f"{_PAST_TENSE[earlier.verb]} element {cell} of {self._name}, which {second} "
            f"{_PAST_TENSE[later.verb]} {ending}"
        )
        ledger.note_hazard("race", message, [earlier.place, later.place])


def _differ(first: Array, second: Array) -> Array:
    """Return where two arrays differ, with all NaNs taken as equal."""
    differs: Array = (first != second) & ((first == first) | (second == second))
    return differs


def _record(record: Array, access: Access, cells: Array, lanes: Array) -> None:
    record[0, cells] = access.time
    record[1, cells] = lanes


def _coordinates(access: Access) -> str:
    return str(access.program[0] if len(access.program) == 1 else access.program)
