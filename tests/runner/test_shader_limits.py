"""A limit of the driver is not the shader's bug, and a shader's own bug is not put down to one."""

import pytest
from support.commands import poolcert_here, stored_result
from support.examples import edited

from poolcert.conformance import certify

pytestmark = pytest.mark.gl

SMALL = ("--level", "quick", "--max-cases", 40, "--jobs", 0, "--no-coverage")
HUGE_WINDOW = "max_pool/float32/1x1x300x300/ramp.0/kernel=300"
# The gradient of one window, in one invocation.
RESCANNING = """#version 430
layout(local_size_x = 1) in;
layout(std430, binding = 0) buffer X { float x[]; };
layout(std430, binding = 1) buffer DY { float dy[]; };
layout(std430, binding = 2) buffer DX { float dx[]; };
void main() {
    for (int cell = 0; cell < x.length(); cell++) {
        bool wins = true;
        for (int tap = 0; tap < x.length(); tap++) wins = wins && x[tap] <= x[cell];
        dx[cell] = wins ? dy[0] : 0.0;
    }
}
"""
RESCANNING_ADAPTER = """
from poolcert.backends import Backend, Shader

class Mine(Backend):
    def max_pool_backward(self, x, dy, p):
        dx = self.empty(x.shape, x.dtype)
        Shader("k.comp").run({0: x, 1: dy, 2: dx}, groups=1)
        return dx
"""


# A variable of that name keeps the copy that checks indices from compiling.
@pytest.mark.parametrize("declaration", ["", "int poolcert_stray = 0;"])
def test_a_case_past_the_limit_of_loops_is_not_judged(tmp_path, declaration):
    adapter = edited(tmp_path, "shader", "max_pool.comp", "void main", f"{declaration} void main")
    done = poolcert_here("replay", adapter, HUGE_WINDOW, cwd=tmp_path)
    assert (done.returncode, "after 65,535 turns" in done.stdout) == (3, True)


def test_such_cases_are_counted_and_most_of_them_certify_nothing(tmp_path):
    # A case with more than two channels asks for more work groups than llvmpipe has.
    groups = ("math.ceil(y.size / 64)", "math.ceil(y.size / 64) if x.shape[1] <= 2 else 1 << 31")
    adapter = edited(tmp_path, "shader", "adapter.py", *groups)
    done = poolcert_here("certify", adapter, *SMALL, cwd=tmp_path)
    count = stored_result(tmp_path, "shaderexample")["counts"]["over_limit"]
    assert f"not judged: {count} cases, as this device allows" in done.stdout
    assert "work groups" in (tmp_path / "poolcert-report/shaderexample/index.html").read_text()

    adapter.write_text(adapter.read_text().replace("x.shape[1] <= 2", "x.size % 7 == 0"))
    done = poolcert_here("certify", adapter, *SMALL, cwd=tmp_path)
    assert (done.returncode, "most cases met a limit, and were not judged" in done.stdout) == (
        3,
        True,
    )


def test_a_loop_that_only_the_limit_ends_is_a_finding_though_the_answer_is_right(tmp_path):
    # An odd kernel never counts down to 0. The answer does not depend on the loop, but might.
    endless = """uint turns = 0u;
    for (uint i = uint(kernel[0]); element == 0 && i != 0u; i -= 2u) turns += i * turns + 1u;
    y[element] = turns == 123456789u ? 0.0 : best;"""
    changes = ("y[element] = best;", endless)
    adapter = edited(tmp_path, "shader", "max_pool.comp", *changes)
    result = certify(adapter, level="quick", max_cases=30, jobs=1, fail_fast=True)
    assert [finding.title.partition(" when")[0] for finding in result.findings] == [
        "a loop in max_pool.comp runs away"
    ]


@pytest.mark.parametrize(("groups", "status"), [("math.ceil(y.size / 64)", 1), ("1", 3)])
def test_a_loop_may_be_longer_where_one_invocation_has_many_outputs(tmp_path, groups, status):
    endless = """uint turns = 0u;
    for (uint i = uint(kernel[0]); i != 0u; i -= 2u) turns += i * turns + 1u;
    y[element] = float(turns);"""
    adapter = edited(tmp_path, "shader", "max_pool.comp", "y[element] = best;", endless)
    adapter.write_text(adapter.read_text().replace("math.ceil(y.size / 64)", groups))
    case = "max_pool/float32/1x1x20x20/ramp.0/kernel=1"
    assert poolcert_here("replay", adapter, case, cwd=tmp_path).returncode == status


def test_a_gradient_may_scan_the_window_again_for_each_cell(tmp_path):
    (tmp_path / "k.comp").write_text(RESCANNING)
    (tmp_path / "k.py").write_text(RESCANNING_ADAPTER)
    for cells, status in [(20, 0), (400, 3)]:
        case = f"max_pool_backward/float32/1x1x1x{cells}/ramp.0/kernel=1,{cells}"
        assert poolcert_here("replay", "k.py", case, cwd=tmp_path).returncode == status


def test_a_shader_that_never_compiles_stops_the_run_once(tmp_path):
    adapter = edited(tmp_path, "shader", "max_pool.comp", "best = value;", "best = valu;")
    done = poolcert_here("certify", adapter, *SMALL, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.count("max_pool.comp:24: error: `valu' undeclared") == 1


def test_one_that_compiles_only_with_some_defines_is_a_finding(tmp_path):
    edited(tmp_path, "shader", "max_pool.comp", "float best", "float rows[ROWS]; float best")
    per_call = 'Shader("max_pool.comp", {"ROWS": min(p.kernel[0] - 1, 1)}).run'
    adapter = tmp_path / "adapter.py"
    adapter.write_text(adapter.read_text().replace("MAX_POOL.run", per_call))
    done = poolcert_here("certify", adapter, *SMALL, cwd=tmp_path)
    (finding,) = stored_result(tmp_path, "shaderexample")["findings"]
    assert (done.returncode, finding["kind"]) == (1, "error")
    assert finding["title"].startswith("max_pool.comp does not compile")
