"""A folder of kernels, its lines of JSON, and what `query` says of the results."""

import json
import re
import shutil
import subprocess

import pytest
from support import CHECKOUT
from support.commands import SMALL_RUN, poolcert, poolcert_here

FLAGS = (*SMALL_RUN, "--no-coverage", "--jobs", 1, "--json")
ADDING = """
from poolcert.backends import Backend
from helper import add

print("a line that is no JSON")

class Adding(Backend):
    def broadcast_add(self, a, b, p):
        return add(a, b)
"""


def certify(folder):
    done = poolcert("certify", "kernels", *FLAGS, cwd=folder)
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    return done.returncode, {line["backend"]: line for line in lines}


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    kernels = folder / "kernels"
    (kernels / "more").mkdir(parents=True)
    (kernels / "adding.py").write_text(ADDING)
    (kernels / "helper.py").write_text("def add(a, b):\n    return a + b\n")
    (kernels / "broken.py").write_text("def (")
    (kernels / "dying.py").write_text("import os\nos._exit(7)\n")
    (kernels / "test_adding.py").write_text("raise SystemExit")
    shutil.copy(CHECKOUT / "examples/ceil_mode_bug.py", kernels / "more/bug.py")
    return folder, *certify(folder)


def test_each_kernel_gets_a_line_in_order_and_the_worst_status_wins(first_run):
    folder, status, lines = first_run
    assert [(name, line["verdict"], line["exit_code"]) for name, line in lines.items()] == [
        ("adding", "certified", 0),
        ("broken", "incomplete", 2),
        ("dying", "incomplete", 2),
        ("more/bug", "failed", 1),
    ]
    assert status == 1
    assert "SyntaxError" in lines["broken"]["reasons"][0]
    assert all((folder / line["report"]).is_file() for line in lines.values())


def test_a_findings_replay_command_fails(first_run):
    folder, _, lines = first_run
    _, *words = lines["more/bug"]["findings"][0]["replay"].split()
    assert poolcert_here(*words, cwd=folder).returncode == 1


def test_the_docs_name_every_field(first_run):
    line = first_run[2]["more/bug"]
    named = re.findall(r"`(\w+)`", (CHECKOUT / "docs/folders.md").read_text(encoding="utf-8"))
    assert {*line, *line["counts"], *line["findings"][0]} <= set(named)


def test_a_second_run_judges_only_what_has_changed(first_run, tmp_path):
    folder, _, before = first_run
    helper = folder / "kernels/helper.py"
    right = helper.read_text()
    helper.write_text(right.replace("+", "-"))
    _, changed = certify(folder)
    assert (changed["adding"]["reused"], changed["adding"]["verdict"]) == (False, "failed")
    assert changed["more/bug"] == before["more/bug"] | {"reused": True}
    helper.write_text(right)
    assert certify(folder)[1]["adding"]["verdict"] == "certified"


def test_a_file_that_native_code_opens_is_watched(tmp_path):
    (tables := tmp_path / "kernels/tables").mkdir(parents=True)
    (tmp_path / "kernels/adding.py").write_text(ADDING)
    (tmp_path / "kernels/helper.py").write_text(
        "import ctypes, os\n"
        "def add(a, b):\n"
        "    return a + b if SIGN == '+' else a - b\n"
        "file = ctypes.CDLL(None).open(f'kernels/tables/{add.__name__}.sign'.encode(), 0)\n"
        "SIGN = os.read(file, 1).decode()\n"
    )
    for sign, verdict, is_reused in [
        ("+", "certified", False),
        ("+", "certified", True),
        ("-", "failed", False),
    ]:
        (tables / "add.sign").write_text(sign)
        line = certify(tmp_path)[1]["adding"]
        assert (line["verdict"], line["reused"]) == (verdict, is_reused)


def signed_by(folder, sign):
    """Write a kernel that is right while the expression `sign` is positive."""
    (kernels := folder / "kernels").mkdir()
    (kernels / "adding.py").write_text(ADDING)
    (kernels / "helper.py").write_text(
        "import ctypes, os, pathlib, subprocess\nfrom poolcert.backends import Library\n"
        f"SIGN = {sign}\ndef add(a, b):\n    return a + b if SIGN > 0 else a - b\n"
    )
    return kernels


@pytest.mark.slow
@pytest.mark.needs("gcc")
@pytest.mark.parametrize("sign", ["int(subprocess.getoutput('cat sign'))", "Library('s.c').sign()"])
def test_a_kernel_that_reads_out_of_sight_is_judged_every_time(tmp_path, sign):
    (signed_by(tmp_path, sign) / "s.c").write_text(
        '#include <stdio.h>\nint sign(void) { return getc(fopen("sign", "r")) != 45; }'
    )
    for text, is_wrong in [("1", False), ("-1", True)]:
        (tmp_path / "sign").write_text(text)
        assert bool(certify(tmp_path)[1]["adding"]["findings"]) == is_wrong


