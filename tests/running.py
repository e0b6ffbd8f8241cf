"""Runs the command line as a user does, in a process of its own."""

import json
import os
import subprocess
import sys
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent
POOLCERT = (sys.executable, "-m", "poolcert.conformance")
SMALL_RUN = ("--level", "quick", "--max-cases", "100")


def run(*command, cwd, env=None):
    """`env` is laid over this process's environment; None removes a variable."""
    merged = {**os.environ, "COLUMNS": "100", "FORCE_COLOR": None, **(env or {})}
    return subprocess.run(
        [str(word) for word in command],
        cwd=cwd,
        env={name: str(value) for name, value in merged.items() if value is not None},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        check=False,
    )


def poolcert(*args, cwd, env=None):
    """The finished process, with its returncode, stdout and stderr."""
    return run(*POOLCERT, *args, cwd=cwd, env=env)


def stored_result(cwd, backend):
    """The result.json that a run in `cwd` wrote to the default folder."""
    return json.loads((Path(cwd) / "poolcert-report" / backend / "result.json").read_bytes())
