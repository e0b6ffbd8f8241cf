"""The op of docs/development.md, from an adapter's file and from an installed package."""

import doctest
import re
import sys

import pytest
from support import CHECKOUT
from support.adapter_files import register
from support.commands import SMALL_RUN, poolcert, run, stored_result

from poolcert.conformance import ops
from poolcert.reference import InvalidParameter

_PAGE = (CHECKOUT / "docs/development.md").read_text(encoding="utf-8")
_EXAMPLES = doctest.DocTestParser().get_examples(_PAGE.replace("```", ""))
ROLL, MINE = re.split(r"(?=class Mine)", "".join(one.source for one in _EXAMPLES[:-2]))
IMPORTS = "import numpy as np\nfrom poolcert.backends import Backend\n"


@pytest.mark.slow
@pytest.mark.parametrize("home", ["adapter", "package"])
def test_workers_scripts_replay_and_known_files_find_it(home, tmp_path):
    (site := tmp_path / "site").mkdir()
    env = {"PYTHONPATH": site}
    (tmp_path / "mine.py").write_text((ROLL if home == "adapter" else IMPORTS) + MINE)
    if home == "package":
        (site / "rolling.py").write_text(ROLL)
        register(site, "roll", "rolling", "poolcert.ops")

    done = poolcert("certify", "mine.py", *SMALL_RUN, cwd=tmp_path, env=env)
    assert done.returncode == 1, done.stderr
    result = stored_result(tmp_path, "mine")
    (finding,) = result["findings"]
    assert finding["call"] == "Roll(shift=-1)"
    assert {file["unmeasured"] for file in result["coverage"]} == {None}

    script = "poolcert-report/mine/findings/1.py"
    assert run(sys.executable, script, cwd=tmp_path, env=env).returncode == 1
    assert poolcert("replay", "mine.py", finding["case_id"], cwd=tmp_path, env=env).returncode == 1
    (tmp_path / "known.toml").write_text(finding["known_entry"])
    again = ("--op", "roll", "--known", "known.toml", *SMALL_RUN)
    assert poolcert("certify", "mine.py", *again, cwd=tmp_path, env=env).returncode == 0


def test_a_package_that_fails_to_import_is_named_and_stops_nothing(tmp_path):
    register(tmp_path, "roll", "absent", "poolcert.ops")
    case = "reshape/float32/2/ramp.0/shape=2"
    done = poolcert("replay", "numpy", case, cwd=tmp_path, env={"PYTHONPATH": tmp_path})
    assert done.returncode == 0
    assert "the ops of absent are left out" in done.stderr


def test_a_built_in_op_cannot_be_replaced():
    with pytest.raises(InvalidParameter, match="no built-in op has"):
        ops.register(ops.OPS["avg_pool"])