@pytest.mark.slow
@pytest.mark.needs("gcc")
@pytest.mark.parametrize("sign", ["2 - len(os.listdir('src'))", "Library('src/*.c').sign()"])
def test_a_new_file_in_a_listed_folder_is_noticed(tmp_path, sign):
    kernels = signed_by(tmp_path, sign)
    (tmp_path / "src").mkdir()
    (tmp_path / "src/a.c").write_text("__attribute__((weak)) int sign(void) { return 1; }")
    assert not certify(tmp_path)[1]["adding"]["findings"]
    (kernels / "notes.txt").write_text("Nothing lists this folder.")
    assert certify(tmp_path)[1]["adding"]["reused"] is True
    (tmp_path / "src/b.c").write_text("int sign(void) { return -1; }")
    assert certify(tmp_path)[1]["adding"]["verdict"] == "failed"


@pytest.mark.slow
@pytest.mark.needs("gcc")
@pytest.mark.parametrize("sign", ["int(open('now/sign').read())", "Library('now/s.c').sign()"])
def test_a_link_that_comes_to_lead_elsewhere_is_noticed(tmp_path, sign):
    signed_by(tmp_path, sign)
    for value in (1, -1):
        (folder := tmp_path / f"version{value}").mkdir()
        (folder / "sign").write_text(str(value))
        (folder / "s.c").write_text(f"int sign(void) {{ return {value}; }}")
        (tmp_path / "now").unlink(missing_ok=True)
        (tmp_path / "now").symlink_to(folder)
        assert bool(certify(tmp_path)[1]["adding"]["findings"]) == (value < 0)


@pytest.mark.parametrize("exists", ["os.path.isfile('fast')", "pathlib.Path('fast').exists()"])
def test_a_file_that_was_looked_for_is_noticed_when_it_appears(tmp_path, exists):
    signed_by(tmp_path, f"1 - {exists}")
    assert certify(tmp_path)[1]["adding"]["verdict"] == "certified"
    (tmp_path / "fast").touch()
    assert certify(tmp_path)[1]["adding"]["verdict"] == "failed"


@pytest.mark.slow
@pytest.mark.needs("gcc")
def test_a_header_that_comes_to_hide_another_is_noticed(tmp_path):
    kernels = signed_by(tmp_path, "Library('sign.c', flags='-Ifirst -Isecond').sign()")
    (kernels / "sign.c").write_text("#include <sign.h>\nint sign(void) { return SIGN; }")
    for folder, sign in [("second", 1), ("first", -1)]:
        (kernels / folder).mkdir()
        (kernels / folder / "sign.h").write_text(f"#define SIGN {sign}")
        assert certify(tmp_path)[1]["adding"]["reused"] is False
        assert certify(tmp_path)[1]["adding"]["reused"] is True


@pytest.mark.needs("gcc")
def test_a_library_that_another_one_loads_is_watched(tmp_path):
    def build(name, text, *flags):
        (tmp_path / "k.c").write_text(text)
        subprocess.run(
            ["gcc", "-shared", "-fPIC", "k.c", "-o", name, *flags], cwd=tmp_path, check=True
        )

    signed_by(tmp_path, "ctypes.CDLL('./outer.so').outer()")
    build("libsign.so", "int sign(void) { return 1; }")
    build("outer.so", "int sign(void); int outer(void) { return sign(); }", tmp_path / "libsign.so")
    assert certify(tmp_path)[1]["adding"]["verdict"] == "certified"
    build("libsign.so", "int sign(void) { return -1; }")
    assert certify(tmp_path)[1]["adding"]["verdict"] == "failed"


@pytest.mark.parametrize(
    ("condition", "word"),
    [("overhang and not exclude_pad", "failed"), ("not ceil_mode", "passed"), ("3d", "not tried")],
)
def test_a_query_tells_passed_from_not_tried(first_run, condition, word):
    done = poolcert_here("query", condition, "--op", "avg_pool", cwd=first_run[0])
    rows = [re.split(r"  +", row)[1:3] for row in done.stdout.splitlines()[1:]]
    assert ["more/bug", word] in rows
    assert ["adding", "not tried"] in rows


@pytest.mark.parametrize(
    ("condition", "words"),
    [("overhnag", "did you mean 'overhang'"), ("width > 3", "certify --only")],
)
def test_a_query_that_cannot_be_answered_says_why(first_run, condition, words):
    done = poolcert_here("query", condition, cwd=first_run[0])
    assert done.returncode == 2
    assert words in done.stderr
