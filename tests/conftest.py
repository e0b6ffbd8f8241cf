"""Tests marked `gl` or `needs` are skipped on a machine that lacks it. In CI that is a failure."""

import os
import shutil
from functools import cache

import ml_dtypes  # noqa: F401 - teaches numpy the name bfloat16
import pytest

from poolcert.backends import Unavailable, load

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


def pytest_runtest_setup(item):
    programs = [name for marker in item.iter_markers("needs") for name in marker.args]
    reasons = [f"{name} is not installed" for name in programs if not shutil.which(name)]
    if item.get_closest_marker("gl") and why_gl_is_unavailable():
        reasons.append(why_gl_is_unavailable())
    if reasons and os.environ.get("CI"):
        pytest.fail(f"CI must run this test: {reasons[0]}", pytrace=False)
    if reasons:
        pytest.skip(reasons[0])
