"""Triton kernels run in the interpreter, with their addresses checked and their masks counted."""

import pytest
from support import CHECKOUT
from support.commands import poolcert, stored_result

from poolcert.conformance import reproduce

pytestmark = pytest.mark.needs("torch", "triton")

EXAMPLE = (CHECKOUT / "examples/triton_kernel.py").read_text()
SMALL = ("--level", "quick", "--max-cases", 200, "--max-work", 300)


def certify(folder, text, *flags):
    (folder / "k.py").write_text(text)
    done = poolcert("certify", "k.py", *SMALL, *flags, cwd=folder)
    assert done.returncode != 2, done.stderr
    return stored_result(folder, "avg_pool1d")


def findings(folder, right, wrong):
    assert right in EXAMPLE
    return certify(folder, EXAMPLE.replace(right, wrong), "--no-coverage", "--jobs", 0)["findings"]


def test_the_example_certifies_with_each_outcome_of_its_masks(tmp_path):
    result = certify(tmp_path, EXAMPLE, "--jobs", 1)
    assert (result["verdict"], result["counts"]["passed"]) == ("certified", 200)
    assert "interpreter" in result["environment"]["emulation"]
    (file,) = result["coverage"]
    counts = {one["label"]: one["count"] for line in file["lines"] for one in line["branches"]}
    assert all(counts.values())
    assert {"only `cell < width` is false", "`lane < outputs` is false"} <= set(counts)
    # Lanes that are not stored run past the row in nearly every program.
    assert counts["`cell < width` is false"] < counts["`cell < width` is true"] / 2


def test_a_mask_that_is_off_by_one_is_one_finding_with_its_line(tmp_path):
    (finding,) = findings(tmp_path, "lane < outputs", "lane <= outputs")
    assert finding["kind"] == "memory"
    assert "1 element past the end of" in finding["message"]
    assert "at k.py:" in finding["message"]


def test_a_mask_that_reaches_into_the_next_row_is_one_finding(tmp_path):
    assert len(findings(tmp_path, "cell < width", "cell <= width")) == 1


@pytest.mark.parametrize("block", [16, 256])
def test_each_config_gets_cases(tmp_path, block):
    assert findings(tmp_path, "total / kernel,", f"total / kernel + (BLOCK == {block}),")


def test_and_works_lane_by_lane_as_when_it_is_compiled(tmp_path):
    assert findings(tmp_path, "(cell >= 0) & (cell < width)", "cell >= 0 and cell < width") == []


LAUNCH = EXAMPLE[EXAMPLE.index("    average[") :]
TORCHS = "return torch.nn.functional.avg_pool1d(x.detach(), kernel_size, stride, padding)"


def test_a_launch_that_raises_behind_a_fallback_is_shown(tmp_path):
    broken = LAUNCH.replace("*sizes", "*sizes[1:]").replace("    ", "        ")
    text = EXAMPLE.replace(LAUNCH, f"    try:\n{broken}    except Exception:\n        {TORCHS}\n")
    result = certify(tmp_path, text, "--no-coverage", "--jobs", 0, "--max-cases", 5)

    assert (result["verdict"], result["counts"]["passed"]) == ("incomplete", 0)
    assert any(why.startswith("average raised TypeError") for why in result["ops"][0]["fallbacks"])


def test_a_shortcut_for_small_inputs_promises_no_gradient(tmp_path):
    shortcut = f"    if x.numel() < 40:\n        {TORCHS.replace('.detach()', '')}\n"
    text = EXAMPLE.replace(LAUNCH, shortcut + LAUNCH)
    result = certify(tmp_path, text, "--no-coverage", "--jobs", 0, "--max-cases", 40)

    assert (result["verdict"], len(result["ops"])) == ("certified", 1)
    assert result["counts"]["fell_back"] > 0


def test_a_comment_does_not_change_how_a_file_is_imported(tmp_path):
    top = "# A Backend for poolcert\nimport torch\nassert torch.cuda.is_available()\n"
    result = certify(tmp_path, top + EXAMPLE, "--no-coverage", "--jobs", 0, "--max-cases", 40)
    assert result["verdict"] == "certified"


def test_a_time_limit_leaves_room_for_a_second_block(tmp_path):
    text = EXAMPLE.replace("(16, 64, 256)", "(2048,)").replace("int64) * BLOCK", "int64)")
    (tmp_path / "k.py").write_text(text)
    flags = ("--level", "quick", "--time", 60, "--no-coverage", "--fail-fast", "--jobs", 1)
    done = poolcert("certify", "k.py", *flags, cwd=tmp_path)

    assert done.returncode == 1
    assert "not reached: cases with more than" in done.stdout


def test_a_slow_case_is_no_hang_and_an_endless_loop_is_one(tmp_path):
    (tmp_path / "k.py").write_text(EXAMPLE)
    endless = EXAMPLE.replace("range(kernel)", "range(kernel + (kernel == 6).to(tl.int32) * 10**9)")
    (tmp_path / "endless.py").write_text(endless)
    slow, small = (f"avg_pool/float32/1x1x{n}/ramp.0/kernel={n}/layout=BCW" for n in (3000, 6))

    assert reproduce(tmp_path / "k.py", [slow], isolate=True, timeout=0.6) == 0
    assert reproduce(tmp_path / "endless.py", [small], isolate=True, timeout=0.6) == 1


