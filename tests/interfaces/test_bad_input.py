"""Each gets a short message that names the cause, and exit 2."""

import json

import pytest
from support import STORED
from support.commands import POOLCERT, poolcert_here, run

POOL = "max_pool/int8/1x1x1x2/literal.0/kernel=1"


def assert_refused(done, words):
    assert done.returncode == 2
    assert words in done.stderr
    assert len(done.stderr.splitlines()) == 1


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("certify numpy --jobs 100000", "at most 256"),
        ("certify numpy --shard 1/99999999999", "at most 10,000"),
        ("certify numpy --size h=2", "is for a model"),
        ("certify numpy --sanitize --jobs 0", "need a worker"),
        (f"replay numpy {POOL}/values=300,1", "values=300: is not a value of int8"),
        (f"replay numpy {POOL}/values=3,1.5", "values=1.5: is not a value of int8"),
        (f"replay numpy {POOL}/values=3,nan", "values=nan: is not a value of int8"),
        (f"replay numpy {POOL.replace('int8', 'float16')}/values=1,1e5", "not a value of float16"),
        (f"replay numpy {POOL}/values=1,2/stride=99999999999999999999999", "stride="),
        (f"replay numpy max_pool/int8/0x{2**62}x3x4/ramp.0/kernel=2", "elements"),
        (f"replay numpy {POOL}/kernel=2/values=1,2", "kernel is given twice"),
        (f"replay numpy {POOL}/values=1,2/profile=a:nan-any,nan-ignore", "nan is given twice"),
    ],
)
def test_a_wrong_call(tmp_path, arguments, words):
    assert_refused(poolcert_here(*arguments.split(), cwd=tmp_path), words)


def test_a_case_that_the_machine_has_no_room_for(tmp_path):
    case = "avg_pool/float32/1x1x11000x11000/uniform.0/kernel=2"
    limited = ("sh", "-c", 'ulimit -v 1000000; exec "$@"', "sh")
    environment = {"OPENBLAS_NUM_THREADS": 1}
    done = run(*limited, *POOLCERT, "replay", "numpy", case, cwd=tmp_path, env=environment)

    assert_refused(done, "too little memory")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"shard": [1]}, "its shard is [1]"),
        ({"shard": [3, 2]}, "its shard is [3, 2]"),
        ({"verdict": "certified"}, "its verdict is certified, beside"),
        ({"ops": [{"op": "avg_pool", "counts": {"failed": 10**6}}]}, "more failures than"),
    ],
)
def test_a_result_that_contradicts_itself(tmp_path, change, words):
    stored = json.loads((STORED / "result-1.json").read_text())
    (tmp_path / "result.json").write_text(json.dumps(stored | change))

    assert_refused(poolcert_here("report", "result.json", cwd=tmp_path), words)
    assert not (tmp_path / "poolcert-report").exists()


def test_a_stored_shard_of_very_many_is_merged_at_once(tmp_path):
    stored = json.loads((STORED / "result-1.json").read_text())
    (tmp_path / "result.json").write_text(json.dumps(stored | {"shard": [1, 99999999999]}))

    assert "more shards are missing" in poolcert_here("report", "result.json", cwd=tmp_path).stdout


@pytest.mark.parametrize("name", ["AVGPOL2D", "avg_pool2d", "MAXPOOL", "POOLING"])
def test_a_misspelt_pooling_card(tmp_path, name):
    card = "{0}\nINPUT_SHAPE = 4 4 1\nPOOL_SIZE = 2\nEND {0}\n"
    (tmp_path / "net.txt").write_text(card.format("MAXPOOL2D") + card.format(name))
    done = poolcert_here("certify", "numpy", "--model", "net.txt", cwd=tmp_path)

    assert_refused(done, f"line 5: unknown card '{name.upper()}'; did you mean")
