"""Skips what this machine cannot run, and the slow tests. In CI nothing is skipped for either."""

import os
import shutil
from collections import Counter
from functools import cache
from importlib.util import find_spec

import ml_dtypes  # noqa: F401 - teaches numpy the name bfloat16
import pytest

from poolcert.backends import Unavailable, load

HEAVY_PACKAGES = ("moderngl", "numba", "playwright", "torch", "triton", "vulkan")

# For the tests that import a runtime without its adapter.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("OPENVINO_TELEMETRY_OPTOUT", "1")


@cache
def why_gl_is_unavailable():
    try:
        load("gl")
    except Unavailable as reason:
        return str(reason)
    return None


def is_installed(name):
    return find_spec(name) if name in HEAVY_PACKAGES else shutil.which(name)


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="run the sweeps and the long runs too")


def pytest_terminal_summary(terminalreporter):
    skipped = terminalreporter.stats.get("skipped", ())
    reasons = Counter(report.longrepr[2].removeprefix("Skipped: ") for report in skipped)
    for reason, count in reasons.most_common():
        terminalreporter.write_line(f"{count} skipped: {reason}")


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and not (os.environ.get("CI") or item.config.option.slow):
        pytest.skip("a sweep or a long run, which `--slow` and CI include")
    needed = [name for marker in item.iter_markers("needs") for name in marker.args]
    reasons = [f"{name} is not installed" for name in needed if not is_installed(name)]
    if item.get_closest_marker("gl") and why_gl_is_unavailable():
        reasons.append(why_gl_is_unavailable())
    if reasons and os.environ.get("CI"):
        pytest.fail(f"CI must run this test: {reasons[0]}", pytrace=False)
    if reasons:
        pytest.skip(reasons[0])
