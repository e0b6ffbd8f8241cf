"""A source with much unrelated code, or with constants that are hard to resolve."""

import pytest
from support.counting import open_rig

from poolcert.backends import Library
from poolcert.backends.languages import LANGUAGES
from poolcert.conformance.probes.integers import Integers
from poolcert.reports.coverage_claims import file_claim
from poolcert.reports.record import Result
from poolcert.reports.totals import file_totals

rig = pytest.fixture(open_rig, name="rig")
native = pytest.mark.needs("gcc", "gcov")


@pytest.mark.parametrize(
    "definitions",
    [
        "const long n = " + " * ".join(f"s->n[{index}]" for index in range(20)) + ";",
        "\n".join(
            f"#define {a} ({f'{b} + ' * 50}1)" for a, b in zip("nabcdefg", "abcdefgn", strict=True)
        ),
        "#define a (2 ** 64)\n#define b (a ** 64)\n#define c (b ** 64)\n#define n (c ** 64 ** 64)",
        "#define n " + "9" * 5000,
    ],
    ids=["named like a field", "a cycle", "powers", "digits"],
)
def test_constants_that_would_take_for_ever_are_cut_short(definitions):
    integers = Integers([definitions, "#define TILE (4 * 16)"], LANGUAGES["c"])
    assert integers.within("if (i < TILE && i < n)")[0] == 64


@native
def test_the_figures_are_for_the_entered_functions_and_what_they_can_call(rig):
    rig.write("arm.h", "static inline int neon(int n) { return n; }\n")
    source = """
        #ifdef __ARM_NEON__
        #include "arm.h"
        #endif
        int deep(int n) { return n > 3 ? n : -n * 7; }
        int rare(int n) { return deep(n); }
        int unrelated(int n) { return n > 3 ? n : -n * 7; }
        int f(int n) { /* unlike unrelated(n) */
            if (n > 100)
                return rare(n);
            return 0;
        }"""
    rig.run(Library(rig.write("k.c", source)).f, (1,))
    file = rig.file("k.c")
    assert [function.name for function in file.functions if function.counts] == [
        "deep",
        "rare",
        "f",
    ]
    assert (file_totals(file).taken, file_totals(file).total) == (1, 4)
    assert file_claim(Result("k", "certified"), rig.file("arm.h")) == "never entered"


@native
@pytest.mark.needs("gfortran")
def test_do_concurrent_keeps_its_branches_in_a_preprocessed_file(rig):
    source = """
        subroutine f(n) bind(C)
          integer, value :: n
          real :: y(9, 9)
          do concurrent (i = 1:n, &
                         j = 1:2)
            k = i + j
        #ifndef OTHER
            y(i, j) = k
        #else
            y(i, j) = 0
        #endif
          end do
          do concurrent (i = 1:n)
            block
              y(i, 1) = 1
            end block
          end do
          y = 0
        end subroutine"""
    rig.run(Library(rig.write("k.F90", source)).f, (3,))
    branches = {line: sorted(counts) for line, counts in rig.branches("k.F90").items()}
    assert branches == {8: [1, 2, 2, 6], 14: [1, 3]}
