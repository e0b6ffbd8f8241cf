import itertools
import tracemalloc

from poolcert.conformance.generators.window_measures import reads_of_taps, sliding_reads
from poolcert.reference import Pool


def test_the_measures_agree_with_a_table_of_taps():
    checked = 0
    numbers = itertools.product((1, 4, 9), (1, 2, 5), (1, 3), (1, 2, 4), (-1, 0, 3), (-2, 0, 6))
    for (size, kernel, stride, dilation, *pads), ceil in itertools.product(numbers, (False, True)):
        p = Pool((kernel,), stride, [pads], dilation, ceil, layout="BCW")
        try:
            (axis,) = p.axes((1, 1, size))
        except ValueError:
            continue
        assert sliding_reads(axis) == reads_of_taps(size, axis.taps()), axis
        checked += 1
    assert checked > 400


def test_many_large_windows_take_little_memory():
    (axis,) = Pool((65_537,), 1, 65_536, layout="BCW").axes((1, 1, 65_537))
    tracemalloc.start()
    try:
        assert sliding_reads(axis).most_readers == 65_537
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()
