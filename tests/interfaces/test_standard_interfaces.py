"""Behind each interface, right code certifies, wrong code fails, and a fallback is no pass."""

import json
import sys
import textwrap
from contextlib import suppress
from pathlib import Path

import numpy as np
import onnx
import pytest
from support.commands import poolcert, run

from poolcert import reference
from poolcert.backends import Unsupported
from poolcert.backends.runtimes.onnx_nodes import NODES
from poolcert.backends.runtimes.onnxruntime_backend import OnnxRuntime
from poolcert.conformance.generators.family import Dice
from poolcert.conformance.planning.sampler import find_anchors
from poolcert.conformance.planning.scope import Scope
from poolcert.reference import Broadcast, Pad, Slice

SHORT = ("--level", "quick", "--max-cases", 120, "--no-coverage", "--jobs", 1, "--json")
WITH_TORCH = (pytest.mark.needs("torch"), pytest.mark.slow)

# Each source has a hole for its answer. The ONNX backend knows Add and Sub.
ONNX_BACKEND = """
    import numpy as np
    from onnx.reference import ReferenceEvaluator

    class Prepared:
        def __init__(self, model):
            self.model, self.kind = model, model.graph.node[0].op_type
            if self.kind not in ("Add", "Sub"):
                raise NotImplementedError(self.kind)

        def run(self, inputs):
            a, b = inputs
            if self.kind == "Add":
                return [a + b]
            {}

    def prepare(model, device="CPU"):
        return Prepared(model)
"""
NAMESPACE = """
    import numpy as np

    __array_api_version__ = "2024.12"
    float32 = np.float32

    class Array:
        def __init__(self, values):
            self.values = np.asarray(values)

        def __array__(self, dtype=None, copy=None):
            return self.values

    asarray = Array

    def subtract(a, b):
        a, b = a.values, b.values
        {}
"""
COMPILER = """
    import torch

    def mine(graph, inputs):
        {}
"""
ATEN_KERNEL = """
    import torch

    def subtract(a, b, alpha=1):
        {}

    library = torch.library.Library("aten", "IMPL")
    library.impl("sub.Tensor", subtract, "CPU")
"""
COMPILED = ("torch", "--set", "import=k.py", "--set", "compile=mine", "--max-cases", 16)
OVERRIDDEN = ("torch", "--set", "import=k.py")


def judged(folder, source, answer, *target):
    """Certify the source's subtraction, and return the line of JSON."""
    (folder / "k.py").write_text(textwrap.dedent(source).format(answer))
    flags = (*SHORT, "--op", "broadcast_sub", "--dtype", "float32")
    done = poolcert("certify", *flags, *(target or ["k.py"]), cwd=folder)
    line = json.loads(done.stdout)
    assert line["exit_code"] == done.returncode
    return line


def assert_fails_without_poolcert(line, folder):
    script = (folder / line["findings"][0]["standalone"]).read_text()
    assert "poolcert" not in script
    blocked = "import sys; sys.modules['poolcert'] = None; sys.path.insert(0, '.')\n"
    (folder / "script.py").write_text(blocked + script)
    done = run(sys.executable, "script.py", cwd=folder)
    assert "AssertionError" in done.stderr, done.stderr
    assert done.stdout.startswith("expected")


WRONG = [
    pytest.param(ONNX_BACKEND, "return [np.abs(a - b)]", (), id="onnx"),
    pytest.param(NAMESPACE, "return Array(np.abs(a - b))", (), id="array api"),
    pytest.param(
        COMPILER,
        "return lambda *arrays: [y.abs() for y in graph(*arrays)]",
        COMPILED,
        id="compiler",
        marks=WITH_TORCH,
    ),
    pytest.param(
        ATEN_KERNEL,
        "return torch.add(a, -b).abs()",
        OVERRIDDEN,
        id="aten",
        marks=WITH_TORCH,
    ),
]


@pytest.mark.parametrize(("source", "answer", "target"), WRONG)
def test_wrong_code_fails_and_its_script_shows_that(source, answer, target, tmp_path):
    line = judged(tmp_path, source, answer, *target)
    assert (line["verdict"], line["findings"][0]["kind"]) == ("failed", "value")
    assert_fails_without_poolcert(line, tmp_path)


@pytest.mark.parametrize(
    ("source", "answer", "target"),
    [
        pytest.param(ONNX_BACKEND, "return [a - b]", (), id="onnx"),
        pytest.param(ONNX_BACKEND, "return {'y': a - b}", ("k.py", "--set", "opset=7"), id="old"),
        pytest.param(NAMESPACE, "return Array(a - b)", (), id="array api"),
        pytest.param(
            COMPILER,
            "return lambda *arrays: graph(*arrays)",
            COMPILED,
            id="compiler",
            marks=WITH_TORCH,
        ),
    ],
)
def test_right_code_is_certified(source, answer, target, tmp_path):
    line = judged(tmp_path, source, answer, *target)
    assert line["verdict"] == "certified", line
    assert line["counts"]["passed"] >= 16


