"""Functions and modules that imitate a well-known API are certified without an adapter."""

import sys
from textwrap import dedent

import numpy as np
import pytest
from support import CHECKOUT
from support.commands import forgetting_imports, poolcert, poolcert_here, run, stored_result

from poolcert import reference
from poolcert.backends.callables.apis import APIS
from poolcert.backends.discovery import LoadError, find
from poolcert.backends.spec import Spec
from poolcert.conformance import certify
from poolcert.reference import Pool

QUICK = {"level": "quick", "max_cases": 150, "jobs": 0, "no_coverage": True}
EXAMPLE = (CHECKOUT / "examples/torch_function.py").read_text()
torch_only = pytest.mark.needs("torch")


@pytest.fixture
def backend_of(tmp_path):
    def make(text, name=""):
        (tmp_path / "k.py").write_text(dedent(text))
        return find(f"{tmp_path / 'k.py'}{name}")

    with forgetting_imports(tmp_path):
        yield make


@pytest.mark.parametrize(
    ("text", "spec"),
    [
        ("numpy", Spec("numpy")),
        ("a@b/k.py", Spec("a@b/k.py")),
        ("a:b.py", Spec("a:b.py")),
        ("k.py::Mine", Spec("k.py", "Mine")),
        ("a.b:Tensor.pool@torch.nn.AvgPool2d", Spec("a.b", "Tensor.pool", "torch.nn.AvgPool2d")),
        ("k.py:@torch.add", Spec("k.py", like="torch.add")),
        ("exec(python  'k.py:a' (b))", Spec(command="python  'k.py:a' (b)")),
        ("exec()", Spec(command="")),
    ],
)
def test_a_spec_is_read_from_its_text_and_written_back(text, spec):
    assert Spec.parse(text) == spec
    assert str(spec) == text.replace("::", ":")


def test_a_program_cannot_imitate_an_api():
    with pytest.raises(LoadError, match="--exec names a program"):
        Spec(command="./pool").imitating("torch.add")


@pytest.mark.slow
@pytest.mark.parametrize("name", [api.name for api in APIS if api.library == "numpy"])
def test_numpy_is_like_itself(name):
    result = certify(f"numpy:{name.partition('.')[2]}", like=name, **QUICK)
    assert (result.verdict, len(result.ops)) == ("certified", 1), result.findings


@torch_only
@pytest.mark.parametrize(
    ("name", "ops"),
    [
        ("nn.AvgPool2d", 4),
        ("nn.functional.avg_pool1d", 2),
        ("nn.functional.adaptive_max_pool2d", 3),
        ("nn.LPPool1d", 2),
        ("where", 2),
        ("cat", 2),
        ("broadcast_to", 2),
    ],
)
def test_torch_is_like_itself(name, ops):
    result = certify(f"torch:{name}", like=f"torch.{name}", **QUICK | {"dtype": "float32"})
    assert (result.verdict, len(result.ops)) == ("certified", ops), result.findings


@torch_only
def test_return_indices_gives_an_op_of_its_own():
    # Not the gradient, which in torch writes past its buffer for a window of only padding.
    ops = ["max_pool", "max_pool_indices"]
    assert (
        certify("torch:nn.MaxPool1d", like="nn.MaxPool1d", op=ops, **QUICK).verdict == "certified"
    )


def keras_pool(inputs, pool_size, strides=None, padding="valid"):
    """It pads with zeros, where Keras leaves the padding out."""
    p = Pool(
        pool_size, strides, auto_pad="same_upper" if padding == "same" else None, layout="BHWC"
    )
    return reference.max_pool(
        np.pad(inputs, [(0, 0), *p.resolve(inputs.shape).pads, (0, 0)]),
        Pool(p.kernel, p.stride, layout="BHWC"),
    )


def test_a_finding_shows_the_call_in_the_users_terms():
    (finding,) = certify(keras_pool, like="keras.layers.MaxPooling2D", **QUICK).findings
    assert finding.call.startswith("keras_pool(x, pool_size=")
    assert "padding='same'" in finding.call
    assert finding.call in finding.script


