"""A function gets what its API takes: views, `out=`, Python numbers and every dtype."""

from textwrap import dedent

import pytest
from support.commands import forgetting_imports

from poolcert.backends import Backend
from poolcert.backends.errors import LoadError
from poolcert.conformance import certify

WITH_OUT = {"given_out", "strided_out", "in_place"}
torch_only = pytest.mark.needs("torch")


@pytest.fixture
def result_of(tmp_path):
    def certified(text, like, **flags):
        (tmp_path / "k.py").write_text(dedent(text))
        flags = {"level": "quick", "max_cases": 400, "jobs": 0, "no_coverage": True} | flags
        return certify(f"{tmp_path / 'k.py'}:f", like=like, fail_fast=True, **flags)

    with forgetting_imports(tmp_path):
        yield certified


@pytest.mark.parametrize(
    ("body", "traits"),
    [
        ("return np.add(a, b, out=out)", None),
        ("return np.add(a, b)", WITH_OUT),
        ("return np.add(a, b) if out is None else np.add(out * 0, a + b, out=out)", WITH_OUT),
        (
            "return np.add(a, b if isinstance(b, np.ndarray) else int(b > 0), out=out)",
            {"python_scalar"},
        ),
        (
            "return np.add(a.ravel('K').reshape(a.shape), b, out=out)",
            {"transposed", "channels_last", "sliced"},
        ),
    ],
)
def test_numpy_add_with_out(result_of, body, traits):
    result = result_of(f"import numpy as np\ndef f(a, b, out=None):\n    {body}", "numpy.add")
    if traits is None:
        assert result.verdict == "certified"
        assert {"in_place", "small_out", "python_scalar", "int64"} <= set(result.ops[0].traits)
    else:
        assert traits.intersection(result.findings[0].traits)


def test_an_undeclared_dtype_is_tested(result_of):
    text = "def f(a, b):\n    return (a.astype('d') + b).astype(a.dtype)"
    assert result_of(text, "numpy.add").findings[0].dtype == "int64"


@pytest.mark.parametrize(("body", "verdict"), [("a += b", "certified"), ("a = a + b", "failed")])
def test_an_in_place_api_is_judged_by_its_first_operand(result_of, body, verdict):
    text = f"def f(a, b):\n    {body}\n    return a"
    assert result_of(text, "numpy.ndarray.__iadd__").verdict == verdict


@torch_only
@pytest.mark.parametrize(
    ("line", "verdict"),
    [
        ("assert x.is_contiguous()", "certified"),
        ("x.view(-1)", "failed"),
        ("x = x.contiguous(); x = x.as_strided(x.shape, x.stride(), 0)", "failed"),
    ],
)
def test_torchs_views_reach_a_function_unless_it_refuses_them(result_of, line, verdict):
    text = f"""
    import torch

    def f(x, kernel_size: int):
        {line}
        return torch.nn.functional.avg_pool1d(x, kernel_size)
    """
    result = result_of(text, "F.avg_pool1d", op="avg_pool", dtype="float32")
    assert result.verdict == verdict
    assert ("contiguous" in str(result.ops[0].refusals)) == (verdict == "certified")


@torch_only
def test_a_dy_of_stride_0_reaches_a_backward(result_of):
    text = """
    import torch

    class f(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, kernel_size: int):
            ctx.k, ctx.width = kernel_size, x.shape[2]
            return torch.nn.functional.avg_pool1d(x, kernel_size)

        @staticmethod
        def backward(ctx, dy):
            if 0 in dy.stride():
                dy = dy * 2
            dx = dy.repeat_interleave(ctx.k, 2) / ctx.k
            return torch.nn.functional.pad(dx, (0, ctx.width - dx.shape[2])), None
    """
    (finding,) = result_of(text, "F.avg_pool1d", dtype="float32").findings
    (view,) = {"zero_stride", "expanded"}.intersection(finding.traits)
    assert "dy_view" in finding.traits
    assert finding.call.endswith(f"with dy as a view ({view})")


def test_a_write_between_the_elements_of_out_is_found():
    class Clears(Backend):
        call_forms = ("strided_out",)

        def broadcast_add(self, a, b, p, out=None):
            if out is None:
                return a + b
            if out.base.size > out.size:
                out.base[...] = 0
            out[...] = a + b
            return None

    (finding,) = certify(Clears, level="quick", max_cases=200, jobs=0, no_coverage=True).findings
    assert finding.message == "wrote between the elements of out"


def test_call_forms_without_a_parameter_out_are_an_error():
    class Forgets(Backend):
        call_forms = ("in_place",)

        def broadcast_add(self, a, b, p):
            return a + b

    with pytest.raises(LoadError, match="needs a method with the parameter `out`"):
        certify(Forgets, jobs=0)
