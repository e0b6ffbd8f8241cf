"""Verdicts and exit codes, the life of a backend, `list` and `replay`."""

import os
import re
import sys

import pytest
from support.adapter_files import register, write_adapter
from support.commands import SMALL_RUN, TINY_RUN, poolcert, poolcert_here, stored_result

from poolcert import conformance, reference
from poolcert.backends import Backend, discovery
from poolcert.conformance.ops import OPS
from poolcert.reference.profiles import PROFILES

CASE = "avg_pool/float32/1x1x1x{width}/literal.0/kernel=1,1/values={values}"
ONE, TWO = CASE.format(width=1, values="1"), CASE.format(width=2, values="1,2")


def certify(folder, body, *options, jobs=0):
    write_adapter(folder / "mine.py", body)
    done = poolcert_here("certify", "mine.py", *SMALL_RUN, "--jobs", jobs, *options, cwd=folder)
    assert done.returncode != 2, done.stderr
    return done, stored_result(folder, "mine")


def refusing(condition):
    return f"""
    def avg_pool(self, x, p):
        if {condition}:
            raise Unsupported("not today")
        return reference.avg_pool(x, p)
    """


def ruling_out(condition):
    return f"""
    @classmethod
    def supports(cls, op, p, shapes, dtype):
        return not ({condition})
    """


@pytest.mark.parametrize(
    ("body", "options", "reason"),
    [
        ("def __init__(self): raise Unavailable('no NPU')", "", "unavailable: no NPU"),
        ("def avg_pool(self, x, p): raise KeyboardInterrupt", "", "interrupted"),
        ("", "--op avg_pool --op max_pool", "nothing was judged for op max_pool"),
        ("", "--dtype float16", "nothing was judged for dtype float16"),
        ("", "--layout BCHW --layout BHWC", "nothing was judged for layout BHWC"),
        ("", "--profile caffe", "nothing was judged for profile caffe"),
        (ruling_out("True"), "", "nothing was judged for op avg_pool"),
        (
            ruling_out("dtype == 'float16'") + "dtypes = ('float32', 'float16')",
            "",
            "nothing was judged for dtype float16",
        ),
        (refusing("x.size % 8 != 1"), "", "avg_pool: most cases were refused"),
    ],
    ids=["device", "stopped", "op", "dtype", "layout", "profile", "scope", "half", "refusals"],
)
def test_what_was_not_judged_is_not_certified(tmp_path, body, options, reason):
    done, result = certify(tmp_path, body, *options.split())
    assert (done.returncode, result["verdict"], result["findings"]) == (3, "incomplete", [])
    assert reason in done.stdout
    assert (tmp_path / "poolcert-report/index.html").is_file()


def test_a_few_refusals_are_counted_apart_and_made_up_for(tmp_path):
    done, result = certify(tmp_path, refusing("x.size % 7 == 0"))
    assert (done.returncode, result["counts"]["passed"]) == (0, 100)
    assert result["counts"]["unsupported"] > 0


def test_a_narrow_backend_gets_a_full_budget(tmp_path):
    done, result = certify(tmp_path, ruling_out("p.ceil_mode or any(map(any, p.pads))"))
    assert (done.returncode, result["counts"]["passed"]) == (0, 100)
    assert {"ceil_mode", "padded"} <= set(result["ops"][0]["out_of_scope"])


def test_a_finding_outweighs_a_gap(tmp_path):
    body = "def avg_pool(self, x, p): raise IndexError"
    done, result = certify(tmp_path, body, "--op", "avg_pool", "--op", "max_pool")
    assert (done.returncode, result["verdict"]) == (1, "failed")


def test_an_error_outside_any_case_is_no_verdict_on_the_kernel(tmp_path):
    write_adapter(tmp_path / "mine.py", "def environment(self): raise OSError('no driver')")
    done = poolcert_here("certify", "mine.py", "--jobs", 0, cwd=tmp_path)
    assert done.returncode == 3
    assert "OSError: no driver" in done.stderr


