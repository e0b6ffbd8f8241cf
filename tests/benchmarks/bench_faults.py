"""What a bug adds to a run at `standard`. Not a test: docs/speed.md says how to run it."""

import time

import pytest
from support import CHECKOUT
from support.commands import poolcert

# Those that need large inputs, and those that took longest to explain at `quick`.
FAULTS = (
    "IndexInSixteenBits",
    "RunningSumCarriesError",
    "UnpoolIndexInSixteenBits",
    "OffsetInPlaneIsInt32",
    "ReciprocalHasFifteenBits",
    "OneSampleCountServesBothAxes",
)
ADAPTER = """
from catalogue import FAULTS
from catalogue.entries import method_of
from power.first_failure import ops_of

fault = FAULTS[{name!r}]
kernel = {kernel}
Mine = type("Mine", (fault,), {{op: method_of(kernel, op) for op in ops_of(fault)}})
"""


def seconds(folder, name, kernel, status):
    (folder / "mine.py").write_text(ADAPTER.format(name=name, kernel=kernel))
    start = time.perf_counter()
    environment = {"PYTHONPATH": CHECKOUT / "tests"}
    done = poolcert("certify", "mine.py:Mine", "--no-coverage", cwd=folder, env=environment)
    assert done.returncode == status, done.stdout + done.stderr
    return time.perf_counter() - start


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_against_the_kernel_that_it_spoils(tmp_path, capsys, name):
    sound = seconds(tmp_path, name, "fault.kernel.__base__", status=0)
    faulty = seconds(tmp_path, name, "fault.kernel", status=1)
    with capsys.disabled():
        print(f"\n{name}: {faulty:.0f} s, or {faulty / sound:.1f}× the sound kernel's time")
