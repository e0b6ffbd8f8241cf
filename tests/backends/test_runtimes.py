"""The adapters for shipping runtimes, their known deviations, and the ONNX model builder."""

import importlib.util
import itertools
import sys

import numpy as np
import pytest
from support import CHECKOUT
from support.commands import poolcert, run, stored_result

from poolcert import reference
from poolcert.backends import OnnxBackend, Unavailable, Unsupported, load
from poolcert.backends.discovery import find
from poolcert.backends.runtimes.onnx_nodes import NODES, node_for
from poolcert.conformance.diagnosis.known_deviations import SHIPPED, read_known
from poolcert.conformance.planning.case_stream import CaseStream
from poolcert.conformance.planning.levels import LEVELS
from poolcert.conformance.planning.scope import Scope
from poolcert.reference import Adaptive, Concat, Mask, Pool, Reshape, Slice, Unpool

PACKAGES = {name: name for name in ("torch", "onnxruntime", "openvino", "jax")}
PACKAGES |= {"onnx-reference": "onnx", "litert": "ai_edge_litert", "tosa": "tosa_tools"}
ROW = np.ones((1, 1, 4), np.float32)


def require(runtime):
    # Without an import, which is the adapter's to make once it has switched telemetry off.
    if importlib.util.find_spec(PACKAGES[runtime]) is None:
        pytest.skip(f"{PACKAGES[runtime]} is not installed")


def certify(runtime, *options, cwd):
    require(runtime)
    done = poolcert("certify", runtime, "--level", "quick", "--jobs", 1, *options, cwd=cwd)
    return done, stored_result(cwd, runtime)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("runtime", "options"),
    [
        ("torch", ("--max-cases", 6000)),
        ("onnxruntime", ("--max-cases", 6000)),
        ("onnx-reference", ("--max-cases", 1500)),
        ("litert", ("--max-cases", 3000)),
    ],
)
def test_a_runtime_is_certified_with_its_known_deviations(runtime, options, tmp_path):
    done, result = certify(runtime, "--known", runtime, *options, cwd=tmp_path)
    assert (done.returncode, result["verdict"]) == (0, "certified"), done.stdout
    assert 0 < result["counts"]["known"] < result["counts"]["passed"] / 5
    assert PACKAGES[runtime].replace("_", "-") in result["environment"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("runtime", "op", "traits"),
    [("torch", "lp_pool", {"overhang"}), ("onnxruntime", "lp_pool", {"auto_pad", "dilated"})],
)
def test_without_them_it_fails_on_its_bugs(runtime, op, traits, tmp_path):
    done, result = certify(runtime, "--op", op, "--max-cases", 300, cwd=tmp_path)
    assert (done.returncode, result["verdict"]) == (1, "failed")
    assert any(traits <= set(finding["traits"]) for finding in result["findings"])


QUANTIZED = ("--op", "quantized_avg_pool", "--op", "quantized_max_pool")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("runtime", "options"),
    [
        ("tosa", ("--max-cases", 3000)),
        *(("litert", (*QUANTIZED, "--set", f"kernels={one}")) for one in ("reference", "xnnpack")),
    ],
)
def test_the_quantized_reference_agrees_bit_for_bit(runtime, options, tmp_path):
    done, result = certify(runtime, *options, cwd=tmp_path)
    found = [(one["kind"], "empty_batch" in one["traits"]) for one in result["findings"]]
    # XNNPACK leaves the height of an empty output unset: by chance, it then answers or raises.
    is_unset_height = "kernels=xnnpack" in options and found == [("shape", True)]
    # It takes no quantised average, so a built-in kernel answers those, which is no pass.
    falls_back = "kernels=xnnpack" in options
    assert done.returncode == (1 if is_unset_height else 3 if falls_back else 0), done.stdout
    assert ("quantized_avg_pool: its kernel answered no case" in done.stdout) == falls_back
    assert result["counts"]["known"] == 0
    assert "integer_mean" not in result["profiles"][runtime]
    (means,) = (op["traits"] for op in result["ops"] if op["op"] == "quantized_avg_pool")
    assert {"negative_half", "positive_half", "odd_zero_point", "int16"} <= set(means)


@pytest.mark.slow
def test_generated_cases_find_that_qnnpack_always_counts_the_padding(tmp_path):
    options = ("--op", "quantized_avg_pool", "--dtype", "uint8", "--set", "engine=qnnpack")
    _, result = certify("torch", *options, "--max-cases", 400, cwd=tmp_path)
    assert any("even without count_include_pad" in one["title"] for one in result["findings"])


@pytest.mark.parametrize("runtime", [name for name in PACKAGES if name != "tosa"])
def test_each_shipped_deviation_has_a_version_and_conditions(runtime):
    entries = read_known(runtime)
    assert entries == read_known(SHIPPED / f"{runtime}.toml")
    assert entries
    page = (CHECKOUT / "docs/runtimes.md").read_text(encoding="utf-8")
    for entry in entries:
        assert entry.signature.symptom.kinds
        assert entry.signature.when
        assert entry.reason.split()[-1].removesuffix(")") in page


