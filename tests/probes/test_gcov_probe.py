"""Counts of C, C++ and Fortran, against ones worked out by hand."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.counting import open_rig

from poolcert.backends import Library
from poolcert.conformance.probes.gcov.novelty import Span

pytestmark = pytest.mark.needs("gcc", "gcov")
rig = pytest.fixture(open_rig, name="rig")


def test_c(rig):
    rig.write("step.h", "static inline int step(int i) {\n return i % 2 ? i : -7;\n}\n")
    source = """
        #include <assert.h>
        #include "step.h"
        int f(int n) {
            int sum = 0;
            assert(n >= 0);
            for (int i = 0; i < n; i++) {
                if (i > 0 && n == 3)
                    sum += step(i);
            }
            switch (n) {
                case 0: return 1;
                case 3: sum++; break;
                default: sum--;
            }
        #ifdef FAST
            if (n > 8) sum = 0;
        #endif
            return sum;
        }
    """
    f = Library(rig.write("k.c", source), "-O3 -s").f
    assert rig.run(f, (0,), (1,), (1,), (3,)) == [1, -1, -1, -5]
    counts = {3: 4, 4: 4, 5: 4, 6: 9, 7: 5, 8: 2, 10: 4, 11: 1, 12: 1, 13: 2, 16: 0, 18: 3}
    assert rig.counts("k.c") == counts
    assert rig.branches("k.c") == {6: [5, 4], 7: [2, 3, 2, 0], 10: [1, 1, 2], 16: [0, 0]}
    witnesses = rig.branches("k.c", "case_id")
    assert (witnesses[7], witnesses[10]) == (["3", "1", "3", None], ["0", "3", "1"])
    assert rig.branches("step.h") == {2: [1, 1]}

    rig.run(f, (3,))
    assert rig.branches("k.c")[10] == [1, 2, 2]


def test_variants_threads_and_parallel_regions_all_count(rig):
    source = """
        inline int odd(int i) { return i & 1; }
        int f(int n) {
            int sum = 0;
        #pragma omp parallel for reduction(+ : sum) num_threads(2)
            for (int i = 0; i < n; i++) {
                if (odd(i))
                    sum += STEP;
            }
            return sum;
        }
    """
    path = rig.write("k.c", source)
    variants = [Library(path, f"-fopenmp -DSTEP={step}") for step in (1, 2, 2)]
    with ThreadPoolExecutor() as threads:
        sums = threads.map(lambda library: library.f(2 * 10**6), variants)
    assert list(sums) == [10**6, 2 * 10**6, 2 * 10**6]
    assert rig.counts("k.c")[7] == 3 * 10**6


@pytest.mark.needs("g++")
def test_cpp_has_no_branches_for_exceptions(rig):
    source = """
        #include <vector>
        template <class T> T clip(T value) {
            if (value > 2)
                return 2;
            return value;
        }
        extern "C" int f(int n) {
            std::vector<int> values(n, 1);
            values.push_back(clip(n));
            values.push_back(clip(n * 0.5));
            int sum = 0;
            for (int value : values)
                sum += value;
            return sum;
        }
    """
    assert rig.run(Library(rig.write("k.cpp", source)).f, (1,), (3,)) == [2, 6]
    assert rig.branches("k.cpp") == {3: [1, 3], 12: [8, 2]}
    counts = rig.counts("k.cpp")
    assert [counts[line] for line in (3, 4, 5, 9, 13, 14)] == [4, 1, 3, 2, 8, 2]
    assert 0 not in counts.values()
    assert [file.path for file in rig.coverage.files()] == ["k.cpp"]


@pytest.mark.needs("gfortran")
def test_fortran_has_only_the_branches_that_were_written(rig):
    source = """
        integer function f(n) bind(C)
          integer, value :: n
          integer, parameter :: Wide = 50 + 3
          integer :: i, values(n)
          values = 2
          f = sum(values)
          do i = 1, n
            if (i == WIDE) then
              f = 0
            else if (i > 1) then
              f = f + 1
            end if
          end do
          if (n < 0) f = 1  ! pragma: no cover
        end function
    """
    assert rig.run(Library(rig.write("k.f90", source)).f, (1,), (3,)) == [2, 8]
    assert rig.branches("k.f90") == {7: [4, 2], 8: [0, 4], 10: [2, 2], 14: [0, 2]}
    counts = rig.counts("k.f90")
    assert [counts[line] for line in (7, 9, 10, 11)] == [6, 0, 4, 2]
    [gap] = rig.gaps("k.f90")
    assert (gap.lines, gap.constants[0], len(gap.comparisons)) == ((8,), 53, 1)


def test_comparisons_gaps_and_exclusions(rig):
    rig.write("sizes.h", "#define WIDE (BASE + 3)\nenum { STEP = 1 << 2 };")
    source = """
        #include "sizes.h"
        int f(int width, int stride) {
            for (int w = width; w < width + 3; w++) {
                if (w == WIDE && stride == STEP)
                    return 1;
            }
            if (width < -9) return 2;  // GCOVR_EXCL_LINE
            if (width > 999) return 3;  // LCOV_EXCL_BR_LINE
            return 0;
        }
    """
    f = Library(rig.write("k.c", source), ["-DBASE=50"]).f
    rig.run(f, (1, 1))
    assert rig.meter.comparisons() == {}
    rig.meter.tracing = True
    rig.run(f, (53, 9), (-2, 1), (51, -1))
    [gap] = rig.gaps("k.c")
    assert (gap.lines, gap.constants[:2], gap.witness) == ((4,), (53, 4), "53 9")
    assert [rig.meter.comparisons()[at] for at in gap.comparisons] == [(-1, 4)]
    lines = rig.lines("k.c")
    assert (lines[7].excluded, lines[8].excluded, lines[8].waived) == (True, False, 2)


def test_a_library_that_is_never_called_shows_as_not_reached(rig):
    Library(rig.write("k.c", "int f(int n) {\n return n % 2 ? n : 7;\n}"))
    assert (rig.counts("k.c"), rig.branches("k.c")) == ({1: 0, 2: 0}, {2: [0, 0]})


def test_what_cannot_be_instrumented_still_runs(rig):
    source = "#ifndef __OPTIMIZE__\n#error needs -O\n#endif\nint f(int n) { return n; }"
    assert Library(rig.write("k.c", source)).f(4) == 4
    assert rig.file("k.c").unmeasured.startswith("cannot be instrumented, which takes gcc")
    assert "needs -O" in rig.file("k.c").unmeasured


def test_only_counters_outside_the_span_are_new():
    span = Span(3)
    vectors = [(0, 0, 0), (2, 2, 0), (7, 7, 0), (3, 2, 0), (10**12, 5, 0), (1, 1, 1), (4, 0, 9)]
    new = [span.grows_by(np.array(vector)) for vector in vectors]
    assert new == [False, True, False, True, False, True, False]
