"""How long a user waits for a verdict. Not a test: docs/speed.md says how to run it."""

import json
import shutil
import sys
import time
from statistics import median

import pytest
from benchmarks.bench_suite import SCRIPT
from support import CHECKOUT
from support.commands import poolcert, run

EXAMPLES = CHECKOUT / "examples"
FEW = ("--level", "quick", "--max-cases", 200)
RAISING = "import torch\ndef avg_pool2d(x, kernel_size, stride=None):\n    return x.mean(7)\n"


@pytest.fixture(scope="module")
def scripts_seconds(tmp_path_factory):
    start = time.perf_counter()
    assert run(sys.executable, "-c", SCRIPT, cwd=tmp_path_factory.mktemp("script")).returncode == 0
    return time.perf_counter() - start


@pytest.fixture
def show(capsys, request, scripts_seconds):
    def printed(seconds):
        with capsys.disabled():
            ratio = seconds / scripts_seconds
            print(f"\n{request.node.name}: {seconds:.2f} s, or {ratio:.3f}× the script's time")

    return printed


def timed(folder, *arguments, status=0):
    """Return the seconds of the whole command, and its lines of JSON."""
    start = time.perf_counter()
    done = poolcert("certify", *arguments, "--json", cwd=folder)
    assert done.returncode == status, done.stdout
    return time.perf_counter() - start, list(map(json.loads, done.stdout.splitlines()))


def edited(example, folder, old, new):
    text = (EXAMPLES / example).read_text()
    assert old in text
    (path := folder / example.rpartition("/")[2]).write_text(text.replace(old, new))
    return path


@pytest.mark.parametrize("flags", [("--no-coverage",), ()], ids=["no counts", "counts"])
def test_new_cuda_extension(tmp_path, show, flags):
    unseen = f"TILE = 256, UNSEEN = {time.time_ns() % 2**31}"
    show(timed(tmp_path, edited("cuda_module.py", tmp_path, "TILE = 256", unseen), *FEW, *flags)[0])


def test_further_torch_function(tmp_path, show):
    (tmp_path / "kernels").mkdir()
    for number in range(6):
        shutil.copy(EXAMPLES / "torch_function.py", tmp_path / f"kernels/k{number}.py")
    _, (_first, *further) = timed(tmp_path, "kernels", *FEW)
    show(median(line["seconds"] for line in further))


def test_kernel_that_always_raises(tmp_path, show):
    (tmp_path / "k.py").write_text(RAISING)
    show(timed(tmp_path, "k.py", status=1)[0])


@pytest.mark.parametrize("seconds", [20, 60])
@pytest.mark.parametrize("limit", ["width", "width - 1"], ids=["right", "wrong"])
def test_time_limit_in_triton(tmp_path, show, seconds, limit):
    kernel = edited("triton_kernel.py", tmp_path, "cell < width", f"cell < {limit}")
    show(timed(tmp_path, kernel, "--time", seconds, status=limit != "width")[0])


def test_case_of_a_shader_with_sizes_as_defines(tmp_path, show):
    edited(
        "shader/max_pool.comp",
        tmp_path,
        "uniform ivec2 x_size,",
        "const ivec2 x_size = ivec2(SIZE);\nuniform ivec2",
    )
    adapter = edited("shader/adapter.py", tmp_path, '            "x_size": x.shape[2:],\n', "")
    program = 'Shader("max_pool.comp", {"SIZE": x.shape[2:]}).run'
    adapter.write_text(adapter.read_text().replace("MAX_POOL.run", program))
    seconds, (line,) = timed(tmp_path, adapter, *FEW)
    show(seconds / line["counts"]["passed"])
