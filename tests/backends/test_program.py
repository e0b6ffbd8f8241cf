"""A program on a pipe: the starter, what can go wrong with it, and the examples."""

import io
import json
import shutil
import struct
from pathlib import Path

import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.commands import poolcert, poolcert_here, run

from poolcert.backends import Program, Unsupported
from poolcert.backends.pipe.reply import MAGIC, Fault, read_reply
from poolcert.backends.pipe.request import Call
from poolcert.conformance import Case, certify

pytestmark = pytest.mark.needs("gcc", "make")
ARM = pytest.mark.needs("aarch64-linux-gnu-gcc", "qemu-aarch64")
EXAMPLES = Path(__file__).parents[2] / "examples" / "programs"
STORE = "        y[n] = sum"
BOARD = "qemu-system-arm -M mps3-an547 -display none -serial none -monitor none -semihosting"
FIRMWARE = (
    "clang --target=arm-none-eabi -mcpu=cortex-m55 -mfloat-abi=hard -O2 -ffreestanding -nostdlib "
    "-fuse-ld=lld -T board.ld cortex_m.c"
)


@pytest.fixture
def folder(tmp_path):
    poolcert_here("init", "program", cwd=tmp_path)
    return shutil.copytree(EXAMPLES, tmp_path, dirs_exist_ok=True)


def built(folder, *command):
    done = run(*command, cwd=folder)
    assert (done.returncode, done.stderr) == (0, "")


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def result_of(folder, command, *flags):
    done = poolcert("certify", "--exec", command, "--level", "quick", *flags, cwd=folder)
    assert done.returncode in (0, 1), done.stdout + done.stderr
    (path,) = folder.glob("poolcert-report/*/result.json")
    return json.loads(path.read_text()), done.stdout


@pytest.mark.slow
@pytest.mark.parametrize(
    ("compiler", "command"),
    [
        ("gcc", "./kernel"),
        pytest.param("aarch64-linux-gnu-gcc", "qemu-aarch64 ./kernel", marks=ARM),
    ],
)
def test_the_starter_certifies_with_its_branches_counted(folder, compiler, command):
    built(folder, "make", f"CC={compiler}")
    result, printed = result_of(folder, command)
    assert (result["verdict"], result["counts"]["passed"]) == ("certified", 1000)
    assert "100% of branches (16/16" in printed
    assert "aarch64" in json.dumps(result["environment"]) or compiler == "gcc"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("statement", "kind", "message"),
    [
        ("*(volatile int *)0 = 1", "crash", "Segmentation fault"),
        ('fputs("lost", stderr), _exit(3)', "crash", "exited with status 3; it printed: lost"),
        ('puts("here")', "error", "printed to standard output"),
        ("y[call->outputs[0].bytes / 4] = 0", "memory", "an output"),
        ("pc_begin_reply(0, 1 << 30)", "error", "a length of 1,073,741,824 bytes"),
        ("pc_begin_reply(0, call->outputs[0].bytes), _exit(0)", "error", "a short reply"),
    ],
)
def test_a_failure_is_one_finding_that_says_what_it_is(folder, statement, kind, message):
    edit(folder / "kernel.c", STORE, f"        if (h.stride > 2) {statement};\n{STORE}")
    built(folder, "make", "kernel")
    result, _ = result_of(folder, "./kernel", "--max-cases", 60, "--jobs", 1)
    (finding,) = result["findings"]
    assert (finding["kind"], message in finding["message"]) == (kind, True), finding["message"]
    assert result["counts"]["passed"] > 0
    again = poolcert("replay", "--exec", "./kernel", finding["case_id"], cwd=folder)
    assert again.returncode == 1


@pytest.mark.slow
def test_a_hang_is_one_finding_and_leaves_no_process(folder):
    edit(folder / "kernel.c", STORE, f"        while (h.stride > 2) pause();\n{STORE}")
    built(folder, "make", "kernel")
    result, _ = result_of(folder, str(folder / "kernel"), "--max-cases", 30, "--timeout", 0.5)
    assert [finding["kind"] for finding in result["findings"]] == ["timeout"]
    assert str(folder / "kernel") not in [one.info["exe"] for one in psutil.process_iter(["exe"])]


def test_a_program_is_a_backend_in_python(folder):
    built(folder, "make", "kernel")
    assert certify(Program([folder / "kernel"]), level="quick", max_cases=30).verdict == "certified"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("./missing", "No such file"),
        ("echo hello", "must begin with 'poolcert 1'"),
        (r"printf 'poolcert 1\nops avg_pol\n\n'", "avg_pool"),
        ("true; touch marker", "No such file"),
    ],
)
def test_what_is_no_program_gets_a_short_error(tmp_path, command, message):
    done = poolcert("certify", "--exec", command, cwd=tmp_path)
    assert (done.returncode, message in done.stderr + done.stdout) == (2, True), done.stderr
    assert "Traceback" not in done.stderr
    assert not (tmp_path / "marker").exists()


def test_a_request_describes_the_arrays_of_every_op():
    lines = (EXAMPLES.parents[1] / "tests/stored/case-ids.txt").read_text().splitlines()
    cases = [Case.from_id(line.split()[1]) for line in lines if line and not line.startswith("#")]
    # The expected answer of a very large case is that of its miniature.
    for case in (whole.miniature or whole for whole in cases):
        if not case.invalid:
            call, arrays = Call(case.op, case.p, case.shapes, case.dtype), case.arrays()
            both = [*arrays, *(one.answer() for one in case.expected(arrays))]
            assert call.inputs + call.outputs == [(one.dtype.name, one.shape) for one in both], (
                case.id
            )
            request = call.encoded(arrays)
            head = struct.unpack_from("<2I", request)[1]
            assert len(request) == 8 + head + sum(one.nbytes for one in arrays)


