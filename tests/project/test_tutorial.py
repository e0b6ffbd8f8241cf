"""Follows docs/tutorial.md: writes its files, applies its changes, and runs its commands."""

import doctest
import re
import shlex
import sys

import pytest
from support import CHECKOUT
from support.commands import POOLCERT, run

PROGRAMS = {"poolcert": POOLCERT, "python": (sys.executable,)}
LOOSELY = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def side(lines, sign):
    return "".join(line[1:] for line in lines if line.startswith(sign))


@pytest.mark.slow
def test_the_tutorial_prints_what_it_shows(tmp_path):
    page = (CHECKOUT / "docs" / "tutorial.md").read_text(encoding="utf-8")
    statuses = []
    for language, head, body in re.findall(r"^```(\w+)\n[#$] (.*)\n((?s:.*?))^```$", page, re.M):
        if language == "python":
            (tmp_path / head).write_text(body)
        elif language == "diff":
            text, lines = (tmp_path / head).read_text(), body.splitlines(keepends=True)
            assert side(lines, "-") in text
            (tmp_path / head).write_text(text.replace(side(lines, "-"), side(lines, "+")))
        else:
            program, *words = shlex.split(head)
            done = run(*PROGRAMS[program], *words, cwd=tmp_path)
            statuses.append(done.returncode)
            assert doctest.OutputChecker().check_output(body, done.stdout, LOOSELY), done.stdout
    assert statuses == [1, 1, 0, 0, 0, 0]
