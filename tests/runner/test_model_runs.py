"""`--model` adds a network's layers to a run, and reports by their names."""

import os
from unittest import mock

import pytest
from support import CHECKOUT
from support.commands import poolcert, poolcert_here, stored_result
from support.onnx_graphs import node, save_model

from poolcert import reference
from poolcert.backends import Backend, Unsupported
from poolcert.conformance import certify
from poolcert.conformance.runner import engine
from poolcert.conformance.runner.merge_shards import merge

MARKUP = "<b>[red]stem</b>"
NODES = [
    node("AveragePool", "x", "a", name=MARKUP, kernel_shape=[3, 2]),
    node("AveragePool", "x", "b", name="twin", kernel_shape=[3, 2]),
    node("AveragePool", "a", "c", name="second", kernel_shape=[2, 2], strides=[2, 2]),
    node("AveragePool", "c", "d", name="third", kernel_shape=[1, 1]),
    node("AveragePool", "d", "e", name="dilated", kernel_shape=[2, 2], dilations=[2, 2]),
    node("MaxPool", "e", "f", name="max", kernel_shape=[2, 2]),
    node("GatherND", "f", "g", name="transpose"),
]
SHAPE, SECOND_SHAPE, THIRD_SHAPE = (2, 3, 23, 19), (2, 3, 21, 18), (2, 3, 10, 9)
STATUSES = ["failed", "failed", "passed", "refused", "out of scope", "out of scope", "not usable"]


class Correct(Backend):
    sources = ()

    def avg_pool(self, x, p):
        return reference.avg_pool(x, p)


class WrongOnTheStem(Correct):
    @classmethod
    def supports(cls, op, p, shapes, dtype):
        return max(p.dilation) == 1

    def avg_pool(self, x, p):
        if x.shape == THIRD_SHAPE:
            raise Unsupported("no kernel for it")
        return super().avg_pool(x, p) + x.dtype.type(x.shape == SHAPE)


@pytest.fixture
def model(tmp_path):
    return save_model(tmp_path, NODES, ("batch", *SHAPE[1:]), 19)


def certified(backend, **keywords):
    return certify(backend, **{"level": "quick", "max_cases": 60, "jobs": 0, **keywords})


def test_each_layer_has_its_outcome_and_a_finding_its_layers(model, tmp_path):
    assert certified(WrongOnTheStem).verdict == "certified"
    result = certified(WrongOnTheStem, model=model, out=tmp_path / "out")

    assert [layer.status for layer in result.layers] == STATUSES
    assert result.layers[3].reason == "no kernel for it"
    assert [finding.layers for finding in result.findings] == [[MARKUP, "twin"]]
    assert result.counts.failed == result.layers[0].counts.failed == result.layers[1].counts.failed
    page = (tmp_path / "out" / result.backend / "index.html").read_text(encoding="utf-8")
    assert "poolcert has no op like GatherND" in page
    assert "&lt;b&gt;[red]stem" in page
    assert MARKUP not in page


def test_a_layer_comes_up_in_all_that_the_backend_declares(model):
    seen = set()

    class Wide(Backend):
        dtypes, layouts = ("float32", "bfloat16"), ("BCW", "BCHW", "BWHC")
        profiles, sources = ("canonical", "genix"), ()

        def avg_pool_backward(self, x, dy, p):
            if sorted(x.shape) == sorted(SECOND_SHAPE):
                seen.update((x.shape, x.dtype.name, p.profile.name))
            return reference.avg_pool_backward(x, dy, p)

    result = certified(Wide, model=model)
    assert (result.verdict, result.layers[2].ops) == ("certified", ["avg_pool_backward"])
    assert seen == {SECOND_SHAPE, (2, 18, 21, 3), *Wide.dtypes, *Wide.profiles}


def test_the_layers_come_on_top_of_the_level(model):
    result = certified(Correct, model=model, max_cases=None)
    distinct = sum(layer.counts.judged for layer in result.layers[1:])
    assert (distinct, result.counts.judged) == (24, 1_000 + 24)


def test_a_limit_holds_and_the_layers_share_it(model):
    result = certified(Correct, model=model, max_cases=6)
    assert result.counts.judged == 6
    assert [layer.counts.judged for layer in result.layers[:5]] == [1, 1, 1, 1, 0]
    assert result.layers[4].status == "not run"


@pytest.mark.slow
def test_shards_split_the_layers_cases_and_merge_to_the_whole(model):
    whole = certified(WrongOnTheStem, model=model)
    shards = [certified(WrongOnTheStem, model=model, shard=f"{i}/2") for i in (1, 2)]
    (merged,) = merge(shards)
    assert all(shard.counts.failed for shard in shards)
    assert merged.layers == whole.layers
    with pytest.raises(ValueError, match="differ in their model"):
        merge([shards[0], certified(WrongOnTheStem, shard="2/2")])