def test_a_backend_that_does_not_load_leaves_the_report_of_those_before_it(tmp_path):
    write_adapter(tmp_path / "mine.py")
    (tmp_path / "broken.py").write_text("1 / 0")
    done = poolcert_here("certify", "mine.py", "broken.py", *TINY_RUN, "--jobs", 0, cwd=tmp_path)
    assert done.returncode == 2
    assert "mine" in (tmp_path / "poolcert-report/index.html").read_text()


@pytest.mark.parametrize(("declared", "judged"), [(30, 30), (500, 100)])
def test_the_smaller_max_cases_holds(tmp_path, declared, judged):
    done, result = certify(tmp_path, f"max_cases = {declared}")
    assert result["counts"]["passed"] == judged
    assert f"max cases: {judged}" in done.stdout


_DIARY = """
sources = None

def __init__(self, diary):
    self._diary = diary
    self._note("open")

def close(self):
    self._note("close")

def _note(self, event):
    with open(self._diary, "a") as diary:
        print(event, os.getpid(), file=diary)
"""


def diary_of(folder, body, jobs):
    done, result = certify(folder, body, "--set", "diary=a=b.txt", jobs=jobs)
    assert (done.returncode, result["options"]) == (0, {"diary": "a=b.txt"})
    return [tuple(line.split()) for line in (folder / "a=b.txt").read_text().splitlines()]


def test_each_worker_gets_the_options_and_closes_its_instance(tmp_path):
    diary = diary_of(tmp_path, _DIARY, jobs=1)
    opened = sorted(process for event, process in diary if event == "open")
    assert opened == sorted(process for event, process in diary if event == "close")
    assert len(opened) >= 2  # one to judge, one to count
    assert str(os.getpid()) not in opened


def test_an_exclusive_backend_has_one_instance_at_a_time(tmp_path):
    events = [event for event, _ in diary_of(tmp_path, _DIARY + "exclusive = True", jobs=2)]
    assert len(events) >= 4
    assert events == ["open", "close"] * (len(events) // 2)


@pytest.mark.slow
def test_the_number_of_jobs_does_not_change_the_result(tmp_path):
    body = """
    def avg_pool(self, x, p):
        if x.size % 11 == 0:
            raise Unsupported("not today")
        if max(p.dilation) > 2:
            raise IndexError("too far")
        return reference.avg_pool(x, p) + p.ceil_mode
    """
    results = [certify(tmp_path, body, "--max-cases", 300, jobs=jobs)[1] for jobs in (0, 1, 2)]
    assert {finding["kind"] for finding in results[0]["findings"]} == {"value", "error"}
    for key in ("counts", "findings", "ops"):
        assert results[0][key] == results[1][key] == results[2][key]


@pytest.fixture
def without_egl(monkeypatch):
    monkeypatch.setenv("GLCONTEXT_LINUX_LIBEGL", "libEGL-is-not-installed.so")


@pytest.mark.needs("numba", "moderngl")
@pytest.mark.usefixtures("without_egl")
def test_without_egl_the_default_run_certifies_the_other_two(tmp_path):
    done = poolcert("certify", *TINY_RUN, "--jobs", 0, cwd=tmp_path)
    assert done.returncode == 0
    verdicts = dict(re.findall(r"^(\w+): (certified|failed|incomplete)", done.stdout, re.M))
    assert verdicts == {"numpy": "certified", "numba": "certified", "gl": "incomplete"}
    assert "apt install libegl1 libgl1 libegl-mesa0 libgl1-mesa-dri" in done.stdout


@pytest.mark.needs("numba", "moderngl")
@pytest.mark.usefixtures("without_egl")
def test_without_egl_asking_for_gl_exits_3(tmp_path):
    done = poolcert_here("certify", "gl", "--jobs", 1, cwd=tmp_path)
    assert done.returncode == 3
    assert "apt install libegl1" in done.stdout


def test_without_moderngl_asking_for_gl_exits_3(tmp_path, monkeypatch):
    (tmp_path / "moderngl.py").write_text("raise ModuleNotFoundError(name='moderngl')")
    monkeypatch.syspath_prepend(tmp_path)
    done = poolcert_here("certify", "gl", "--jobs", 1, cwd=tmp_path)
    assert done.returncode == 3
    assert re.search("moderngl is not installed.*pip install", done.stdout)


def test_a_default_run_with_nothing_available_exits_3(tmp_path, monkeypatch):
    write_adapter(tmp_path / "mine.py", "def __init__(self): raise Unavailable('no NPU')")
    monkeypatch.setattr("poolcert.conformance.cli.commands.DEFAULT_BACKENDS", ("mine.py",))
    assert poolcert_here("certify", "--jobs", 0, cwd=tmp_path).returncode == 3


def test_list_shows_what_can_be_named(tmp_path, monkeypatch):
    write_adapter(tmp_path / "npu.py", "def __init__(self): raise Unavailable('no NPU')")
    register(tmp_path, "vendor", "npu:Mine")
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path)])
    # Each backend that is listed costs a process.
    monkeypatch.setattr(discovery, "BUILT_IN", {"numpy": discovery.BUILT_IN["numpy"]})
    done = poolcert_here("list", cwd=tmp_path)
    rows = dict(re.findall(r"^  (\S+) +(.*?) *$", done.stdout, re.M))
    assert done.returncode == 0
    assert re.match(r"\d+ ops: float32", rows["numpy"])
    assert rows["vendor"] == "unavailable: no NPU"
    assert {*OPS, *PROFILES, "overhang", "nan"} <= set(rows)


