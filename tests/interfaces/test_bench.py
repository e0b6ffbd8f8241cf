"""The benchmark, on tiny layers. No test depends on how long anything takes."""

import json
import os
import sys
from unittest import mock

import pytest
from support.commands import TINY_RUN, poolcert_here

from poolcert.conformance.cli.bench import command
from poolcert.conformance.cli.bench.layers import Broadcasting, Group, Pooling
from poolcert.reports.benchmark import FASTER_PEER, Benchmark, Column, Timing
from poolcert.reports.benchmark_page import write_benchmark

pytest.importorskip("pytest_benchmark")

TINY = (
    Pooling("max", (1, 2, 6, 5), (3, 2, 1)),
    Pooling("avg", (2, 3, 5, 6), (3, 1, 1)),
    Pooling("avg", (1, 2, 3, 3)),
)
OTHER_KINDS = (
    Group("{direction}", [Pooling("max", (1, 2, *[4] * n), (2, 2, 0)) for n in (1, 3)], ["BCHW"]),
    Group("{direction}", [Broadcasting("b", "broadcast_mul", ((2, 3), (3,)))], ["BCHW"]),
    Group(
        "int8",
        [Pooling(reducer, (1, 3, 6, 4), (2, 2, 0), "int8") for reducer in ("max", "avg")],
        ["BHWC"],
        ["forward"],
    ),
)
ADAPTER = """
from poolcert import reference
from poolcert.backends import Backend

class Mine(Backend):
    def __init__(self, offset="0", after="0"):
        self.offset, self.calls_left = float(offset), int(after)

    @classmethod
    def supports(cls, op, p, shapes, dtype):
        return op != "max_pool"

    def max_pool(self, x, p):
        raise AssertionError

    def avg_pool(self, x, p):
        self.calls_left -= 1
        return reference.avg_pool(x, p) + self.offset * (self.calls_left < 0)
"""


@pytest.fixture
def bench(tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(ADAPTER)
    monkeypatch.setattr(command, "GROUPS", [Group("{direction}, {layout}", TINY)])
    monkeypatch.setattr(command, "BUILT_IN", ("numpy",))

    def run(*args):
        with mock.patch.dict(os.environ):
            return poolcert_here("bench", "--seconds", "1e-4", "--out", "out", *args, cwd=tmp_path)

    return run


@pytest.fixture
def without_peers(monkeypatch):
    for peer in ("torch", "onnxruntime"):
        monkeypatch.setitem(sys.modules, peer, None)


def timings(folder):
    return json.loads((folder / "out/benchmark/timings.json").read_text())["timings"]


def test_the_peers_pass_the_judge_on_each_kind_of_layer(bench, tmp_path, monkeypatch):
    for peer in ("torch", "onnx", "onnxruntime", "ai_edge_litert"):
        pytest.importorskip(peer)
    monkeypatch.setattr(command, "GROUPS", [*command.GROUPS, *OTHER_KINDS])
    done = bench()
    assert done.returncode == 0, done.stdout + done.stderr
    timed = [one["column"] for one in timings(tmp_path) if one["best"]]
    counts = {name: timed.count(name) for name in timed}
    assert counts == {"numpy": 20, "torch": 18, "onnxruntime": 8, "litert": 2, "copy": 20}
    assert FASTER_PEER in done.stdout


@pytest.mark.usefixtures("without_peers")
def test_only_a_right_result_gets_a_time(bench, tmp_path):
    done = bench("mine.py", "mine.py,offset=1", "mine.py,offset=1,after=1")
    assert done.returncode == 1
    average = {one["column"]: one for one in timings(tmp_path) if one["layer"] == TINY[1].name}
    assert average["mine"]["rounds"] >= 5
    assert average["mine,offset=1"]["best"] is None
    assert average["mine,offset=1,after=1"]["best"] is None
    assert "wrong, so not timed: mine,offset=1 on avg k3 s1 p1" in done.stdout
    assert "after repeated calls" in done.stdout


@pytest.mark.usefixtures("without_peers")
def test_what_is_missing_or_refused_is_noted_and_is_no_failure(bench, tmp_path):
    done = bench("mine.py", "--cpu-time")
    assert done.returncode == 0
    assert "torch was skipped: torch is not installed" in done.stdout
    assert "these are processor times" in done.stdout
    assert "refused: outside its scope" in done.stdout
    assert {one["section"] for one in timings(tmp_path)} == {"forward, BCHW"}


@pytest.mark.slow
@pytest.mark.usefixtures("without_peers")
def test_the_index_links_both_whichever_ran_first(bench, tmp_path):
    bench("mine.py")
    poolcert_here("certify", "mine.py", *TINY_RUN, "--jobs", "0", "--out", "out", cwd=tmp_path)
    after_certify = (tmp_path / "out/index.html").read_text()
    bench("mine.py")
    for index in (after_certify, (tmp_path / "out/index.html").read_text()):
        assert 'href="benchmark/index.html"' in index
        assert 'href="mine/index.html"' in index


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--op", "concat"], "op='concat'"),
        (["--seconds", "0"], "must be positive"),
        (["numpy,fast=1"], "no option 'fast'"),
        (["nunpy"], "did you mean 'numpy'"),
    ],
)
def test_a_wrong_call_exits_2(bench, args, message):
    done = bench(*args)
    assert done.returncode == 2
    assert message in done.stderr


def sample(name="mine"):
    times = {name: (1, 4, None), "a": (2, 64, 1), "b": (8, 32, 1)}
    columns = [Column(name, "backend"), Column("a", "peer"), Column("b", "peer")]
    rows = [
        Timing("forward", f"layer {layer}", column, time, cores=2.0 * (column == "b"))
        for column, row in times.items()
        for layer, time in enumerate(row)
    ]
    return Benchmark(columns, rows, "a machine")


def test_the_faster_peer_is_chosen_layer_by_layer():
    (section,) = sample().sections()
    assert section.speed_text("mine", FASTER_PEER) == "4.00× (2 of 3)"


def test_a_second_thread_is_pointed_out():
    assert sample().notes() == ["b used more than one thread"]


def test_names_stay_text_in_the_chart(tmp_path):
    page = write_benchmark(sample("<b>"), tmp_path).read_text()
    assert "&lt;b&gt;</text>" in page
    assert "<b>" not in page