@pytest.mark.parametrize(
    ("source", "answer", "target"),
    [
        pytest.param(
            ONNX_BACKEND,
            "return ReferenceEvaluator(self.model).run(None, {'a': a, 'b': b})",
            (),
            id="onnx",
        ),
        pytest.param(NAMESPACE, "return np.asarray(a - b)", (), id="array api"),
        pytest.param(
            COMPILER,
            "try: return {}['a lowering']\n    except KeyError: return graph",
            COMPILED,
            id="compiler",
            marks=WITH_TORCH,
        ),
        pytest.param(
            ATEN_KERNEL.replace("sub.Tensor", "atan2"),
            "return a",
            OVERRIDDEN,
            id="aten",
            marks=WITH_TORCH,
        ),
    ],
)
def test_code_that_leaves_the_work_to_others_is_not_certified(source, answer, target, tmp_path):
    line = judged(tmp_path, source, answer, *target)
    assert (line["verdict"], line["counts"]["passed"]) == ("incomplete", 0), line


@pytest.mark.parametrize(
    ("answer", "kind"),
    [("raise KeyError(a.ndim)", "error"), ("import os; os._exit(3)", "crash")],
)
def test_an_error_and_a_crash_are_no_refusals(answer, kind, tmp_path):
    line = judged(tmp_path, ONNX_BACKEND, answer)
    assert [finding["kind"] for finding in line["findings"]] == [kind]
    assert ("the node was Sub()" in line["findings"][0]["what"]) == (kind == "error")


def test_a_size_that_an_open_model_keeps_is_found(tmp_path):
    answer = "return [np.resize(a - b, vars(self).setdefault('shape', (a - b).shape))]"
    assert judged(tmp_path, ONNX_BACKEND, answer)["findings"][0]["kind"] == "shape"


@pytest.mark.slow
def test_onnxruntimes_own_backend_refuses_what_it_lacks(tmp_path):
    flags = (*SHORT, "--max-cases", 48, "--op", "concat", "--op", "avg_pool", "--skip", "auto_pad")
    line = json.loads(poolcert("certify", "onnxruntime.backend", *flags, cwd=tmp_path).stdout)
    assert line["verdict"] == "certified", line
    assert line["counts"]["unsupported"]  # pads as long as the kernel


def judged_plug_in(folder, node, answer):
    source = Path(__file__).with_name("plug_in_provider.c")
    flags = ("-std=c11", "-shared", "-fPIC", f'-DNODE="{node}"', f"-DANSWER={answer}")
    built = run("gcc", *flags, source, "-o", "tiny.so", cwd=folder)
    assert built.returncode == 0, built.stderr
    return judged(folder, "", "", "onnxruntime", "--set", "library=tiny.so")


@pytest.mark.needs("gcc")
def test_a_right_plug_in_is_certified(tmp_path):
    line = judged_plug_in(tmp_path, "Sub", "a - b")
    assert (line["verdict"], line["counts"]["passed"]) == ("certified", 120), line


@pytest.mark.needs("gcc")
def test_a_wrong_plug_in_fails_and_its_script_shows_that(tmp_path):
    line = judged_plug_in(tmp_path, "Sub", "a < b ? b - a : a - b")
    assert (line["verdict"], line["findings"][0]["kind"]) == ("failed", "value")
    assert_fails_without_poolcert(line, tmp_path)


@pytest.mark.needs("gcc")
def test_a_plug_in_that_leaves_the_node_to_the_cpu_is_not_certified(tmp_path):
    line = judged_plug_in(tmp_path, "Add", "a + b")
    assert (line["verdict"], line["counts"]["passed"]) == ("incomplete", 0), line
    assert "TinyProvider does not take the node" in line["reasons"][0]


def test_a_plug_in_that_is_missing_is_named(tmp_path):
    done = poolcert("certify", "onnxruntime", "--set", "library=none.so", cwd=tmp_path)
    assert done.returncode == 2
    assert "no such library" in done.stderr


WITHOUT_DEFAULTS = {
    "onnx": """
        def prepare(model, device="CPU"):
            (node,) = model.graph.node
            if node.op_type != "ArgMax":
                raise NotImplementedError
            given = {{one.name: one.i for one in node.attribute}}

            class Prepared:
                def run(self, inputs):
                    keepdims = bool(given.get("keepdims", {}))
                    return [inputs[0].argmax(given.get("axis", 0), keepdims=keepdims)]

            return Prepared()
    """,
    "array api": """
        from numpy import asarray, float32

        __array_api_version__ = "2024.12"

        def max(x, /, *, axis=None, keepdims=False):
            return x.max(axis, keepdims=keepdims and (axis is not None or {}))
    """,
}


