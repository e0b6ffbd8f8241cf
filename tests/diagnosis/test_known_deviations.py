"""Known deviations excuse what they name, nothing else, and only while it is true."""

from dataclasses import replace

import pytest
from support.adapter_files import write_adapter

from poolcert import reference
from poolcert.backends import Backend
from poolcert.conformance import certify
from poolcert.conformance.diagnosis.known_deviations import read_known

WITNESS = "avg_pool/float32/1x1x1x1/ramp.1/kernel=1,2/ceil_mode=true"
ENTRY = f"""
[[deviation]]
op = "avg_pool"
traits = ["overhang"]
reason = "Overhang is counted."
witness = "{WITNESS}"
"""


class Correct(Backend):
    def avg_pool(self, x, p):
        return reference.avg_pool(x, p)


class CountsOverhang(Backend):
    def avg_pool(self, x, p):
        return reference.avg_pool(x, replace(p, profile=replace(p.profile, overhang="count")))


class AlsoWrongElsewhere(CountsOverhang):
    def avg_pool(self, x, p):
        return super().avg_pool(x, p) + x.dtype.type(x.shape[0] == 3 and not p.ceil_mode)


@pytest.fixture
def known(tmp_path):
    def write(text):
        (tmp_path / "known.toml").write_bytes(text.encode())
        return tmp_path / "known.toml"

    return write


def certified(backend, known=None, **keywords):
    return certify(
        backend, **{"level": "quick", "max_cases": 300, "jobs": 0, **keywords}, known=known
    )


@pytest.mark.slow
def test_the_entry_that_a_finding_prints_covers_it(known):
    (finding,) = certified(CountsOverhang).findings
    result = certified(CountsOverhang, known(finding.known_entry))

    assert (result.verdict, result.counts.failed) == ("certified", 0)
    assert result.deviations[0].cases == result.counts.known >= finding.failing > 1


@pytest.mark.slow
def test_an_entry_hides_nothing_outside_its_conditions(known):
    (finding,) = certified(AlsoWrongElsewhere, known(ENTRY)).findings

    assert finding.shapes[0][0] == 3


@pytest.mark.slow
@pytest.mark.parametrize(
    "condition",
    [
        'without = ["padded"]',
        "params = { kernel = [1, 2] }",
        "params = { dilation = 1 }",
        'when = "channels < 3"',
    ],
)
def test_each_kind_of_condition_narrows_an_entry(known, condition):
    result = certified(CountsOverhang, known(ENTRY + condition), max_cases=400)

    assert result.verdict == "failed"
    assert result.counts.known > 0


def test_an_entry_whose_witness_passes_fails_the_run(known):
    result = certified(Correct, known(ENTRY), max_cases=5)

    assert (result.verdict, result.findings) == ("failed", [])
    assert result.deviations[0].stale
    assert "stale" in result.reasons[0]


def test_a_known_crash_is_witnessed_once_and_then_avoided(tmp_path, known):
    body = """
    def avg_pool(self, x, p):
        return os.abort() if p.ceil_mode else reference.avg_pool(x, p)
    """
    entry = ENTRY.replace('["overhang"]', '["ceil_mode"]\nkinds = ["crash"]')
    result = certified(write_adapter(tmp_path / "mine.py", body), known(entry), jobs=1)

    assert (result.verdict, result.counts.known, result.counts.passed) == ("certified", 1, 299)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("traits", "trait", "did you mean 'traits'"),
        ("overhang", "overhung", "did you mean 'overhang'"),
        ('"avg_pool"', '"avgpool"', "did you mean 'avg_pool'"),
        ("[[deviation]]", "[[deviations]]", "did you mean 'deviation'"),
        ("traits =", "params = { kernal = 2 }\ntraits =", "did you mean 'kernel'"),
        ('["overhang"]', '["padded"]', "the witness is outside its conditions"),
        (
            '["overhang"]',
            '"overhang and not padded"',
            "Expected `array`, got `str` - at `$.traits`",
        ),
        ('traits = ["overhang"]', 'when = "overhang and chanels > 0"', "did you mean 'channels'"),
        ('traits = ["overhang"]', 'shows = ["zeros"]', "did you mean 'zero'"),
        ("Overhang is counted.", "", "reason is missing"),
        ("ramp.1", "rump.1", "did you mean 'ramp'"),
        ('"avg_pool"', '"avg_pool', "line 3"),
    ],
)
def test_a_wrong_entry_is_refused_with_its_cause(known, old, new, words):
    with pytest.raises(ValueError, match=r"known\.toml") as error:
        read_known(known(ENTRY.replace(old, new)))
    assert words in str(error.value)


def test_a_file_saved_on_windows_reads_the_same(known):
    assert read_known(known("\ufeff" + ENTRY.replace("\n", "\r\n"))) == read_known(known(ENTRY))


def test_a_syntax_error_shows_what_is_invisible_in_its_line(known):
    with pytest.raises(ValueError, match=r"line 3.*op =\\xa0"):
        read_known(known(ENTRY.replace("op = ", "op =\xa0")))


def test_an_entry_that_was_printed_for_one_exception_excuses_no_other(known):
    class Regressed(Correct):
        def avg_pool(self, x, p):
            assert not p.ceil_mode
            if x.shape[0] == 3:
                raise RuntimeError("new")
            return super().avg_pool(x, p)

    entry = ENTRY.replace('["overhang"]', "[]").replace("Overhang is", "raised AssertionError: ")
    (finding,) = certified(Regressed, known(entry), max_cases=100).findings

    assert "RuntimeError" in finding.title
