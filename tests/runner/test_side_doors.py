"""No wrong kernel is certified because it fails in an odd way, or at an odd time."""

import hashlib
import math
import os
import subprocess
import sys
from contextlib import ExitStack

import pytest
from support.adapter_files import write_adapter
from support.commands import TINY_RUN, poolcert, poolcert_here, run, stored_result
from support.misbehaving import TOP, adapter, certified

from poolcert.backends.discovery import LoadError
from poolcert.conformance.diagnosis import order_dependence
from poolcert.conformance.execution import worker_process
from poolcert.conformance.runner import last_checks
from poolcert.reports import not_tested


@pytest.fixture(autouse=True)
def few_repeats(monkeypatch):
    """The search for a fault that comes now and then has a test of its own."""
    monkeypatch.setattr(order_dependence, "_REPEATS", 400)


def once(folder, statement, when="True"):
    flag = str(folder / "done")
    condition = f"{when} and not os.path.exists({flag!r})"
    return adapter(folder, f"os.mkdir({flag!r}); {statement}", condition)


def script_status(folder, finding):
    return run(sys.executable, folder / "out" / "mine" / finding.reproducer, cwd=folder).returncode


def test_an_adapter_that_is_edited_during_the_run_is_not_certified(tmp_path):
    path = once(tmp_path, "open(__file__, 'a').write('# edited')")
    before = hashlib.sha256(path.read_bytes()).hexdigest()
    result = certified(path, max_cases=30)

    assert (result.verdict, result.reasons) == ("incomplete", ["mine.py changed during the run"])
    assert result.hashes == {"mine.py": before}


def test_nor_is_one_whose_lazily_imported_helper_is(tmp_path):
    (tmp_path / "helper.py").write_text("")
    path = once(tmp_path, "import helper; open(helper.__file__, 'a').write('# edited')")

    assert certified(path, max_cases=30).changed == ["helper.py"]


@pytest.mark.needs("git")
def test_the_certificate_has_the_hashes_and_the_commit(tmp_path):
    path = write_adapter(tmp_path / "mine.py")
    git = ("git", "-c", "user.name=a", "-c", "user.email=a@example.com")
    for words in (["init"], ["add", "mine.py"], ["commit", "-m", "Add"]):
        assert run(*git, *words, cwd=tmp_path).returncode == 0
    commit = run("git", "rev-parse", "HEAD", cwd=tmp_path).stdout.strip()

    assert certified(path, max_cases=10, out=tmp_path / "out").commit == commit
    page = (tmp_path / "out" / "mine" / "index.html").read_text()
    assert commit in page
    assert hashlib.sha256(path.read_bytes()).hexdigest() in page
    write_adapter(path, "dtypes = ('float64',)")
    assert certified(path, max_cases=10).commit == f"{commit} with changes"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("statement", "words"),
    [("time.sleep(600)", "asleep"), ("sum(iter(int, 1))", "processor"), ("os.abort()", "Abort")],
)
def test_a_hang_or_death_that_does_not_come_back_is_no_pass(tmp_path, statement, words):
    result = certified(once(tmp_path, statement, "p.ceil_mode"), timeout=0.5, max_cases=40)

    assert (result.verdict, result.findings, result.counts.passed) == ("incomplete", [], 40)
    (incident,) = result.unexplained
    assert words in incident.message
    assert "ceil_mode=true" in incident.calls[-1]
    assert incident.calls[-1] in result.reasons[0]


def test_nor_is_one_in_the_worker_that_counts(tmp_path):
    counting = "os.environ.get('LP_NUM_THREADS') == '0'"
    path = once(tmp_path, "os.abort()", counting)
    path.write_text(path.read_text().replace("sources = ()", "sources = None"))
    result = certified(path, max_cases=40)

    assert (result.verdict, len(result.unexplained)) == ("incomplete", 1)


@pytest.mark.slow
def test_a_rare_deadlock_is_not_certified(tmp_path):
    path = adapter(tmp_path, "time.sleep(600)", "os.urandom(1)[0] < 3")
    result = certified(path, timeout=0.3, max_cases=1000, fail_fast=True)

    assert result.verdict != "certified"
    assert "asleep" in "".join(one.message for one in (*result.findings, *result.unexplained))


