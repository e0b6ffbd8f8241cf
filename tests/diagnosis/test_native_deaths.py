"""Native code that crashes or aborts: the finding has the author's line, and a refusal is none."""

import pytest

from poolcert.conformance import certify
from poolcert.conformance.execution.last_words import cause_of_death
from poolcert.reports.coverage_claims import coverage_claim

pytestmark = pytest.mark.needs("gcc", "addr2line")

ADAPTER = """
import numpy as np
from poolcert.backends import Backend, Library

LIB = Library("{name}", flags="-O1")

class K(Backend):
    validates = {validates}

    def reshape(self, x, p):
        try:
            shape, is_valid = p.output_shape(x.shape), True
        except ValueError:
            shape, is_valid = (), False
        one = np.zeros(1, np.float32)
        LIB.check(int(is_valid), x.ndim, one)
        return np.asarray(x.reshape(shape, order=p.order) * one[0])
"""
C = """#include <assert.h>
#include <stdlib.h>
void (*unset)(void);
void check(int is_valid, int rank, float *one) {{
    {}
    *one = 1;
}}"""
FORTRAN = """subroutine check(is_valid, rank) bind(C)
  integer, value :: is_valid, rank
  {}
end subroutine"""


def run(folder, statement, validates=False, name="k.c", **flags):
    (folder / name).write_text((C if name == "k.c" else FORTRAN).format(statement))
    (folder / "adapter.py").write_text(ADAPTER.format(name=name, validates=validates))
    return certify(folder / "adapter.py", level="quick", max_cases=150, jobs=1, **flags)


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("unset();", "calls a null function pointer at k.c:5"),
        ("assert(rank < 0);", "aborts at k.c:5: check: Assertion `rank < 0' failed."),
        ("exit(3);", "the process exited with status 3 at k.c:5"),
    ],
)
def test_a_death_is_one_finding_with_its_line(tmp_path, statement, message):
    (finding,) = run(tmp_path, statement, no_coverage=True).findings
    assert (finding.message, finding.backtrace) == (message, ["k.c:5 in check"])


def test_a_function_that_crashes_is_not_called_never_entered(tmp_path):
    claim = coverage_claim(run(tmp_path, "unset();"))
    assert claim.endswith("2 functions entered by no surviving case")


@pytest.mark.needs("gfortran")
def test_so_is_fortran_s_error_stop(tmp_path):
    (finding,) = run(tmp_path, "error stop 'no such rank'", name="k.f90", no_coverage=True).findings
    assert finding.message == "stops the process at k.f90:3: ERROR STOP no such rank"


@pytest.mark.slow
def test_an_abort_refuses_an_invalid_call(tmp_path):
    result = run(tmp_path, "if (!is_valid) abort();", True)
    assert result.verdict == "certified"
    assert "shapes_mismatch" in result.ops[0].traits


@pytest.mark.slow
def test_a_crash_does_not(tmp_path):
    result = run(tmp_path, "if (!is_valid) unset();", True, no_coverage=True)
    assert [finding.kind for finding in result.findings] == ["crash"]


@pytest.mark.parametrize(
    ("log", "is_deliberate"),
    [
        ("free(): invalid pointer\n", False),
        ("*** stack smashing detected ***: terminated\n", False),
        ("terminate called after throwing an instance of 'std::invalid_argument'\n", True),
    ],
)
def test_an_abort_by_the_c_library_is_no_refusal(log, is_deliberate):
    assert cause_of_death(-6, log).is_deliberate == is_deliberate


def test_a_library_s_own_message_is_found_above_its_backtrace():
    log = "/src/ops.c:12: MY_ASSERT(k > 0) failed\n#0 0x1 in my_abort ()\n#1 0x2 in pool ()\n"
    assert cause_of_death(-6, log).message == "aborts at ops.c:12: MY_ASSERT(k > 0) failed"