def test_a_file_wins_over_the_runtime_of_the_same_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "torch").mkdir()
    assert read_known("torch")
    (tmp_path / "jax").write_text("")
    assert read_known("jax") == ()


@pytest.mark.parametrize("runtime", ["openvino", "jax"])
def test_a_smaller_budget_still_holds_the_trait_pairs(runtime):
    require(runtime)
    scope, level = Scope.of(find(runtime)), LEVELS["standard"]
    budgets = level.budgets(scope.declared.ops, scope.declared.max_cases)
    for op, budget in budgets.items():
        assert len(CaseStream(scope, op, level, 0).survey().opening) <= budget, op


@pytest.mark.parametrize(
    ("runtime", "options"),
    [
        ("torch", {"device": "cuda:99"}),
        ("onnxruntime", {"provider": "Abacus"}),
        ("openvino", {"device": "Abacus"}),
        ("jax", {"device": "abacus"}),
    ],
)
def test_a_missing_device_is_unavailable(runtime, options):
    require(runtime)
    with pytest.raises(Unavailable, match=next(iter(options.values()))):
        load(runtime, **options)


def test_a_setting_is_recorded(tmp_path):
    setting = ("--set", "provider=CPUExecutionProvider")
    done, result = certify(
        "onnxruntime", "--op", "concat", "--max-cases", 60, *setting, cwd=tmp_path
    )
    assert done.returncode == 0, done.stdout
    assert result["options"] == {"provider": "CPUExecutionProvider"}
    assert result["environment"]["provider"] == "CPUExecutionProvider"
    assert result["environment"]["concat"] == "at most 10,000 inputs"


@pytest.mark.parametrize(("limit", "supported"), [(3, True), (2, False), (None, True)])
def test_a_limit_on_the_inputs_of_concat(limit, supported):
    backend = type("Mine", (OnnxBackend,), {"max_inputs": limit})
    assert backend.supports("concat", Concat(), ((1,),) * 3, "float32") == supported


def test_the_base_class_needs_onnx_only_once_it_is_used(tmp_path):
    script = """if True:
        import sys
        sys.modules["onnx"] = None
        from poolcert.backends import OnnxBackend
        print("imported")
        OnnxBackend()
    """
    done = run(sys.executable, "-c", script, cwd=tmp_path)
    assert done.stdout == "imported\n"
    assert "Unavailable: onnx is not installed" in done.stderr


@pytest.mark.parametrize("op", [op for op in NODES if hasattr(OnnxBackend, op)])
def test_models_pass_the_checker_of_onnx(op):
    onnx = pytest.importorskip("onnx")
    from poolcert.backends.runtimes.onnx_models import build_model

    cases = CaseStream(Scope.of(OnnxBackend), op, LEVELS["quick"], 0).cases()
    for case in itertools.islice((one for one in cases if "skipped_index" not in one.traits), 20):
        model, feeds = build_model(case.op, case.arrays(), case.p)
        onnx.checker.check_model(model, full_check=True)
        assert list(feeds) == [value.name for value in model.graph.input]


@pytest.mark.parametrize(
    ("op", "arrays", "p", "reason"),
    [
        ("l2_pool", [ROW], Pool(2, layout="BCW"), "no operator"),
        ("avg_pool", [ROW], Pool(1, layout="BWC"), "channels first"),
        ("avg_pool", [ROW], Pool(2, pads=-1, layout="BCW"), "negative pad"),
        ("max_pool", [ROW.astype(np.int32)], Pool(2, layout="BCW"), "of int32"),
        ("lp_pool", [ROW], Pool(2, norm=1.5, layout="BCW"), "integer norm"),
        ("adaptive_avg_pool", [ROW], Adaptive(2, "BCW"), "global pooling"),
        ("max_unpool", [ROW, np.full(ROW.shape, -1)], Unpool(8, "BCW"), "index of -1"),
        ("strided_slice", [ROW], Slice(-5, None, -1, axis=2), "unlike numpy"),
        ("pack_mask", [ROW], Mask(None), "needs a mask"),
        ("reshape", [ROW], Reshape(4, "F"), "row-major"),
    ],
)
def test_what_onnx_cannot_state_is_refused(op, arrays, p, reason):
    with pytest.raises(Unsupported, match=reason):
        node_for(op, arrays, p)


@pytest.mark.parametrize("runtime", ["torch", "onnxruntime", "onnx-reference"])
@pytest.mark.parametrize("size", [2, 3, 7])
def test_unpooling_reaches_a_size_on_either_side_of_the_input(runtime, size):
    require(runtime)
    x, indices = np.array([[[1, 2, 2], [3, 3, 4]]], np.float32), np.array([[[0, 1, 1], [1, 1, 0]]])
    p = Unpool(size, "BCW")
    assert np.array_equal(
        load(runtime).max_unpool(x, indices, p), reference.max_unpool(x, indices, p)
    )