@pytest.mark.slow
def test_a_sound_backend_is_certified_on_a_machine_whose_cores_are_all_busy(tmp_path):
    work = "end = time.process_time() + 0.15; all(time.process_time() < end for _ in iter(int, 1))"
    path = adapter(tmp_path, f"began = time.monotonic(); {work}; note(began)", "True")
    log = f"open({str(tmp_path / 'took')!r}, 'a')"
    note = f"note = lambda began: print(time.monotonic() - began, file={log})"
    path.write_text(f"{path.read_text()}\n{note}\n")
    cores = os.sched_getaffinity(0)
    with ExitStack() as stack:
        # The workers inherit this, so one core is their whole machine.
        os.sched_setaffinity(0, {min(cores)})
        stack.callback(os.sched_setaffinity, 0, cores)
        for _ in range(5):
            hog = subprocess.Popen(["sh", "-c", "while :; do :; done"], start_new_session=True)
            stack.enter_context(hog)
            stack.callback(hog.kill)
        result = certified(path, timeout=0.4, max_cases=3)

    assert (result.verdict, result.counts.passed) == ("certified", 3)
    assert max(map(float, (tmp_path / "took").read_text().split())) > 0.4


@pytest.mark.slow
@pytest.mark.parametrize(
    ("statement", "kind"), [("ctypes.string_at(0)", "crash"), ("raise OSError('busy')", "error")]
)
@pytest.mark.parametrize("exclusive", [False, True])
def test_a_close_that_fails_is_a_finding(tmp_path, statement, kind, exclusive):
    body = f"exclusive = {exclusive}\ndef close(self):\n    {statement}"
    path = write_adapter(tmp_path / "mine.py", body, top=TOP)
    (finding,) = certified(path, max_cases=10, out=tmp_path / "out").findings

    assert (finding.op, finding.kind) == ("close", kind)
    assert "close()" in finding.message
    assert script_status(tmp_path, finding) == 1


@pytest.mark.slow
def test_a_leak_is_a_finding_with_its_rate_and_its_workers_are_replaced(tmp_path):
    hoard = "self.__dict__.setdefault('kept', []).append(np.ones(1 << 18))"
    path = adapter(tmp_path, f"{hoard}; assert len(self.kept) < 600", "True")
    result = certified(path, max_cases=800, out=tmp_path / "out")

    (finding,) = result.findings
    assert (finding.kind, result.counts.passed) == ("memory", 800)
    assert "leaks about 2.1 MB in each call" in finding.message
    assert script_status(tmp_path, finding) == 1


@pytest.mark.slow
def test_memory_of_poolcerts_own_is_no_leak(tmp_path, monkeypatch):
    """Hundreds of inputs fill the judge's guarded memory, call after call."""
    monkeypatch.setattr(last_checks, "_SUSPICIOUS_GROWTH", -math.inf)
    body = """
    avg_pool = None
    def concat_backward(self, xs, dy, p):
        return reference.concat_backward(xs, dy, p)
    """
    result = certified(write_adapter(tmp_path / "mine.py", body), level="standard", max_cases=1500)

    assert result.verdict == "certified"


def test_growth_that_a_new_process_does_not_show_is_no_leak(tmp_path):
    hoard = "self.__dict__.setdefault('kept', []).append(np.ones(1 << 15))"
    has_had_others = "self.__dict__.setdefault('first', (p, x.shape)) != (p, x.shape)"

    assert certified(adapter(tmp_path, hoard, has_had_others)).verdict == "certified"


