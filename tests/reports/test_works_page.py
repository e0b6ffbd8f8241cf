"""The page *What works where*, in a browser, against the results that it was made from."""

import pytest
from support import CHECKOUT

from poolcert.conformance import certify
from poolcert.reports.condition import Condition
from poolcert.reports.pages import write_site
from poolcert.reports.works import STATUSES, answer

pytestmark = pytest.mark.needs("playwright", "chromium")


@pytest.fixture(scope="module")
def results():
    short = {"level": "quick", "max_cases": 300, "jobs": 1, "no_coverage": True}
    names = ("avg_pool", "ceil_mode_bug")
    return [certify(str(CHECKOUT / f"examples/{name}.py"), **short) for name in names]


@pytest.fixture
def works(results, page, tmp_path):
    page.goto((write_site(results, tmp_path).parent / "works.html").as_uri())
    return page


def assert_shows(page, results, condition):
    """The page gives these results' counts for a condition. Return its word for each backend."""
    page.get_by_text(f"poolcert query {condition} --op avg_pool", exact=True).wait_for()
    page.wait_for_selector("#answers[aria-busy=false]")
    rows = [row.locator("th, td").all_text_contents() for row in page.locator("tbody tr").all()]
    answers = (answer(one, "avg_pool", Condition.parse(condition.strip("'"))) for one in results)
    assert [row[:-1] for row in rows] == [
        [backend, word, *(f"{getattr(counts, status):,}" for status in STATUSES)]
        for backend, counts, word, _ in answers
    ]
    return [row[1] for row in rows]


def choose_by_keyboard(page, trait, button):
    page.select_option("#trait", trait)
    page.focus(button)
    page.keyboard.press("Enter")


def test_with_no_trait_it_has_every_case(works, results):
    assert assert_shows(works, results, "always") == ["passed", "failed"]
    passed = works.locator("tbody tr").last.locator("td").nth(1).text_content()
    assert int(passed) == results[1].counts.passed


def test_a_choice_narrows_the_counts_and_survives_a_reload(works, results):
    choose_by_keyboard(works, "overhang", "#without")
    assert assert_shows(works, results, "'not overhang'") == ["passed", "passed"]
    works.reload()
    assert assert_shows(works, results, "'not overhang'") == ["passed", "passed"]


def test_a_failure_links_to_its_finding(works, results):
    choose_by_keyboard(works, "overhang", "#with")
    assert assert_shows(works, results, "overhang") == ["passed", "failed"]
    works.locator("tbody td a").click()
    assert "divisor" in works.locator("#finding-1").inner_text()


def test_cases_that_never_ran_are_not_passed(works, results):
    works.select_option("#dtype", "float16")
    assert assert_shows(works, results, "float16") == ["not tried", "not tried"]


def test_it_fits_a_phone(works, results):
    works.set_viewport_size({"width": 360, "height": 700})
    assert_shows(works, results, "always")
    boxes = "[document.documentElement, ...document.querySelectorAll('.scroll')]"
    assert works.evaluate(f"{boxes}.every(box => box.scrollWidth <= box.clientWidth)")
