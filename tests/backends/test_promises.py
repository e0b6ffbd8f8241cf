"""What a callable declares is tested, and a trial call narrows nothing in silence."""

from textwrap import dedent

import pytest
from support.commands import forgetting_imports

from poolcert.backends.discovery import find
from poolcert.conformance import certify
from poolcert.reference import Pool

pytestmark = pytest.mark.needs("torch")

QUICK = {"level": "quick", "max_cases": 120, "jobs": 0, "no_coverage": True, "fail_fast": True}
TOP = "import ctypes\nimport torch\nimport torch.nn.functional as F\nfrom torch import nn\n"


@pytest.fixture
def file_with(tmp_path):
    def write(text):
        (tmp_path / "k.py").write_text(TOP + dedent(text))
        return str(tmp_path / "k.py")

    with forgetting_imports(tmp_path):
        yield write


def with_backward(backward, before=""):
    return f"""
    class Adaptive(torch.autograd.Function):
        forward = staticmethod(lambda context, x, size: F.adaptive_avg_pool1d(x, size))
        @staticmethod
        def backward(context, dy):
            {backward}
    def adaptive_avg_pool1d(x, output_size: int):
        {before}
        return Adaptive.apply(x, output_size)
    """


def pool(body, signature="kernel_size: int", name="avg_pool2d"):
    return f"def {name}(x, {signature}):\n    {body}\n"


AVERAGE = "F.avg_pool2d(x, kernel_size)"
MAXIMUM = "F.max_pool1d(x.detach(), kernel_size, return_indices=True)"
INDEXED = "kernel_size: int, return_indices=False"
WRONG = {
    "a backward that raises": (with_backward("return context.absent"), "AttributeError"),
    "a backward behind one refused trial": (
        with_backward("return None, None, dy", "if output_size == 2: raise NotImplementedError"),
        "gradients",
    ),
    "a backward with an error of its own": (with_backward("raise RuntimeError('lost')"), "lost"),
    "indices behind one assertion": (
        pool(
            f"assert kernel_size != 2 or not return_indices; return {MAXIMUM}[0]",
            INDEXED,
            "max_pool1d",
        ),
        "raised",
    ),
    "a backward that is assigned": (
        with_backward("return context.absent").replace(
            "@staticmethod\n        def backward(context, dy):\n            return",
            "backward = lambda context, dy:",
        ),
        "AttributeError",
    ),
    "an annotated tuple": (
        pool("return F.avg_pool2d(x, kernel_size + 0)", "kernel_size: int | tuple[int, int]"),
        "TypeError",
    ),
    "a tuple that it tests for": (
        pool(
            "return F.avg_pool2d(x, kernel_size[2] if isinstance(kernel_size, tuple) else kernel_size)",  # noqa: E501
            "kernel_size",
        ),
        "IndexError",
    ),
    "indices that are ignored": (pool(f"return {MAXIMUM}[0]", INDEXED, "max_pool1d"), "a pair"),
    "the maxima beside the indices": (
        pool(f"y, i = {MAXIMUM}; return (-y, i) if return_indices else y", INDEXED, "max_pool1d"),
        "expected",
    ),
    "a dtype that it names": (
        pool(f"return x.oops if x.dtype == torch.bfloat16 else {AVERAGE}"),
        "AttributeError",
    ),
    "a conversion that is not undone": (
        pool("return F.avg_pool2d(x.float(), kernel_size)"),
        "has dtype float32",
    ),
    "kwargs that swallow": (pool(f"return {AVERAGE}", "kernel_size, **options"), "expected"),
    "an odd norm": (
        pool(
            "return F.lp_pool1d(x, norm_type + norm_type % 2, kernel_size)",
            "norm_type, kernel_size: int",
            "lp_pool1d",
        ),
        "expected",
    ),
    "a function that another one made": (
        pool(f"return {AVERAGE}") + "max_pool1d = (lambda: lambda x, kernel_size: x)()",
        "shape",
    ),
    "a path for inference": (pool(f"return {AVERAGE} + (not torch.is_grad_enabled())"), "expected"),
}


@pytest.mark.parametrize("name", WRONG)
def test_a_broken_promise_is_a_finding(file_with, name):
    text, words = WRONG[name]
    (finding,) = certify(file_with(text), **QUICK).findings
    assert words in finding.message


@pytest.mark.parametrize(
    ("text", "remark"),
    [
        (with_backward("raise RuntimeError('no support')"), "the gradient is not tested"),
        (with_backward("raise NotImplementedError('forward only')"), "refused: forward only"),
        (
            pool(f"assert not return_indices; return {MAXIMUM}[0]", INDEXED, "max_pool1d"),
            "return_indices is not tested: a trial call raised AssertionError",
        ),
        (
            pool(f"assert x.dtype != torch.float16; return {AVERAGE}"),
            "float16 is not tested: a trial call raised AssertionError",
        ),
        (
            pool("return F.avg_pool2d(x.to(torch.float64), kernel_size).to(torch.float32)"),
            "float16, float64 are not tested: a trial call returned float32",
        ),
        (
            pool(f"torch._check(x.dtype != torch.bfloat16); return {AVERAGE}"),
            "bfloat16 is not tested: a trial call raised RuntimeError",
        ),
        (pool(f"return {AVERAGE}", "kernel_size, /, tile=4"), "tile is never passed"),
    ],
)
def test_what_is_refused_or_not_declared_is_left_out_with_its_reason(file_with, text, remark):
    result = certify(file_with(text), **QUICK)
    assert result.verdict == "certified", result.findings
    assert remark in result.environment["taken for"]