@pytest.mark.slow
def test_a_crash_is_booked_to_its_layer(model):
    class Dies(Backend):
        sources = ()

        def max_pool(self, x, p):
            if x.shape == (2, 3, 8, 7):
                os._exit(1)
            return reference.max_pool(x, p)

    with mock.patch.dict("poolcert.conformance.diagnosis.tracing._STEPS", crash=0):
        result = certified(Dies, model=model, max_cases=2, jobs=1)
    assert result.layers[5].status == "failed"
    assert [(finding.kind, finding.layers) for finding in result.findings] == [("crash", ["max"])]


@pytest.mark.parametrize("kind", ["Relu", "GlobalMaxPool", "GatherND"])
def test_a_model_of_which_nothing_was_judged_is_incomplete(tmp_path, kind):
    result = certified(Correct, model=save_model(tmp_path, [node(kind)], SHAPE))
    assert result.verdict == "incomplete"
    assert result.reasons == ["nothing was judged for the model net.onnx"]


def test_the_terminal_and_the_record_name_the_layers(model, tmp_path):
    adapter, small = CHECKOUT / "examples/avg_pool.py", ("--max-cases", 20, "--level", "quick")
    done = poolcert_here("certify", adapter, "--model", model, "--jobs", 0, *small, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "model net.onnx, 7 layers: " in done.stdout
    assert MARKUP in done.stdout
    assert stored_result(tmp_path, "plain")["layers"][0]["shapes"] == "2x3x23x19"


@pytest.mark.slow
def test_a_name_that_the_terminal_cannot_show_is_escaped(tmp_path):
    model = save_model(tmp_path, [node("Flatten", name="池")], SHAPE)
    arguments = ("--op", "reshape", "--max-cases", 4, "--level", "quick", "--jobs", 0)
    ascii_only = {"PYTHONIOENCODING": "ascii"}
    done = poolcert("certify", "numpy", "--model", model, *arguments, cwd=tmp_path, env=ascii_only)
    assert "\\u6c60" in done.stdout, done.stderr
    assert stored_result(tmp_path, "numpy")["layers"][0]["name"] == "池"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("cut.txt", "cut.txt, line 1: END AVGPOOL2D is missing"),
        ("cut.onnx", "cut.onnx: not an ONNX model"),
        ("absent.onnx", "absent.onnx: No such file"),
        (".", ".: Is a directory"),
    ],
)
def test_a_bad_file_ends_the_call_before_any_worker_starts(tmp_path, name, message):
    for file in ("cut.txt", "cut.onnx"):
        (tmp_path / file).write_text("AVGPOOL2D\n  INPUT_SHAPE = 4 3 1\n")
    with mock.patch.object(engine, "WorkerPool") as pool:
        done = poolcert_here("certify", "numpy", "--model", name, cwd=tmp_path)
    assert (done.returncode, done.stderr.count("\n"), pool.called) == (2, 1, False)
    assert done.stderr.startswith(f"poolcert: {message}")


@pytest.mark.parametrize(
    ("shape", "sizes", "wanted"),
    [
        (("n", 3, "h", "w"), {"h": 12, "w": 10}, "--size h=N --size w=N"),
        ((None, 3, None, "?"), {"x:2": 12, "x:3": 10}, "--size x:2=N --size x:3=N"),
        (None, {"x:1": 3, "x:2": 12, "x:3": 10}, "--size x:AXIS=N"),
    ],
)
def test_open_sizes_must_be_filled_in(tmp_path, shape, sizes, wanted):
    nodes = [node("AveragePool", kernel_shape=[2, 2])]
    flags = {"level": "quick", "max_cases": 20, "model": save_model(tmp_path, nodes, shape)}

    result = certify(Correct, **flags, jobs=0)
    assert result.verdict == "incomplete"
    assert f"net.onnx leaves sizes open: give {wanted}" in result.reasons
    result = certify(Correct, **flags, size=sizes, jobs=0)
    assert (result.verdict, result.layers[0].shapes) == ("certified", "2x3x12x10")


def test_a_layer_with_fixed_sizes_does_not_stand_in_for_one_with_open_ones(tmp_path):
    nodes = [node("AveragePool", "w", "a", kernel_shape=[2]), node("GlobalAveragePool")]
    path = save_model(tmp_path, nodes, (1, 3, "h", "w"), w=[[[1.0, 2.0]]])
    flags = (
        "--model",
        path,
        "--level",
        "quick",
        "--max-cases",
        40,
        "--op",
        "avg_pool",
        "--jobs",
        0,
    )

    assert poolcert_here("certify", "numpy", *flags, cwd=tmp_path).returncode == 3
    done = poolcert_here("certify", "numpy", *flags, "--size", "H=4", cwd=tmp_path)
    assert (done.returncode, "did you mean 'h'" in done.stderr) == (2, True)
