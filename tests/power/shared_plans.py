"""Backends with one scope get the same cases, so the catalogue's runs plan them only once."""

from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from unittest import mock

from poolcert.conformance.planning.case_stream import CaseStream
from poolcert.conformance.planning.declaration import declaration_of


def scope_of(backend):
    """Equal for two backends that get the same cases. Sorting by it brings them together."""
    declared = declaration_of(backend)
    return repr((replace(declared, name=""), declared.is_choosy and backend.supports))


@lru_cache(maxsize=3)
def _plans(scope):
    return {}


@contextmanager
def shared_plans(backend):
    plans = _plans(scope_of(backend))

    def remembered(make):
        def method(stream, *part, **anchors):
            key = stream.op, stream.level, stream.seed, *part[:1]
            if key not in plans:
                plans[key] = make(stream, *part, **anchors)
            return plans[key]

        return method

    methods = {name: remembered(getattr(CaseStream, name)) for name in ("survey", "part")}
    with mock.patch.multiple(CaseStream, **methods):
        yield
