"""Installing with pip and running under nox. Dependencies are borrowed, never downloaded."""

import os
import shutil
import signal
import site
import subprocess
import sys
import sysconfig
import venv
import zipfile

import pytest
from support import CHECKOUT
from support.adapter_files import write_adapter
from support.commands import TINY_RUN, run, stored_result

FOLDERS = ("reference", "backends", "reports", "conformance")
# pip reads PIP_NO_BUILD_ISOLATION backwards: 0 switches the isolation off.
OFFLINE = {"PIP_NO_INDEX": "1", "PIP_NO_DEPS": "1", "PIP_NO_BUILD_ISOLATION": "0"}
NO_ENVIRONMENT = {"PYTHONPATH": "", "VIRTUAL_ENV": "", "CONDA_PREFIX": ""}

pytestmark = pytest.mark.needs("git")


def succeed(*command, cwd):
    done = run(*command, cwd=cwd, env=OFFLINE | NO_ENVIRONMENT)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def site_of(home):
    return next(home.glob("lib/*/site-packages"))


def lend_dependencies(home):
    """These lines run none of our own .pth files, so the checkout stays out of sight."""
    (site_of(home) / "zz_lent.pth").write_text("\n".join(site.getsitepackages()))


def new_environment(home):
    venv.create(home, symlinks=True)
    lend_dependencies(home)
    return home


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """A repository of the working tree as it is now, without what git ignores."""
    if not (CHECKOUT / ".git").exists():
        pytest.skip("not a git checkout")
    clone = tmp_path_factory.mktemp("clone")
    listed = succeed(
        "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=CHECKOUT
    )
    for name in listed.split("\0"):
        if (CHECKOUT / name).is_file():
            (clone / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, clone / name)
    settings = ("-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=0")
    for command in (("init",), ("add", "."), ("commit", "--message", "Copy")):
        succeed("git", *settings, *command, cwd=clone)
    return clone


@pytest.fixture(scope="module")
def wheel(clone, tmp_path_factory):
    """Built by way of the source distribution, so that a file missing from either one shows."""
    dist = tmp_path_factory.mktemp("dist")
    succeed(sys.executable, "-m", "build", "--no-isolation", "--outdir", dist, clone, cwd=dist)
    return next(dist.glob("*.whl"))


@pytest.mark.slow
def test_the_wheel_holds_every_tracked_file_of_the_four_folders(clone, wheel):
    tracked = succeed("git", "ls-files", *FOLDERS, cwd=clone).splitlines()
    with zipfile.ZipFile(wheel) as archive:
        held = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert held == {f"poolcert/{name}" for name in tracked}
    assert {f"poolcert/{folder}/py.typed" for folder in FOLDERS} <= held


@pytest.mark.gl
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_certifies_gl_and_an_adapter_among_clashing_names(
    source, clone, wheel, tmp_path
):
    home, project = new_environment(tmp_path / "env"), tmp_path / "project"
    requirement = wheel if source == "wheel" else f"git+{clone.as_uri()}"
    install = ("-m", "pip", "install", "--ignore-installed", "--no-compile", requirement)
    succeed(home / "bin/python", *install, cwd=tmp_path)
    top = """
        import reference as own_reference
        from backends import cpu
        assert (own_reference.OWNER, cpu.OWNER) == ("user", "user")
    """
    # With other separators, since a report shows no absolute path.
    body = "def environment(self): return {'reference': reference.__file__.replace('/', '|')}"
    write_adapter(project / "mine.py", body, top=top)
    (project / "backends").mkdir()
    for name in ("reference.py", "backends/__init__.py", "backends/cpu.py"):
        (project / name).write_text("OWNER = 'user'")

    succeed(home / "bin/poolcert", "certify", "gl", "mine.py", *TINY_RUN, "--jobs", 1, cwd=project)
    gl, mine = stored_result(project, "gl"), stored_result(project, "mine")
    assert (gl["verdict"], mine["verdict"]) == ("certified", "certified")
    assert mine["environment"]["reference"].replace("|", "/").startswith(str(site_of(home)))
    assert mine["environment"]["poolcert"] == wheel.name.split("-")[1]


