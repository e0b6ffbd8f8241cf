"""A report is written, and no process is left, whatever happens around a run."""

import os
import signal
import subprocess
import time

import psutil
import pytest
from support.adapter_files import write_adapter
from support.commands import POOLCERT, TINY_RUN, poolcert, stored_result
from support.misbehaving import adapter


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.slow
@pytest.mark.parametrize("redirection", ["| true", ">&-", "> /dev/full 2>&1"])
def test_the_report_and_the_status_do_not_depend_on_the_output_stream(tmp_path, redirection):
    write_adapter(tmp_path / "one.py", name="One")
    write_adapter(tmp_path / "two.py", name="Two")
    script = f'("$@"; echo $? > status) {redirection}'
    command = [*POOLCERT, "certify", "one.py", "two.py", *TINY_RUN]
    subprocess.run(["sh", "-c", script, "sh", *command], cwd=tmp_path, check=False)

    assert (tmp_path / "status").read_text() == "0\n"
    assert [stored_result(tmp_path, name)["verdict"] for name in ("one", "two")] == [
        "certified"
    ] * 2


def test_the_index_lists_all_that_the_folder_holds(tmp_path):
    names = ["first", "second", "third", "fourth"]
    for name in names:
        write_adapter(tmp_path / f"{name}.py", name=name.title())
    assert poolcert("certify", "first.py", *TINY_RUN, cwd=tmp_path).returncode == 0
    commands = (
        [*POOLCERT, "certify", f"{name}.py", *TINY_RUN, "--jobs", "0"] for name in names[1:]
    )
    at_once = [subprocess.Popen(one, cwd=tmp_path, stdout=subprocess.DEVNULL) for one in commands]

    assert [process.wait() for process in at_once] == [0, 0, 0]
    index = (tmp_path / "poolcert-report" / "index.html").read_text()
    assert [name for name in names if f'href="{name}/index.html"' not in index] == []


DAEMON = "os.system('setsid sleep 600 & echo $! >> daemons')"


@pytest.mark.slow
def test_a_killed_run_leaves_what_it_found_and_no_process(tmp_path):
    # The last call never gives up the GIL, so no thread of the worker could end it.
    late = f"({DAEMON}, open('stuck', 'w').close(), sum(iter(int, 1)))"
    count = "self.n = getattr(self, 'n', 0) + 1"
    adapter(tmp_path, f"{count}; y += p.ceil_mode; self.n > 2000 and {late}", "True")
    with subprocess.Popen(
        [*POOLCERT, "certify", "mine.py", "--jobs", "1"], cwd=tmp_path
    ) as process:
        wait_for((tmp_path / "stuck").exists)
        wait_for((tmp_path / "poolcert-report" / "index.html").exists)
        family = psutil.Process(process.pid).children(recursive=True)
        os.kill(process.pid, signal.SIGKILL)

    assert int((tmp_path / "daemons").read_text()) in [one.pid for one in family]
    wait_for(lambda: all(map(has_ended, family)))
    result = stored_result(tmp_path, "mine")
    assert result["verdict"] == "incomplete"
    assert "ceil_mode" in result["findings"][0]["traits"]


def test_a_daemon_that_a_kernel_starts_ends_with_the_run(tmp_path):
    adapter(tmp_path, DAEMON, "not os.path.exists('daemons')")

    assert poolcert("certify", "mine.py", *TINY_RUN, cwd=tmp_path).returncode == 0
    assert not any(
        psutil.pid_exists(int(pid)) for pid in (tmp_path / "daemons").read_text().split()
    )


def test_a_worker_runs_the_exit_handlers_of_its_backend(tmp_path):
    top = (
        "import atexit\natexit.register(os.mkdir, os.path.join(os.path.dirname(__file__), 'left'))"
    )
    adapter = write_adapter(tmp_path / "mine.py", top=top)
    poolcert("certify", adapter, "--level=quick", "--max-cases=20", "--jobs=1", cwd=tmp_path)

    assert (tmp_path / "left").is_dir()


def test_a_log_that_the_backend_never_closes_is_written(tmp_path):
    top = "LOG = open(f'{os.getpid()}.log', 'w')"
    body = """
    def avg_pool(self, x, p):
        LOG.write("called")
        return reference.avg_pool(x, p)
    """
    adapter = write_adapter(tmp_path / "mine.py", body, top=top)
    poolcert("certify", adapter, "--level=quick", "--max-cases=20", "--jobs=1", cwd=tmp_path)

    assert sum(log.read_text().count("called") for log in tmp_path.glob("*.log")) >= 20
