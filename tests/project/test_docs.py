"""The examples in the README and in docs/ work, and print what they show."""

import doctest
import re
import shlex
import sys
from types import ModuleType
from unittest import mock

import pytest
from support import CHECKOUT

from poolcert.conformance.cli import parser
from poolcert.conformance.diagnosis.known_deviations import read_known
from poolcert.conformance.ops import OPS

PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^( *)```pycon\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)


def session(page):
    """The page with all else blanked, so that a failure gives the page's own line number."""
    text, kept = page.read_text(encoding="utf-8"), ""
    for block in BLOCK.finditer(text):
        kept += "\n" * (text.count("\n", 0, block.start(2)) - kept.count("\n")) + block[2]
    return kept


@pytest.mark.parametrize("page", [page for page in PAGES if session(page)], ids=lambda p: p.name)
def test_examples(page, tmp_path, monkeypatch):
    if "import torch" in session(page):
        pytest.importorskip("torch")
    monkeypatch.chdir(tmp_path)
    test = doctest.DocTestParser().get_doctest(session(page), {}, page.name, str(page), 0)
    # In a module, as a user's code is, so that its classes can be pickled.
    monkeypatch.setitem(sys.modules, "example", ModuleType("example"))
    test.globs = vars(sys.modules["example"])
    runner = doctest.DocTestRunner(False, False, doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    report = []
    with mock.patch.dict(OPS):  # an example registers one
        results = runner.run(test, out=report.append)
    assert results.attempted
    assert not results.failed, "".join(report)


def test_no_example_stands_outside_a_pycon_block():
    outside = {page.name: BLOCK.sub("", page.read_text(encoding="utf-8")) for page in PAGES}
    assert [name for name, text in outside.items() if re.search(r"^ *>>> ", text, re.M)] == []


def blocks(language):
    fence = re.compile(rf"^```{language}\n(.*?)^```$", re.MULTILINE | re.DOTALL)
    return [block for page in PAGES for block in fence.findall(page.read_text(encoding="utf-8"))]


def commands():
    for block in blocks("sh") + blocks("yaml"):
        text = re.sub(r"\$\{\{.*?\}\}", "1", block.replace("\\\n", " "))
        yield from re.findall(r"^(?: *- run: )?poolcert (.*)$", text, re.MULTILINE)
        yield from (f"certify {words}" for words in re.findall(r"-s certify -- (.*)", text))


@pytest.mark.parametrize("command", sorted(set(commands())))
def test_each_command_is_one_that_poolcert_takes(command):
    assert parser().parse_args(shlex.split(command, comments=True)).run


@pytest.mark.parametrize("text", [block for block in blocks("toml") if "[[deviation]]" in block])
def test_each_known_deviations_file_is_valid(text, tmp_path):
    (tmp_path / "known.toml").write_text(text, encoding="utf-8")
    assert read_known(tmp_path / "known.toml")


def anchors(page):
    """Return the anchors that GitHub gives to the page's headings."""
    prose = re.sub(r"^```.*?^```$", "", page.read_text(encoding="utf-8"), flags=re.M | re.S)
    headings = re.findall(r"^#+ (.*)$", prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, CHECKOUT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", page.read_text(encoding="utf-8"))
    for path, anchor in links:
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_links_every_page():
    readme = (CHECKOUT / "README.md").read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