@torch_only
@pytest.mark.parametrize(
    ("signature", "words"),
    [
        (
            "x, kernel_size, tile",
            "needs the argument 'tile', and torch.nn.functional.max_pool2d has",
        ),
        ("x, k=2", "has no argument 'kernel_size'"),
    ],
)
def test_a_signature_that_does_not_fit_names_the_argument(backend_of, signature, words):
    with pytest.raises(LoadError, match=words):
        backend_of(f"def max_pool2d({signature}): pass")


def test_an_unknown_api_and_a_missing_one_are_named(backend_of, tmp_path):
    with pytest.raises(LoadError, match="say what it imitates"):
        backend_of("def pool(x, kernel_size): pass", ":pool")
    done = poolcert_here("certify", "k.py:pool", "--like", "torch.nn.AvgPol2d", cwd=tmp_path)
    assert done.returncode == 2
    assert "did you mean 'torch.nn.AvgPool2d'" in done.stderr


@torch_only
def test_code_without_annotations_gets_only_the_forms_that_it_takes(backend_of):
    backend = backend_of("""
        import torch
        def max_pool2d(x, kernel_size):
            return torch.nn.functional.max_pool2d(x, kernel_size + 0)
        def avg_pool2d(x, kernel_size):
            rows, columns = kernel_size
            return torch.nn.functional.avg_pool2d(x.detach(), (rows, columns))
    """)
    shapes = ((1, 1, 6, 6),)
    assert backend.supports("max_pool", Pool(2), shapes, "float32")
    assert not backend.supports("max_pool", Pool((2, 3)), shapes, "float32")
    assert not backend.supports("max_pool", Pool(2, 1), shapes, "float32")
    assert backend.supports("avg_pool", Pool((2, 3)), shapes, "float32")
    assert backend.call_source("avg_pool", Pool(2), shapes) == "avg_pool2d(x, kernel_size=(2, 2))"
    assert hasattr(backend, "max_pool_backward")
    assert not hasattr(backend, "avg_pool_backward")


@torch_only
def test_a_custom_backward_sees_the_gpu_too_and_torch_is_itself_afterwards(backend_of):
    import torch

    backend = backend_of(
        """
        import torch
        class Add(torch.autograd.Function):
            forward = staticmethod(lambda context, a, b: (a.to("cuda") + b.cuda()).to(a.device))
            @staticmethod
            def backward(context, dy):
                assert dy.is_cuda and dy.device.type == "cuda"
                return dy + torch.zeros(1, dtype=dy.dtype, device="cuda:0"), dy
        def add(a, b):
            return Add.apply(a, b)
    """,
        ":add@torch.add",
    )
    assert hasattr(backend, "broadcast_add_backward")
    assert torch.ones(1).device.type == "cpu"
    assert torch.cuda.is_available() == bool(torch.cuda.device_count())


@torch_only
def test_the_example_certifies_and_a_wrong_pad_is_one_finding(tmp_path):
    (tmp_path / "k.py").write_text(EXAMPLE)
    done = poolcert("certify", "k.py", "--level", "quick", "--max-cases", 300, cwd=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "taken for: avg_pool2d as torch.nn.functional.avg_pool2d; it has no ceil" in done.stdout
    assert "100% of branches" in done.stdout

    (tmp_path / "k.py").write_text(
        EXAMPLE.replace("[padding] * 4", "[2 * padding, 0] * 2").replace("avg_pool2d", "pool")
    )
    flags = ("--like", "F.avg_pool2d", "--level", "quick", "--max-cases", 300, "--no-coverage")
    assert poolcert("certify", "k.py:pool", *flags, "--jobs", 0, cwd=tmp_path).returncode == 1
    (finding,) = stored_result(tmp_path, "pool")["findings"]
    assert run(sys.executable, "poolcert-report/pool/findings/1.py", cwd=tmp_path).returncode == 1
    assert (
        poolcert("replay", "k.py:pool", finding["case_id"], *flags[:2], cwd=tmp_path).returncode
        == 1
    )
