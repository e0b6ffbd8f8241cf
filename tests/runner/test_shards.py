"""Shards divide one run, and `poolcert report` puts it together again."""

import pytest
from support.adapter_files import write_adapter
from support.commands import poolcert_here, stored_result

from poolcert.conformance import certify

BODY = """
sources = None

def avg_pool(self, x, p):
    y = reference.avg_pool(x, p)
    return y + 1 if p.ceil_mode else y

def reshape(self, x, p):
    return reference.reshape(x, p)
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shards")
    path = write_adapter(folder / "mine.py", BODY)
    for out, keywords in {
        "whole": {},
        "1": {"shard": "1/2"},
        "2": {"shard": "2/2"},
        "good": {"shard": "1/2", "op": "reshape"},
    }.items():
        certify(path, level="quick", max_cases=300, jobs=1, out=folder / out, **keywords)
    return folder


def report(folder, *arguments):
    done = poolcert_here("report", *arguments, cwd=folder)
    return done, stored_result(folder, "mine") if done.returncode != 2 else None


@pytest.mark.slow
def test_the_shards_add_up_to_the_whole_run(folder):
    _, whole = report(folder, "whole")
    done, merged = report(folder, "1", "2")

    assert done.returncode == 1
    assert merged["counts"] == whole["counts"]
    assert merged["filters"] == {}
    assert [one["failing"] for one in merged["findings"]] == [whole["counts"]["failed"]]
    (ternary,) = [line for line in merged["coverage"][0]["lines"] if line["branches"]]
    assert ternary["count"] == sum(branch["count"] for branch in ternary["branches"]) == 240


def test_a_missing_shard_makes_the_verdict_incomplete(folder):
    done, merged = report(folder, "good")

    assert (done.returncode, merged["verdict"]) == (3, "incomplete")
    assert merged["reasons"] == ["shard 2/2 is missing"]


@pytest.mark.parametrize(
    ("parts", "words"), [(("good", "2"), "differ in --op"), (("whole", "1"), "not shards")]
)
def test_results_of_different_runs_are_not_merged(folder, parts, words):
    done, _ = report(folder, *parts)

    assert done.returncode == 2
    assert words in done.stderr


@pytest.mark.parametrize("shard", ["0/2", "3/2", "1", "a/b"])
def test_a_wrong_shard_is_refused(shard):
    with pytest.raises(ValueError, match="must be I/N"):
        certify("numpy", shard=shard)
