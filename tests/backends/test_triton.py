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
    text = EXAMPLE.replace("(16, 64, 256)", "(2048,)").replace("(0) * BLOCK", "(0)")
    (tmp_path / "k.py").write_text(text)
    flags = ("--level", "quick", "--time", 10, "--no-coverage", "--fail-fast", "--jobs", 1)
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