@pytest.fixture(scope="module")
def nox(clone, tmp_path_factory):
    """`nox -s certify --`, once it has installed, run by an environment that has `beside_nox`."""
    home = new_environment(tmp_path_factory.mktemp("nox"))
    (site_of(home) / "beside_nox.py").touch()
    session = clone / ".nox" / sysconfig.get_python_version() / "certify"
    succeed(sys.executable, "-m", "virtualenv", "--no-seed", session, cwd=clone)
    lend_dependencies(session)
    command = (home / "bin/python", "-m", "nox", "-f", clone / "noxfile.py", "-s", "certify")
    succeed(*command, "--install-only", cwd=home)
    assert list(site_of(session).glob("poolcert-*.dist-info"))
    return (*command, "--")


@pytest.mark.slow
def test_under_nox_an_adapter_imports_the_users_packages(nox, clone, tmp_path):
    venv.create(tmp_path / "env", symlinks=True)
    packages, project = site_of(tmp_path / "env"), tmp_path / "project"
    for path in (packages / "active.py", tmp_path / "src/editable.py", project / "lib/on_path.py"):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    (packages / "editable.pth").write_text(
        f"import sys; sys.path.append({str(tmp_path / 'src')!r})"
    )
    (packages / "poolcert/reference").mkdir(parents=True)
    (packages / "poolcert/reference/__init__.py").write_text("raise ImportError('an old copy')")
    (clone / "backends/added_since.py").touch()
    top = "import active, beside_nox, editable, on_path, poolcert.backends.added_since"
    write_adapter(project / "kernels/mine.py", top=top)

    env = OFFLINE | {"VIRTUAL_ENV": tmp_path / "env", "PYTHONPATH": "lib"}
    done = run(*nox, "kernels/mine.py", *TINY_RUN, "--jobs", 1, cwd=project, env=env)
    (clone / "backends/added_since.py").unlink()
    assert done.returncode == 0, done.stderr
    assert stored_result(project, "mine")["verdict"] == "certified"
    assert "pip install" not in done.stderr


@pytest.mark.parametrize(
    ("status", "body"),
    [(1, "def avg_pool(self, x, p): raise IndexError"), (2, "def maxpool(self, x, p): ...")],
)
def test_nox_keeps_the_exit_code(nox, tmp_path, status, body):
    write_adapter(tmp_path / "mine.py", body)
    done = run(*nox, "mine.py", *TINY_RUN, "--jobs", 0, cwd=tmp_path, env=NO_ENVIRONMENT)
    assert done.returncode == status
    assert ("mine: failed" in done.stdout) if status == 1 else ("'max_pool'?" in done.stderr)


@pytest.mark.parametrize(
    ("send", "number"),
    [(os.killpg, signal.SIGINT), (os.kill, signal.SIGTERM)],
    ids=["Ctrl-C", "cancelled job"],
)
def test_a_run_that_is_stopped_under_nox_writes_its_report(nox, tmp_path, send, number):
    body = """
    def avg_pool(self, x, p):
        print("running", flush=True)
        time.sleep(60)
    """
    write_adapter(tmp_path / "mine.py", body, top="import time")
    with subprocess.Popen(
        [*nox, "mine.py", *TINY_RUN, "--jobs", "0"],
        cwd=tmp_path,
        env=os.environ | NO_ENVIRONMENT,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
        # If the tests run as a background job, Ctrl-C is inherited as ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert process.stdout.readline() == "running\n"
        send(process.pid, number)
        output, _ = process.communicate()
    assert process.returncode == 3
    assert "Report: " in output
    assert stored_result(tmp_path, "mine")["reasons"] == ["the run was interrupted"]
