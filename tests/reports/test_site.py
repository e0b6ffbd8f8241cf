import re
import tomllib
from urllib.parse import urldefrag, urlparse
from urllib.request import url2pathname

import pytest
from support import CHECKOUT
from support.sample_results import (
    CASE_ID,
    certified_result,
    failed_result,
    hostile_result,
    kernel_source,
    ranked_result,
    wide_result,
)

from poolcert.conformance import certify
from poolcert.conformance.planning.declaration import everything
from poolcert.conformance.planning.meanings import meanings
from poolcert.reference.profiles import CHOICES
from poolcert.reports.benchmark import Benchmark, Column, Timing
from poolcert.reports.benchmark_page import write_benchmark
from poolcert.reports.layout import source_page
from poolcert.reports.listing import listing
from poolcert.reports.pages import write_site
from poolcert.reports.record import Deviation, Result, SourceFile

in_browser = pytest.mark.needs("playwright", "chromium")

# The rows that could be read only by scrolling sideways.
CUT_OFF = """[...document.querySelectorAll(".scroll")]
    .filter(box => box.scrollWidth > box.clientWidth).map(box => box.innerText)"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    wrapper = certified_result("wrapper", adapter_only="torch is a binary wheel")
    wrapper.coverage.append(SourceFile("fast.cu", text="int a;\n", unmeasured="it is CUDA"))
    unavailable = Result("gl", "incomplete", reasons=["install libegl1"])
    results = [failed_result(), wrapper, unavailable, wide_result(), hostile_result()]
    ranked = ranked_result()
    ranked.meanings = meanings(everything(["canonical"]))
    folder = write_site([*results, ranked], tmp_path_factory.mktemp("site")).parent
    times = [
        Timing("forward", "ResNet", "mine", 0.001),
        Timing("forward", "ResNet", "torch", 0.004),
    ]
    columns = [Column("mine", "backend"), Column("torch", "peer")]
    write_benchmark(Benchmark(columns, times, "a machine"), folder)
    return folder


@pytest.fixture(scope="module")
def runtime_site(tmp_path_factory):
    """A real run, since what it leaves out has to reach the record as well as the page."""
    pytest.importorskip("onnxruntime")
    ops = ["adaptive_avg_pool"]
    result = certify("onnxruntime", level="quick", op=ops, max_cases=10, jobs=1)
    return write_site([result], tmp_path_factory.mktemp("runtime")).parent


def visit(page, path):
    page.goto(path.as_uri())


def texts(page, selector):
    page.wait_for_selector(selector)
    return [" ".join(text.split()) for text in page.locator(selector).all_inner_texts()]


def tab_to(page, selector):
    for _ in range(60):
        page.keyboard.press("Tab")
        if page.evaluate("selector => document.activeElement.matches(selector)", selector):
            return
    pytest.fail(f"Tab does not reach {selector}")


def test_every_choice_of_a_profile_has_a_meaning():
    words = meanings(everything([]))
    choices = [f'{key}="{choice}"' for key, some in CHOICES.items() for choice in some[1:]]
    assert [choice for choice in choices if choice not in words] == []


def test_lines_get_their_states_and_gaps():
    rows = listing(kernel_source())
    states = {row.number: row.state for row in rows}
    expected = ["", "partial", "uncovered", "excluded", "covered"]
    assert [states[number] for number in (3, 5, 6, 8, 9)] == expected
    assert [row.number for row in rows if row.starts_gap] == [5, 14]


@pytest.mark.parametrize("language", ["python", "glsl", "c", "cpp", "fortran", "unheard-of"])
@pytest.mark.parametrize("ending", ["", "\r\n"])
def test_highlighting_keeps_every_line_in_its_place(language, ending):
    text = '\n\n/* a\r\n\x0c b */ """c\nd"""\nlast < 1' + ending
    rows = listing(SourceFile("a", language=language, text=text))
    assert len(rows) == 6
    assert rows[-1].code.striptags() == "last < 1"


@in_browser
def test_a_reader_gets_from_the_index_to_the_case_behind_a_branch(page, site):
    visit(page, site / "index.html")
    page.locator("#ops").get_by_role("link", name="failed").first.click()
    page.get_by_role("link", name="kernel.py").click()
    assert page.locator("th").all_inner_texts() == ["Line", "Branch", "Exec", "Source"]
    line = page.locator("#L5")
    assert line.locator("td").all_inner_texts() == ["5", "1/2", "54", "    if width == 53:"]
    assert not line.get_by_text("Branch 1 not taken").is_visible()
    line.get_by_text("1/2").click()
    assert line.get_by_text("Branch 1 not taken").is_visible()
    assert line.get_by_text("Branch 2 taken 54 times").is_visible()
    assert line.get_by_text(f"poolcert replay mine.py {CASE_ID}").is_visible()


@in_browser
def test_the_index_lists_each_known_deviation_once(page, tmp_path):
    result = failed_result()
    result.deviations += [
        Deviation("adaptive_max_pool", "NaN is dropped", "with nan", "", 3),
        Deviation("max_pool", "was mended", "with ties", "", stale=True),
    ]
    visit(page, write_site([certified_result("clean"), result], tmp_path))
    assert texts(page, ".deviations li") == ["NaN is dropped max_pool, adaptive_max_pool 15 cases"]
    page.locator(".deviations").get_by_role("link").click()
    assert texts(page, ":target h3") == ["1. NaN is dropped"]
    assert "was mended" in page.inner_text("main")


@in_browser
def test_the_jump_visits_each_gap_and_starts_again(page, site):
    visit(page, site / "mine" / source_page("kernel.py"))
    for expected in ("L5", "L14", "L5"):
        page.get_by_text("Next gap").click()
        assert page.locator(":target").get_attribute("id") == expected
    page.keyboard.press("n")
    assert page.locator(":target").get_attribute("id") == "L14"


@in_browser
def test_the_certificate_shows_its_limits_and_its_findings(page, site):
    visit(page, site / "mine/index.html")
    assert "quick · 1 of 2 ops passed · dtype: float32" in page.inner_text("h1")
    assert page.locator("mark").all_inner_texts() == ["4.5", "2.25"]
    assert page.locator(".window .inside").all_inner_texts() == ["3", "", "6", ""]
    text = page.inner_text("main")
    for expected in ("dilated", "no NaN", "NaN is dropped", "2 lines excluded", "device=cpu 0"):
        assert expected in text


@in_browser
def test_a_wrapper_never_shows_a_bare_full_score(page, site):
    for path in (site / "wrapper").rglob("*.html"):
        visit(page, path)
        text = page.inner_text("main")
        assert text.count("100%") == text.count("100% of branches, adapter only")
    visit(page, site / "wrapper" / source_page("fast.cu"))
    assert "not measured: it is CUDA" in page.inner_text("main")


@in_browser
def test_a_heat_map_tells_the_outcomes_apart(page, site):
    visit(page, site / "mine/traits.html")
    assert page.locator(".map td").evaluate_all("all => all.map(td => td.className)") == [
        *["failed"],
        *["failed", "failed"],
        *["refused", "unreached", "refused"],
    ]
    page.locator(".map td").first.hover()
    assert page.inner_text("#readout") == "padded: 3 failed, 900 passed, 7 refused · finding 1"


@in_browser
def test_only_the_heat_map_that_is_asked_for_is_drawn(page, site):
    visit(page, site / "wide/index.html")
    page.locator("#op-op_7").get_by_text("trait pairs").click()
    page.wait_for_selector("#op-op_7 td.passed")
    assert page.locator(".map td").count() == 50 * 51 // 2
    assert (site / "wide/traits.html").stat().st_size < 400_000


@in_browser
def test_every_page_fits_a_phone_runs_no_users_script_and_has_sound_links(page, site):
    page.set_viewport_size({"width": 360, "height": 700})
    for path in site.rglob("*.html"):
        visit(page, path)
        assert page.evaluate("window.hacked") is None, path
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path
        assert page.evaluate(CUT_OFF) == [], path
        if "hacked" in path.relative_to(site).parts[0]:
            assert "<script>window.hacked=1</script>" in page.inner_text("body")
        for link in page.locator("a, img").evaluate_all("all => all.map(a => a.href ?? a.src)"):
            url, anchor = urldefrag(link)
            with open(url2pathname(urlparse(url).path), "rb") as target:
                assert not anchor or f'id="{anchor}"'.encode() in target.read(), link


@in_browser
def test_the_site_follows_the_colour_scheme(page, site):
    visit(page, site / "index.html")
    backgrounds = set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2


@in_browser
def test_the_index_and_the_certificate_open_with_the_ranked_findings(page, site):
    visit(page, site / "index.html")
    assert "ranked: 3 findings" in texts(page, "h2")
    listed = texts(page, "h2:text('ranked: 3 findings') + ol li")
    assert listed[0] == (
        "segmentation fault at pool.c:2 unsafe max_pool, avg_pool 616 cases meets ResNet-50 new"
    )
    assert listed[2].endswith("probably the same as finding 2")
    page.get_by_role("link", name="ranked", exact=True).click()
    assert texts(page, ".findings li") == listed
    last = page.locator(".findings li").last
    assert last.bounding_box()["y"] < min(720, page.locator("#finding-1").bounding_box()["y"])
    assert "1 new finding, 2 unchanged, 1 fixed" in page.inner_text("#baseline")
    assert "NaN wins every window" in page.inner_text("#baseline")
    last.get_by_role("link").first.click()
    assert page.get_attribute(":target", "id") == "finding-3"


@in_browser
def test_a_failed_op_leads_to_its_finding(page, site):
    for op, finding in [("avg_pool", "finding-1"), ("lp_pool", "finding-3")]:
        visit(page, site / "index.html")
        page.locator(f"#ops tr:has(code:text-is('{op}')) [data-label=ranked] a").click()
        assert page.get_attribute(":target", "id") == finding
    assert texts(page, "#op-avg_pool td")[0] == "failed finding 1, 2"


@in_browser
def test_a_red_square_leads_to_its_finding_by_mouse_and_by_keyboard(page, site):
    visit(page, site / "ranked/traits.html")
    assert texts(page, "details[open] summary code") == ["avg_pool"]
    page.locator(".map td").nth(1).click()
    assert page.get_attribute(":target", "id") == "finding-2"

    visit(page, site / "ranked/traits.html")
    tab_to(page, ".map td")
    page.keyboard.press("Enter")
    assert texts(page, "#readout a") == ["finding 1", "finding 2"]
    page.keyboard.press("Enter")
    assert page.get_attribute(":target", "id") == "finding-1"

    visit(page, site / "ranked/traits.html")
    tab_to(page, ".map td")
    for key in ("ArrowDown", "ArrowRight"):
        page.keyboard.press(key)
    assert page.inner_text("#readout") == "overhang: 3 failed · finding 2"


@in_browser
def test_the_certificate_says_all_that_a_runtime_left_out(page, runtime_site):
    visit(page, runtime_site / "onnxruntime/index.html")
    (text,) = texts(page, "#limits")
    for words in ("Ops 51 that", "l2_pool", "bfloat16", "channels last", "output_size"):
        assert words in text
    assert "no input with such strides" in text
    assert "all but adaptive_avg_pool" in text
    assert "channels last" in page.locator("#limits").get_by_text("BHWC").get_attribute("title")
    for path in ("index.html", "onnxruntime/index.html"):
        visit(page, runtime_site / path)
        assert "not measured (the backend lists no source files" in page.inner_text("main")


@in_browser
def test_a_runtime_has_one_number_of_deviations(page, tmp_path):
    file = CHECKOUT / "backends/runtimes/known/onnxruntime.toml"
    deviations = [
        Deviation(
            one["op"], one["reason"], "", one["witness"], 1, False, one["class"], one["source"]
        )
        for one in tomllib.loads(file.read_text(encoding="utf-8"))["deviation"]
    ]
    docs = (CHECKOUT / "docs/runtimes.md").read_text(encoding="utf-8")
    row = re.search(r"\| `onnxruntime` \| [\d.]+ \| (\d+) \| 0 \| (\d+) \| (\d+) \|", docs)
    spec, unspecified, total = row.groups()
    write_site([certified_result(deviations=deviations)], tmp_path)
    for path in ("index.html", "good/index.html"):
        visit(page, tmp_path / path)
        (text,) = texts(page, "main")
        assert set(re.findall(r"(\d+) known deviations", text)) == {total}
        assert f"{spec} against its specification, {unspecified} unspecified" in text
        assert page.locator(".deviations li").count() == int(total)
    assert f"{spec} different bugs, {spec} of them known" in text
    assert page.locator(".deviation").count() == int(total)
    assert deviations[0].source in text


@in_browser
def test_enter_goes_from_gap_to_gap(page, site):
    visit(page, site / "mine" / source_page("kernel.py"))
    tab_to(page, "#next-gap")
    for expected in ("L5", "L14", "L5"):
        page.keyboard.press("Enter")
        assert page.get_attribute(":target", "id") == expected


@in_browser
def test_a_replay_command_is_copied_from_the_keyboard(page, site):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    visit(page, site / "mine/index.html")
    tab_to(page, ".command button")
    page.keyboard.press("Enter")
    page.get_by_text("Copied").wait_for()
    assert page.evaluate("navigator.clipboard.readText()") == f"poolcert replay mine.py {CASE_ID}"


@in_browser
def test_a_phone_names_each_number_and_gives_the_source_most_of_its_width(page, site):
    page.set_viewport_size({"width": 390, "height": 700})
    visit(page, site / "ranked/index.html")
    cell = page.locator("#op-max_pool td", has_text="616")
    assert "failed" in cell.evaluate("td => getComputedStyle(td, '::before').content")
    visit(page, site / "ranked" / source_page("pool.c"))
    box = page.locator("#L2 > td").last.bounding_box()
    assert 390 * 0.6 < box["width"] < 390 - box["x"]


@in_browser
@pytest.mark.parametrize(
    ("path", "word", "meaning"),
    [
        ("index.html", "genix profile", "ceil mode drops no window"),
        ("index.html", "lowest_window", "window"),
        ("index.html", "leftover", "cells"),
        ("traits.html", "overhang", "window"),
        (source_page("pool.c"), "falls through", "enters the body"),
    ],
)
def test_a_word_is_explained_on_hover_and_by_its_link(page, site, path, word, meaning):
    visit(page, site / "ranked" / path)
    if path.startswith("source"):
        page.locator("#L2 summary").click()
    link = page.get_by_role("link", name=word, exact=True).first
    assert meaning in link.get_attribute("title")
    link.click()
    assert texts(page, "dt:target, dt:target + dd") == [word, link.get_attribute("title")]


@in_browser
def test_a_function_that_was_never_entered_is_listed_and_is_no_gap(page, site):
    visit(page, site / "ranked/index.html")
    # This result has a crash, whose case may have entered the function.
    claim = "100% of branches, 1 function entered by no surviving case"
    assert texts(page, "#coverage") == [f"Coverage {claim}"]
    page.locator("#never-entered").get_by_text("max_pool").click()
    assert "int max_pool" in page.inner_text(":target")
    assert texts(page, "#functions tbody tr, #other-functions tbody tr") == [
        "avg_pool 123,456 2/2 1/1",
        "max_pool never entered not in the figures",
    ]
    assert page.locator(".gap").count() == 0


@in_browser
def test_the_benchmark_and_the_model_are_shown(page, site):
    visit(page, site / "index.html")
    page.get_by_role("link", name="Benchmark").click()
    page.wait_for_selector("svg rect")
    mine, torch = (bar.bounding_box()["width"] for bar in page.locator("svg rect").all())
    assert torch == pytest.approx(4 * mine, rel=0.02)
    visit(page, site / "ranked/index.html")
    assert texts(page, "#layers + div tbody tr") == [
        "pool1 MaxPool 1x64x112x112 failed 3 616 0 0 0 max_pool",
        "roi RoiAlign not usable 0 0 0 0 0 poolcert has no such op",
    ]
