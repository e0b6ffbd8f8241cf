"""What users have stored keeps its meaning. Add to tests/stored/, and never edit what is there."""

import hashlib
import importlib
import json
import shutil
import sys

import pytest
from support import CHECKOUT, STORED
from support.adapter_files import write_adapter
from support.commands import SMALL_RUN, poolcert_here, run, stored_result

from poolcert.conformance import Case
from poolcert.conformance.cli.export.answers import solve
from poolcert.conformance.cli.export.npy_files import npy_case
from poolcert.conformance.diagnosis.known_deviations import read_known
from poolcert.conformance.ops import OPS
from poolcert.conformance.ops.patterns import PATTERNS

DIGESTS = {
    case_id: digest
    for digest, case_id in map(str.split, (STORED / "case-ids.txt").read_text().splitlines())
}


def digest_of(case):
    return hashlib.sha256(b"".join(array.tobytes() for array in case.arrays())).hexdigest()[:16]


def holds(whole, part):
    if isinstance(part, dict):
        return all(holds(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part


def test_case_ids_rebuild_the_same_arrays():
    assert {case_id: digest_of(Case.from_id(case_id)) for case_id in DIGESTS} == DIGESTS


def test_the_stored_ids_have_every_op_and_pattern():
    cases = [Case.from_id(case_id) for case_id in DIGESTS]

    assert {case.op for case in cases} == set(OPS)
    assert {case.pattern for case in cases} >= set(PATTERNS)


def test_an_id_reads_back_as_its_case():
    for case in map(Case.from_id, DIGESTS):
        again = Case.from_id(case.id)
        assert (again.p, again.shapes, again.view) == (case.p, case.shapes, case.view)
        assert digest_of(again) == digest_of(case)


def test_a_result_of_format_1_opens_whole(tmp_path):
    done = poolcert_here("report", STORED / "result-1.json", cwd=tmp_path)

    assert done.returncode == 1
    assert holds(
        stored_result(tmp_path, "mine"), json.loads((STORED / "result-1.json").read_text())
    )


def test_a_known_deviations_file_opens():
    (entry,) = read_known(STORED / "known.toml")

    when = "ceil_mode and overhang and not exclude_pad and p.dilation == 1"
    assert (str(entry.signature.when), entry.signature.symptom.kinds) == (when, ("value",))
    assert entry.reason == "The divisor counts overhang. (1.0)"


@pytest.mark.parametrize(("name", "status"), [("CeilModeBug", 0), ("Zeros", 1)])
def test_a_baseline_without_conditions_still_tells_its_bug_from_another(tmp_path, name, status):
    (tmp_path / "kernel.py").write_text(
        (CHECKOUT / "examples" / "ceil_mode_bug.py").read_text()
        + "class Zeros(CeilModeBug):\n    name = 'ceilmodebug'\n"
        + "    def avg_pool(self, x, p): return 0 * super().avg_pool(x, p)\n"
    )
    flags = [*SMALL_RUN, "--jobs", "0", "--no-coverage", "--fail-fast", "--baseline"]
    stored = STORED / "result-1-with-entry.json"
    done = poolcert_here("certify", f"kernel.py:{name}", *flags, stored, cwd=tmp_path)

    assert done.returncode == status
    assert "rough conditions" in done.stdout


def test_the_cases_of_an_export_of_format_1_are_written_as_they_were(tmp_path):
    stored = json.loads((STORED / "export-manifest-1.json").read_text())
    poolcert_here("export", "--out", ".", "--level", "quick", "--max-cases", 1, cwd=tmp_path)
    manifest = json.loads((tmp_path / "manifest.json").read_text())

    assert manifest.keys() >= stored.keys()
    assert holds(manifest, {key: stored[key] for key in ("format", "profiles")})
    for old in stored["cases"]:
        folder = old["inputs"][0]["file"].rpartition("/")[0]
        new, _ = npy_case(solve(Case.from_id(old["id"])), folder)
        assert manifest["cases"][0].keys() >= old.keys()
        assert set(new["traits"]) >= set(old.pop("traits"))
        assert holds(json.loads(json.dumps(new)) | {"onnx": None}, old)


@pytest.mark.parametrize("line", (STORED / "public-names.txt").read_text().splitlines())
def test_a_released_name_imports(line):
    module, *names = line.split()
    if "numba" in module:
        pytest.importorskip("numba")
    assert [name for name in names if not hasattr(importlib.import_module(module), name)] == []


def test_a_stored_script_fails_while_its_bug_is_there_and_passes_after(tmp_path):
    shutil.copy(CHECKOUT / "examples" / "ceil_mode_bug.py", tmp_path / "kernel.py")
    done = run(sys.executable, STORED / "finding-1.py", cwd=tmp_path)
    assert (done.returncode, done.stderr) == (1, "")
    assert "is 0.5, expected 1" in done.stdout

    write_adapter(tmp_path / "kernel.py", name="CeilModeBug")
    assert run(sys.executable, STORED / "finding-1.py", cwd=tmp_path).returncode == 0
