"""Triton kernels run in the interpreter, with their addresses checked and their masks counted."""

import pytest
from support import CHECKOUT
from support.commands import poolcert, stored_result

pytestmark = pytest.mark.needs("torch", "triton")

EXAMPLE = (CHECKOUT / "examples/triton_kernel.py").read_text()
SMALL = ("--level", "quick", "--max-cases", 200, "--max-work", 300)


def certify(folder, text, *flags):
    (folder / "k.py").write_text(text)
    done = poolcert("certify", "k.py", *SMALL, *flags, cwd=folder)
    assert done.returncode < 2, done.stderr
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