def test_a_cache_that_grows_with_each_new_case_is_no_leak(tmp_path):
    path = adapter(tmp_path, "self.__dict__.setdefault(repr(p), np.ones(1 << 15))", "True")

    assert certified(path).verdict == "certified"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("itself", "trigger"),
    [
        ("raise RuntimeError('illegal address')", "p.ceil_mode"),
        ("pass", "p.ceil_mode"),
        ("pass", "p.ceil_mode and max(p.dilation) > 1"),
    ],
)
def test_a_case_that_spoils_the_process_is_one_finding(tmp_path, itself, trigger):
    body = f"""
    def avg_pool(self, x, p):
        if "SPOILED" in os.environ:
            raise RuntimeError("illegal address")
        if {trigger}:
            os.environ["SPOILED"] = "1"
            {itself}
        return reference.avg_pool(x, p)
    """
    result = certified(write_adapter(tmp_path / "mine.py", body), out=tmp_path / "out")

    (finding,) = result.findings
    assert "then every later call raised RuntimeError: illegal address" in finding.message
    assert "ceil_mode" in finding.traits
    assert ("dilated" in finding.traits) == ("dilation" in trigger)
    assert result.counts.judged == 250
    assert result.counts.failed < 7
    assert script_status(tmp_path, finding) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "body", "top"),
    [
        ("supports()", "@classmethod\ndef supports(cls, *call): time.sleep(600)", ""),
        ("__init__()", "def __init__(self): time.sleep(600)", ""),
        ("environment()", "def environment(self): sum(iter(int, 1))", ""),
        ("the import", "", "time.sleep(600)"),
    ],
)
def test_a_hang_outside_the_ops_names_the_method(tmp_path, monkeypatch, name, body, top):
    monkeypatch.setattr(worker_process, "LEAST_SETUP_SECONDS", 1)
    with pytest.raises(LoadError, match="no answer in 1 s") as raised:
        certified(write_adapter(tmp_path / "mine.py", body, top=TOP + top), timeout=0.1)
    assert f"in {name}, " in str(raised.value)


@pytest.mark.slow
def test_a_narrow_scope_is_part_of_the_verdict(tmp_path):
    body = """
    @classmethod
    def supports(cls, op, p, shapes, dtype):
        return p.kernel == (1, 1) and p.pads == ((0, 0), (0, 0)) and not p.ceil_mode
    """
    write_adapter(tmp_path / "narrow.py", body, name="Narrow")
    write_adapter(tmp_path / "whole.py", name="Whole")
    done = poolcert("certify", "narrow.py", "whole.py", "--level", "quick", cwd=tmp_path)

    assert "narrow: certified (quick; 1 op; narrowed by supports)" in done.stdout
    assert "whole: certified (quick; 1 op)" in done.stdout
    assert stored_result(tmp_path, "narrow")["narrowed_by"] == ["supports"]
    assert stored_result(tmp_path, "whole")["narrowed_by"] == []
    assert stored_result(tmp_path, "whole")["ops_passed"] == 1
    site = tmp_path / "poolcert-report"
    for page in ("index.html", "narrow/badge.svg"):
        assert "1 op · narrowed by supports" in (site / page).read_text()
    first_screen = (site / "narrow" / "index.html").read_text().partition("<h2")[0]
    for words in ("padded", "ceil_mode", "kernel != 1"):
        assert words in first_screen
        assert words in done.stdout


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ("max(p.kernel) <= 5", "max_kernel > 5"),
        ("shapes[0][1] <= 2000", "channels > 2000"),
        ("p.kernel[0] * p.kernel[1] <= 20_000", "taps > 20000"),
        ("sum(shapes[0]) % 3", "some combinations of settings"),
    ],
)
def test_a_limit_that_no_trait_shows_is_named_too(tmp_path, rule, words):
    body = f"@classmethod\ndef supports(cls, op, p, shapes, dtype): return {rule}"
    result = certified(write_adapter(tmp_path / "mine.py", body), max_cases=5, jobs=1)

    assert result.narrowed_by == ["supports"]
    assert not_tested.left_out(result) == [words]


def test_refusals_and_filters_narrow_it_too(tmp_path):
    adapter(tmp_path, "raise Unsupported('no')", "max(p.dilation) > 2")
    done = poolcert_here("certify", "mine.py", *TINY_RUN, "--max-cases", 100, cwd=tmp_path)

    assert "narrowed by refusals" in done.stdout
    assert stored_result(tmp_path, "mine")["narrowed_by"] == ["refusals", "filters"]
