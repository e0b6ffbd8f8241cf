"""The project's commands. `nox -l` lists them; `./noxw` runs nox on a machine that lacks it."""

import argparse
import hashlib
import json
import os
import shutil
import signal
import subprocess
import sys
from functools import cache
from pathlib import Path
from typing import NamedTuple

import nox

nox.needs_version = ">=2025.2.9"
nox.options.sessions = ["lint", "typecheck", "tests"]
nox.options.reuse_venv = "yes"

ROOT = Path(__file__).resolve().parent
# Each of these folders is installed as a subpackage of poolcert.
FOLDERS = ("reference", "backends", "reports", "conformance")
# The extras that the built-in backends need, which most sessions install.
EXTRAS = ("numba", "gl", "vulkan")
# The backends on the scoreboard: poolcert's own, and its adapters for other projects' runtimes.
BUILT_IN = ("numpy", "numba", "gl")
RUNTIMES = ("torch", "onnxruntime", "onnx-reference", "openvino", "jax", "litert", "tosa")
# This is installed without its dependencies. It pins a numpy and an ml_dtypes that the other
# runtimes refuse, and it works with later ones.
TOSA = "tosa-tools==2026.11.0"

# A script that prints the fields of `Python` for the interpreter that runs it.
_DESCRIBE = """
import json, site, sys
own = [site.getusersitepackages()] if site.ENABLE_USER_SITE else []
print(json.dumps([sys.executable, "%d.%d" % sys.version_info[:2], own + site.getsitepackages()]))
"""
# A module that lets a session import the user's packages, which their kernel may need. Unlike
# PYTHONPATH, it puts them after poolcert's own, and runs the .pth files that editable installs
# rely on. It runs as Python starts, so in each worker too.
_BORROW = """
import os, site
for folder in filter(None, os.environ.get("POOLCERT_USER_SITES", "").split(os.pathsep)):
    site.addsitedir(folder)
"""


class Python(NamedTuple):
    """An interpreter, with its version, such as "3.11", and its site-packages folders."""

    executable: str
    version: str
    sites: list[str]


@cache
def users_pythons() -> list[Python]:
    """Return the Python of the active virtualenv or conda environment, then the one running nox."""
    active = os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX")
    programs = [Path(active, "bin", "python")] if active else []
    return [describe(program) for program in (*programs, Path(sys.executable)) if program.exists()]


def describe(program: Path) -> Python:
    answer = subprocess.check_output([program, "-c", _DESCRIBE], text=True)
    return Python(*json.loads(answer.splitlines()[-1]))


def session_python() -> Python:
    """Return the Python for the sessions: the first of the user's that is recent enough.

    The user's compiled packages load only in the version that they were installed for.
    """
    for python in users_pythons():
        if tuple(map(int, python.version.split("."))) >= (3, 11):
            return python
    return users_pythons()[-1]


nox.options.envdir = str(ROOT / ".nox" / session_python().version)
task = nox.session(python=session_python().executable)


@task
def certify(session: nox.Session) -> None:
    """Certify numpy, numba and gl, or: nox -s certify -- BACKEND [options]"""
    install_checkout(session)
    run_as_user(session, "-m", "poolcert.conformance", "certify", *session.posargs)


@task
def bench(session: nox.Session) -> None:
    """Time numba and numpy beside torch and onnxruntime, or: nox -s bench -- BACKEND"""
    install_checkout(session, "bench")
    run_as_user(session, "-m", "poolcert.conformance", "bench", *session.posargs)


@task
def scoreboard(session: nox.Session) -> None:
    """One site for seven runtimes and the built-in backends: nox -s scoreboard -- --level quick"""
    install_checkout(session, "scoreboard")
    install_once(session, "--no-deps", TOSA, stamp="tosa")
    # No deviation is published that a direct call to the runtime does not confirm.
    if not session.run("python", "-P", "-m", "pytest", "-q", "tests/runtime_bugs"):
        return  # under --install-only
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--out", default="poolcert-report")
    parsed, options = parser.parse_known_args(session.posargs)
    os.environ.setdefault("ONEDNN_MAX_CPU_ISA", "AVX2")  # as OpenVINO's known file assumes
    results = home(session) / "results"
    shutil.rmtree(results, ignore_errors=True)
    for name in (*BUILT_IN, *RUNTIMES):
        known = ("--known", name) if name in RUNTIMES else ()
        command = ("certify", name, *known, *options, "--out", str(results / name))
        status = status_as_user(session, "-m", "poolcert.conformance", *command)
        # Certified, failed and incomplete are verdicts for the site. Any other status is an error.
        if status not in (0, 1, 3):
            exit_with(session, status)
    folders = [str(results / name) for name in (*BUILT_IN, *RUNTIMES)]
    run_as_user(session, "-m", "poolcert.conformance", "report", *folders, "--out", parsed.out)


@task
def tests(session: nox.Session) -> None:
    """Run the tests; with CI=1, those that need a heavy extra too. Arguments go to pytest."""
    if os.environ.get("CI"):
        install_checkout(session, "tests", "heavy-tests")
        install_once(session, "--no-deps", TOSA, stamp="tosa")
    else:
        install_checkout(session, "tests", extras=())
    # By file, so that what a module's fixtures build is built once.
    in_parallel = ("--numprocesses", str(min(usable_cores(), 8)), "--dist", "loadfile")
    session.run("python", "-P", "-m", "pytest", *in_parallel, *session.posargs)


@task
def power(session: nox.Session) -> None:
    """Measure the suite on faulty backends, correct ones and mutants: see docs/power.md."""
    install_checkout(session, "power", extras=())
    with session.chdir(ROOT / "tests"):
        session.run("python", "-m", "power", *session.posargs)