WORDS = st.one_of(st.integers(0, 9), st.integers(0, 2**32 - 1))
HEADS = st.builds(lambda *words: MAGIC + struct.pack("<2I", *words), WORDS, WORDS)


@settings(max_examples=1000, derandomize=True)
@given(
    HEADS | st.binary(max_size=12), st.binary(max_size=12), st.integers(0, 24), st.integers(0, 9)
)
def test_any_bytes_are_an_answer_or_a_named_failure(head, rest, kept, expected):
    sent = (head + rest)[:kept]
    whole = MAGIC + struct.pack("<2I", 0, expected)

    def read(count):
        assert count <= 4096
        return stream.read(count)

    stream = io.BytesIO(sent)
    if sent.startswith(whole) and len(sent) >= 12 + expected:
        assert read_reply(read, expected) == sent[12 : 12 + expected]
    else:
        with pytest.raises((Fault, Unsupported) if sent else EOFError):
            read_reply(read, expected)


@pytest.mark.slow
@ARM
def test_neon_certifies_and_its_tail_bug_is_shrunk(folder):
    shutil.copy(folder / "neon.c", folder / "kernel.c")
    built(folder, "make", "CC=aarch64-linux-gnu-gcc")
    assert (
        result_of(folder, "qemu-aarch64 ./kernel", "--max-cases", 400)[0]["verdict"] == "certified"
    )
    built(folder, "make", "CC=aarch64-linux-gnu-gcc", "CFLAGS=-O2 -DTAIL_BUG")
    (finding,) = result_of(folder, "qemu-aarch64 ./kernel", "--max-cases", 400)[0]["findings"]
    assert finding["case_id"].startswith("max_pool/float32/1x1x1x7/")


@pytest.mark.needs("node")
def test_the_javascript_server_certifies(folder):
    assert result_of(folder, "node pool.js", "--max-cases", 400)[0]["verdict"] == "certified"


@pytest.mark.slow
@pytest.mark.needs("clang", "ld.lld", "qemu-system-arm")
def test_cortex_m_certifies_over_the_pipe_and_from_headers(folder):
    built(folder, *FIRMWARE.split(), "-o", "kernel.elf")
    command = f"{BOARD} -kernel kernel.elf"
    assert result_of(folder, command, "--max-cases", 400)[0]["verdict"] == "certified"
    poolcert(
        "export",
        "--exec",
        command,
        "--format",
        "c",
        "--max-bytes",
        100000,
        "--out",
        "rig",
        cwd=folder,
    )
    ids = [case["id"] for case in json.loads((folder / "rig/manifest.json").read_text())["cases"]]
    built(folder, *FIRMWARE.split(), "-DPC_RUNNER", "-Irig", "-o", "kernel.elf")
    done = run(*command.split(), cwd=folder)
    assert (done.returncode, done.stdout) == (0, f"{len(ids)} passed, 0 failed, 0 skipped\n")
    edit(folder / "cortex_m.c", "sum - cells / 2", "sum")
    built(folder, *FIRMWARE.split(), "-DPC_RUNNER", "-Irig", "-o", "kernel.elf")
    done = run(*command.split(), cwd=folder)
    assert (done.returncode, done.stdout.split()[1] in ids) == (1, True)


def test_the_runner_keeps_to_the_bounds_and_to_the_greeting(folder):
    flags = (
        "--op",
        "avg_pool",
        "--dtype",
        "float32",
        "--layout",
        "BCHW",
        "--max-bytes",
        500000,
        "--format",
        "c",
    )
    poolcert("export", *flags, "--out", "rig", cwd=folder)
    strict = ("gcc", "-std=c99", "-pedantic", "-Wall", "-Wextra")
    built(
        folder, "gcc", "-std=c99", "-pedantic", "-fsyntax-only", "-x", "c", *folder.glob("rig/*.h")
    )
    outcomes = []
    for store in (STORE, f"{STORE} * 1.00001f"):
        edit(folder / "kernel.c", STORE, store)
        built(folder, *strict, "-DPC_RUNNER", "-Irig", "kernel.c", "-o", "runner")
        outcomes.append(run("./runner", cwd=folder).returncode)
    assert outcomes == [0, 1]


@pytest.mark.parametrize("form", ["c", "npy"])
def test_an_export_fits_in_max_bytes_and_has_each_op(tmp_path, form):
    ops = ("--op", "max_pool", "--op", "broadcast_add", "--format", form, "--out", "rig")
    assert poolcert_here("export", *ops, "--max-bytes", 60000, cwd=tmp_path).returncode == 0
    assert (
        55000 < sum(path.stat().st_size for path in tmp_path.rglob("*") if path.is_file()) <= 60000
    )
    cases = json.loads((tmp_path / "rig/manifest.json").read_text())["cases"]
    assert {case["id"].partition("/")[0] for case in cases} == {"max_pool", "broadcast_add"}
    done = poolcert_here("export", *ops, "--max-bytes", 100, cwd=tmp_path)
    assert (done.returncode, "no case fits" in done.stderr) == (2, True)
    nothing = ("--only", "channels < 0", "--max-bytes", 60000, "--out", "empty")
    done = poolcert_here("export", "--op", "max_pool", *nothing, cwd=tmp_path)
    assert (done.returncode, "no case is left" in done.stderr) == (2, True)