@pytest.mark.parametrize("interface", WITHOUT_DEFAULTS)
@pytest.mark.parametrize(("default", "verdict"), [(True, "certified"), (False, "failed")])
def test_one_op_is_enough_and_its_defaults_are_tested(interface, default, verdict, tmp_path):
    (tmp_path / "k.py").write_text(textwrap.dedent(WITHOUT_DEFAULTS[interface]).format(default))
    line = json.loads(poolcert("certify", "k.py", *SHORT, cwd=tmp_path).stdout)
    assert line["verdict"] == verdict, line


def test_a_namespace_gets_python_numbers_if_it_takes_them(tmp_path):
    answer = "return Array(b - a if isinstance(a, float) else a - b)"
    source = NAMESPACE.replace("a.values, b.values", '(getattr(x, "values", x) for x in (a, b))')
    line = judged(tmp_path, source, answer, "k.py", "--max-cases", 600)
    assert line["verdict"] == "failed"
    assert_fails_without_poolcert(line, tmp_path)


@pytest.mark.parametrize(
    ("op", "p", "constants"),
    [
        ("broadcast_to", Broadcast((4, 2, 5)), {"shape": [4, 1, 5]}),
        ("pad_axes", Pad(((1, 0), (0, 2))), {"pads": [0, 1, 2, 0], "axes": [1, 0], "value": 0}),
        ("strided_slice", Slice(1, 2, axis=0), {"starts": [1, 0], "ends": [2, 1]}),
        (
            "strided_slice",
            Slice(0, 2, 2, axis=0),
            {"starts": [0, 0], "ends": [1, 2], "axes": [1, 0], "steps": [1, 2]},
        ),
    ],
)
def test_a_node_in_another_form_means_the_same(op, p, constants):
    x = np.float32([[1], [2]])
    backend = OnnxRuntime()
    model, feeds, _ = next(backend._models(op, [x], p))
    given = {one.name: onnx.numpy_helper.to_array(one).tolist() for one in model.graph.initializer}
    assert given == constants
    assert np.array_equal(backend.run(model, feeds)[-1], getattr(reference, op)(x, p))


def test_onnx_settles_which_of_a_tie_wins_an_argmax(tmp_path):
    source = textwrap.dedent(WITHOUT_DEFAULTS["onnx"]).format(True)
    first = 'inputs[0].argmax(given.get("axis", 0), keepdims=keepdims)'
    last = (
        'inputs[0].shape[axis := given.get("axis", 0)] - 1'
        " - np.flip(inputs[0], axis).argmax(axis, keepdims=keepdims)"
    )
    (tmp_path / "k.py").write_text("import numpy as np\n" + source.replace(first, last))
    assert (
        json.loads(poolcert("certify", "k.py", *SHORT, cwd=tmp_path).stdout)["verdict"] == "failed"
    )


def test_a_backend_that_refuses_what_was_asked_for_is_quoted(tmp_path):
    line = judged(tmp_path, ONNX_BACKEND, "raise NotImplementedError('wait for version 2')")
    assert line["verdict"] == "incomplete"
    assert "broadcast_sub: every plain call was refused: wait for version 2" in line["reasons"]


def test_what_an_old_opset_cannot_say_is_out_of_scope(tmp_path):
    flags = (*SHORT, "--op", "roi_align", "--op", "reshape", "--set", "opset=10")
    line = json.loads(poolcert("certify", "onnxruntime", *flags, cwd=tmp_path).stdout)
    assert line["verdict"] == "certified", line
    assert line["counts"]["unsupported"] < 10


@pytest.mark.parametrize("op", sorted(NODES))
def test_onnxs_checker_takes_each_model_in_each_opset(op):
    scope = Scope.of(OnnxRuntime)
    backend = OnnxRuntime()
    models = []
    for case in find_anchors(scope, op, Dice(op))[:12]:
        with suppress(Unsupported):  # such as an unpooling index of -1
            models += [model for model, *_ in backend._models(op, case.arrays(), case.p)]
    assert models
    for model in models:
        onnx.checker.check_model(model)


def test_an_exponent_whose_parity_overflows_is_found(tmp_path):
    (tmp_path / "k.py").write_text(
        "import numpy as np\nfrom numpy import asarray, float64\n"
        "__array_api_version__ = '2023.12'\n"
        "def pow(a, b):\n    return np.where((a == -1) & (b > 2**31), 1.0, a**b)\n"
    )
    done = poolcert("certify", "k.py", *SHORT, "--max-cases", 400, cwd=tmp_path)
    assert json.loads(done.stdout)["verdict"] == "failed"