IDIOMS = """
import torch, triton, triton.language as tl

DEVICE = triton.runtime.driver.active.get_active_torch_device()
SMS = triton.runtime.driver.active.utils.get_device_properties(DEVICE.index)["multiprocessor_count"]

@triton.jit
def total(a, b, y, n, BLOCK: triton.language.constexpr):
    for first in tl.range(tl.program_id(0) * BLOCK, n, tl.num_programs(0) * BLOCK):
        i = first.to(tl.int64) + tl.arange(0, BLOCK)
        tl.atomic_add(y + i, tl.load(a + i, i < n) + tl.load(b + i, i < n), i < n)

@torch.library.custom_op("idioms::add", mutates_args=())
def op(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    assert a.device == DEVICE and a.dtype in (torch.float32, torch.bfloat16)
    with torch.device("cuda"):
        y = torch.zeros(a.shape, dtype=a.dtype)
    with torch.cuda.device_of(a), torch.cuda.stream(torch.cuda.Stream()):
        kernel = total.warmup(a, b, y, y.numel(), BLOCK=64, grid=(1,))
        kernel._init_handles()
        kernel[(SMS, 1, 1)](a, b, y, y.numel(), 64)
    torch.cuda.synchronize()
    return y

class Add(torch.autograd.Function):
    @staticmethod
    def forward(ctx, a, b):
        return torch.compile(op)(*(x.contiguous() for x in torch.broadcast_tensors(a, b)))
"""


def test_everyday_idioms_run(tmp_path):
    (tmp_path / "k.py").write_text(IDIOMS)
    flags = ("--like", "torch.add", "--max-cases", 30, "--no-coverage", "--jobs", 1)
    done = poolcert("certify", "k.py:Add", *SMALL, *flags, cwd=tmp_path)

    assert done.returncode == 0, done.stdout + done.stderr
    assert "runs on: an emulated GPU" in done.stdout
    assert "compiler checked total for sm_80" in done.stdout.replace("\n", " ")
    assert "bfloat16" in str(stored_result(tmp_path, "add")["ops"])


def test_what_the_interpreter_lacks_is_no_finding(tmp_path):
    assembly = 'tl.inline_asm_elementwise("mov.b32 $0, $1;", "=r,r", [total], tl.float32, True, 1)'
    text = EXAMPLE.replace("total / kernel,", f"{assembly} / kernel,")
    (tmp_path / "k.py").write_text(text)
    result = poolcert("certify", "k.py", *SMALL, "--jobs", 0, cwd=tmp_path)
    assert (result.returncode, result.stdout.count("inline PTX cannot be emulated")) == (3, 1)


def test_what_the_driver_lacks_is_no_finding(tmp_path):
    lacking = "triton.testing.do_bench(print); triton.runtime.driver.active.launcher_cls"
    (tmp_path / "k.py").write_text(EXAMPLE.replace("assert x.is_cuda", lacking))
    done = poolcert("certify", "k.py", *SMALL, "--jobs", 0, cwd=tmp_path)
    assert (done.returncode, "launcher_cls is not emulated" in done.stdout) == (3, True)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_device_that_cannot_run_it_is_no_finding(tmp_path, monkeypatch, device):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    (tmp_path / "k.py").write_text(EXAMPLE.replace("assert x.is_cuda", "x = x.cuda()"))
    done = poolcert("certify", "k.py", *SMALL, "--jobs", 0, "--device", device, cwd=tmp_path)
    assert (done.returncode, f"--device {device} was given" in done.stdout) == (3, True)


ON_THE_CPU = """
import os
os.environ["TRITON_INTERPRET"] = "1"
import torch, k
from poolcert.backends import Backend

class Mine(Backend):
    layouts = ("BCW",)

    @classmethod
    def supports(cls, op, p, shapes, dtype):
        return p.pads == ((0, 0),) and p.dilation == (1,) and not (p.ceil_mode or p.auto_pad)

    def avg_pool(self, x, p):
        return k.avg_pool1d(torch.from_numpy(x), *p.kernel, *p.stride).numpy()
"""


def test_an_adapter_that_asks_for_the_interpreter_keeps_its_tensors_on_the_cpu(tmp_path):
    (tmp_path / "k.py").write_text(EXAMPLE.replace("assert x.is_cuda", "pass"))
    (tmp_path / "mine.py").write_text(ON_THE_CPU)
    flags = ("--max-cases", 10, "--no-coverage", "--jobs", 1)
    done = poolcert("certify", "mine.py", *SMALL, *flags, cwd=tmp_path)
    assert (done.returncode, "as TRITON_INTERPRET is set" in done.stdout) == (0, True), done.stdout


def test_a_row_of_only_nan_has_a_position(tmp_path):
    (tmp_path / "k.py").write_text("""
import torch, triton, triton.language as tl

@triton.jit
def kernel(x, y):
    tl.store(y, tl.argmax(tl.load(x + tl.arange(0, 2)), 0))

def argmax(x, dim):
    y = torch.empty((), dtype=torch.int64, device=x.device)
    kernel[(1,)](x, y)
    return y
""")
    case = "argmax_axis/float32/2/literal.0/axes=0/values=nan,nan"
    done = poolcert("replay", "k.py:argmax@torch.argmax", case, cwd=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
