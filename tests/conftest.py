"""Tests marked `gl` are skipped on a machine without OpenGL. In CI that is a failure."""

import os
from functools import cache

import pytest

from poolcert.backends import Unavailable, load


@cache
def why_gl_is_unavailable():
    try:
        load("gl")
    except Unavailable as reason:
        return str(reason)
    return None


def pytest_runtest_setup(item):
    if item.get_closest_marker("gl") and (reason := why_gl_is_unavailable()):
        if os.environ.get("CI"):
            pytest.fail(f"CI must have OpenGL: {reason}", pytrace=False)
        pytest.skip(reason)