def test_replay_runs_the_cases_in_order_in_this_process(tmp_path):
    body = """
    def __init__(self, tag):
        self._tag = tag

    def avg_pool(self, x, p):
        print(self._tag, os.getpid(), x.size)
        return x.copy()
    """
    write_adapter(tmp_path / "mine.py", body)
    done = poolcert_here("replay", "mine.py", TWO, ONE, "--set", "tag=call", cwd=tmp_path)
    assert done.returncode == 0
    calls = re.findall(r"^call (\d+) (\d+)", done.stdout, re.M)
    assert calls == [(str(os.getpid()), "2"), (str(os.getpid()), "1")]


@pytest.mark.parametrize(
    ("body", "case_id", "status", "text"),
    [
        (refusing("True"), ONE, 3, "not today"),
        (ruling_out("True"), ONE, 3, "supports() rules it out"),
        ("", ONE.replace("avg_pool", "max_pool"), 2, "mine has no method max_pool"),
        ("", ONE.replace("avg_pool", "avgpool"), 2, "did you mean 'avg_pool'?"),
        ("", "17", 2, "bad case id '17'"),
    ],
    ids=["refused", "out of scope", "other op", "mistyped op", "no id"],
)
def test_replay_says_why_it_judged_nothing(tmp_path, body, case_id, status, text):
    write_adapter(tmp_path / "mine.py", body)
    done = poolcert_here("replay", "mine.py", case_id, cwd=tmp_path)
    assert done.returncode == status
    assert text in done.stdout + done.stderr


class DoublesOnlyForMoves(Backend):
    dtypes = ("float32", "float64")
    avg_pool = staticmethod(reference.avg_pool)
    reshape = staticmethod(reference.reshape)

    @classmethod
    def supports(cls, op, p, shapes, dtype):
        return op == "reshape" or dtype == "float32"


@pytest.mark.parametrize(
    ("dtype", "verdict"), [(None, "certified"), (["float32", "float64"], "incomplete")]
)
def test_a_dtype_of_other_ops_is_missed_only_if_it_was_asked_for(dtype, verdict):
    result = conformance.certify(
        DoublesOnlyForMoves, op="avg_pool", dtype=dtype, level="quick", max_cases=20, jobs=0
    )

    assert (result.verdict, result.dtypes) == (verdict, ["float32"])