@task
def gpu(session: nox.Session) -> None:
    """Run the examples and the GPU faults on a GPU and in emulation, and list each difference."""
    listing = shutil.which("nvidia-smi") and subprocess.getoutput("nvidia-smi -L")
    if not (listing and listing.startswith("GPU")):
        session.skip("nvidia-smi shows no GPU")
    if not shutil.which("nvcc"):
        session.skip("nvcc is not on the PATH")
    install_checkout(session, "gpu", extras=("triton",))
    with session.chdir(ROOT / "tests"):
        session.run("python", "-m", "benchmarks.compare_gpu")


@task
def lint(session: nox.Session) -> None:
    """Check the style and the formatting of everything."""
    install_once(session, *dependencies("lint"))
    session.run("ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")


@task
def typecheck(session: nox.Session) -> None:
    """Run mypy --strict on the four packages."""
    install_checkout(session, "typecheck")
    packages = [f"--package=poolcert.{folder}" for folder in FOLDERS]
    options = ("--strict", "--explicit-package-bases", f"--config-file={ROOT / 'pyproject.toml'}")
    # mypy cannot follow an editable install's import hook, but it follows links.
    with session.chdir(links(session)):
        session.run("mypy", *options, *packages, *session.posargs)


def dependencies(*groups: str) -> tuple[str, ...]:
    """Return the requirements in these dependency groups of pyproject.toml."""
    return nox.project.dependency_groups(nox.project.load_toml(ROOT / "pyproject.toml"), *groups)


def usable_cores() -> int:
    # xdist's own count includes the cores that a container may not use.
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def home(session: nox.Session) -> Path:
    """Return the folder of the session's virtualenv."""
    if session.venv_backend == "none":
        session.error("this session needs its own environment; without one, call the tool itself")
    return Path(session.bin).resolve().parent


def links(session: nox.Session) -> Path:
    """Return the folder that holds a `poolcert/` made of symbolic links into this checkout."""
    return home(session) / "checkout"


def install_once(session: nox.Session, *requirements: str, stamp: str = "installed") -> None:
    """Call pip only if pyproject.toml or the request has changed since it last succeeded."""
    request = repr((ROOT, requirements)).encode() + (ROOT / "pyproject.toml").read_bytes()
    digest = hashlib.sha256(request).hexdigest()
    stamp_file = home(session) / f"{stamp}.sha256"
    if stamp_file.is_file() and stamp_file.read_text() == digest:
        return
    # pip would take what it sees on PYTHONPATH as installed, and the next run may not have it.
    session.install(*requirements, env={"PYTHONPATH": None})
    # Under --no-install this empty command is skipped as the install was, so no stamp is written.
    if session.run_install("python", "-c", "", log=False):
        stamp_file.write_text(digest)


def install_checkout(session: nox.Session, *groups: str, extras: tuple[str, ...] = EXTRAS) -> None:
    """Install the checkout in place, so that edits take effect and numba keeps its cache."""
    install_once(
        session, "--editable", f".[{','.join(extras)}]" if extras else ".", *dependencies(*groups)
    )
    # The import hook alone would lose to a copy of poolcert among the user's packages.
    package = links(session) / "poolcert"
    package.mkdir(parents=True, exist_ok=True)
    for folder in FOLDERS:
        if (package / folder).resolve() != ROOT / folder:
            (package / folder).unlink(missing_ok=True)
            (package / folder).symlink_to(ROOT / folder)
    site = next(home(session).glob("lib/*/site-packages"))
    write_if_changed(site / "poolcert_borrow.py", _BORROW)
    write_if_changed(site / "poolcert_checkout.pth", f"{package.parent}\nimport poolcert_borrow\n")


def write_if_changed(path: Path, text: str) -> None:
    """Write a file only if its text differs, since another run may be reading it."""
    if not (path.is_file() and path.read_text() == text):
        path.write_text(text)


def run_as_user(session: nox.Session, *arguments: str) -> None:
    """Run the session's Python as `status_as_user` does, and pass on its exit status."""
    if session.run("python", "-c", "", log=False):  # not under --install-only
        exit_with(session, status_as_user(session, *arguments))


def status_as_user(session: nox.Session, *arguments: str) -> int:
    """Run the session's Python in the user's directory with their packages. Return its status."""
    # With no arguments there is no adapter, and a stray package could only do harm.
    sites = borrowed_sites(session) if session.posargs else []
    process = subprocess.Popen(
        [Path(session.bin, "python").absolute(), "-P", *arguments],
        cwd=session.invoked_from,
        env={**os.environ, "POOLCERT_USER_SITES": os.pathsep.join(sites)},
    )
    return wait_through_signals(process)


def exit_with(session: nox.Session, status: int) -> None:
    """End nox with `status` unless it is 0. Death by signal N becomes 128 + N, as in a shell."""
    if status == 1:
        session.error("see above")
    if status:
        # nox itself would turn any failure into 1.
        sys.exit(status if status > 0 else 128 - status)


def borrowed_sites(session: nox.Session) -> list[str]:
    """Return the user's site-packages folders that suit the session's version of Python."""
    version = session_python().version
    active = users_pythons()[0]
    if active.version != version:
        session.warn(f"{active.executable} is Python {active.version}: its packages cannot be used")
    return [
        site for python in users_pythons() if python.version == version for site in python.sites
    ]


def wait_through_signals(process: "subprocess.Popen[bytes]") -> int:
    """Wait for `process` and return its status, passing SIGINT and SIGTERM on to it.

    After Ctrl-C, session.run would kill poolcert before it had written its report.
    """
    previous_handlers = {
        number: signal.signal(number, lambda number, frame: process.send_signal(number))
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        return process.wait()
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)