def test_a_trial_that_crashes_leaves_the_feature_to_the_cases(file_with):
    path = file_with(pool(f"x.element_size() == 4 or ctypes.string_at(0); return {AVERAGE}"))
    assert find(path).supports("avg_pool", Pool(2), ((1, 1, 4, 4),), "float16")
    assert certify(path, **QUICK, dtype="float32").verdict == "certified"


MODULE = """
class Model(nn.AvgPool1d):
    '''Not a MaxPool1d.'''
class ModelNew(nn.Module):
    def __init__(self, kernel_size: int):
        super().__init__()
        self.k, self.kept = kernel_size, {{}}
    def forward(self, x):
        y = F.avg_pool1d(x.detach(), self.k)
        return {}
"""


@pytest.mark.parametrize(
    ("answer", "call"),
    [
        ("y + (not self.training)", ".eval()(x)"),
        ("self.kept.setdefault(x.shape, y)", "after a call of the same instance on other values"),
        ("y[: self.kept.setdefault('batch', len(y))]", "on one batch item"),
        ("y.new_zeros(self.kept.setdefault('shape', y.shape)).copy_(y)", "after a call"),
    ],
)
def test_a_module_is_used_again_and_in_eval(file_with, answer, call):
    result = certify(file_with(MODULE.format(answer)), **QUICK)
    assert [call in finding.call for finding in result.findings] == [True]


@pytest.mark.parametrize(
    ("name", "verdict"),
    [("fast_max_pool2d", "incomplete"), ("ref_max_pool2d", "certified")],
)
def test_a_pool_that_was_passed_over_is_named(file_with, name, verdict):
    path = file_with(pool(f"return {AVERAGE}") + pool("return x", name=name))
    result = certify(path, **QUICK)
    assert result.verdict == verdict
    assert (name in "".join(result.reasons)) == (verdict == "incomplete")
    assert certify(f"{path}:avg_pool2d", **QUICK).verdict == "certified"


def test_one_function_of_an_op_does_not_speak_for_another(file_with):
    refusing = pool("raise NotImplementedError", name="avg_pool1d")
    others = pool(f"return {AVERAGE}") + pool(
        "return F.max_pool1d(x, kernel_size)", name="max_pool1d"
    )
    result = certify(file_with(refusing + others), **QUICK)
    assert (
        "nothing was judged for avg_pool1d: each case was refused, or fell back" in result.reasons
    )


def test_a_compiled_function_that_runs_eagerly_is_not_certified(file_with):
    path = file_with("@torch.compile(backend='eager')\n" + pool(f"return {AVERAGE}"))
    result = certify(path, **QUICK | {"jobs": 1, "op": "avg_pool"})

    assert result.verdict == "incomplete"
    assert result.counts.fell_back > 0
    assert "limit on recompiling" in "".join(result.reasons)


@pytest.mark.parametrize(("sign", "verdict"), [("+", "certified"), ("-", "failed")])
def test_a_custom_op_runs_its_cuda_kernel(file_with, sign, verdict):
    path = file_with(f"""
    @torch.library.custom_op("{verdict}::mul", mutates_args=(), device_types="cpu")
    def product(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
        return a * b
    @product.register_kernel("cuda")
    def _(a, b):
        assert a.is_cuda
        return {sign}a * b
    def mul(a, b):
        return product(a, b)
    """)
    # In a worker: a custom op imports Triton, whose LLVM cannot share a process with Mesa's.
    assert certify(f"{path}:mul", like="torch.mul", **QUICK | {"jobs": 1}).verdict == verdict


@pytest.mark.parametrize("device", ["is_cpu", "is_cuda"])
def test_code_with_a_path_for_each_device_is_tested_on_both(file_with, device):
    (finding,) = certify(file_with(pool(f"return {AVERAGE} + x.{device}")), **QUICK).findings
    assert ("with tensors on the CPU" in finding.call) == (device == "is_cpu")


def test_autograd_does_not_answer_for_a_backward_that_no_case_reaches(file_with):
    shortcut = "if x.numel() < 10**9: return F.adaptive_avg_pool1d(x, output_size)"
    result = certify(
        file_with(with_backward("return None, None", shortcut)), **QUICK | {"max_cases": 10}
    )

    assert result.verdict == "incomplete"
    assert list(result.ops[1].fallbacks) == ["its own backward did not run, and autograd answered"]


def test_a_right_backward_in_plain_code_is_certified(file_with):
    text = """
    class Double(torch.autograd.Function):
        forward = staticmethod(lambda context, x: x * 2)
        backward = staticmethod(lambda context, dy: dy * 2)
    def reshape(x, shape):
        return (Double.apply(x.double()) / 2).to(x.dtype).reshape(shape)
    """
    result = certify(file_with(text), like="torch.reshape", dtype="float32", **QUICK)
    assert (result.verdict, len(result.ops), result.counts.fell_back) == ("certified", 2, 0)
