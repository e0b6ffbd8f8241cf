"""The `pycon` blocks of the README and of docs/ run, and print what they show."""

import doctest
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^( *)```pycon\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)


def session(page):
    """The page with all else blanked, so that a failure gives the page's own line number."""
    text, kept = page.read_text(encoding="utf-8"), ""
    for block in BLOCK.finditer(text):
        kept += "\n" * (text.count("\n", 0, block.start(2)) - kept.count("\n")) + block[2]
    return kept


@pytest.mark.parametrize("page", [page for page in PAGES if session(page)], ids=lambda p: p.name)
def test_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    test = doctest.DocTestParser().get_doctest(session(page), {}, page.name, str(page), 0)
    runner = doctest.DocTestRunner(False, False, doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    report = []
    results = runner.run(test, out=report.append)
    assert results.attempted
    assert not results.failed, "".join(report)


def test_no_example_stands_outside_a_pycon_block():
    outside = {page.name: BLOCK.sub("", page.read_text(encoding="utf-8")) for page in PAGES}
    assert [name for name, text in outside.items() if re.search(r"^ *>>> ", text, re.M)] == []
