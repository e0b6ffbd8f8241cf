"""Makes numba compile instrumented code, or fall back to the code as shipped and say so.

Instrumented code has counters, and also traces the operands of its comparisons. Either can keep
numba from compiling a function, so the function is then tried with less instrumentation.
"""

import functools
import itertools
import secrets
from collections.abc import Callable, Iterator
from types import CodeType
from typing import Any, NamedTuple

from numba.core import bytecode, caching, compiler, errors

from . import numba_cache, numba_counters

# Given a file, and whether to keep its counters, returns its code without tracing. The result is
# None for a file that is not measured.
PlainerCode = Callable[[str, bool], CodeType | None]

_compile_extra: Callable[..., Any] = compiler.compile_extra
_get_code_object: Callable[[Any], CodeType | None] = bytecode.get_code_object


def install(
    fingerprint: str, has_threads: bool, plainer: PlainerCode, give_up: Callable[[str, str], None]
) -> None:
    """Patch numba's compiler and cache for the rest of this process.

    `fingerprint` names the cache's folder, and `give_up(file, reason)` reports a file as not
    measured. Raises AttributeError if this version of numba lacks an internal that is replaced
    here.
    """
    identity: Any = bytecode.FunctionIdentity
    _ = caching.IndexDataCacheFile, identity._unique_ids  # fail before anything is patched
    numba_counters.link(has_threads)
    cache = numba_cache.Folder(fingerprint)
    retrying = _RetryingCompiler(functools.cache(plainer), give_up, cache)
    # Every function moves to our cache, since one that is not measured may call one that is.
    vars(caching)["IndexDataCacheFile"] = cache.entries
    vars(compiler)["compile_extra"] = retrying.compile
    vars(bytecode)["get_code_object"] = retrying.code_of
    # A symbol's name holds this number. Counted from 1 in each worker, it would give two closures
    # of one function the same name, and a later run would load both from the cache.
    identity._unique_ids = itertools.count(secrets.randbits(48))


class _Attempt(NamedTuple):
    """A compilation in progress."""

    counted: bool | None  # None on the first try; on a retry, whether the counters are kept
    swapped: set[str]  # the files whose code was replaced, which are several if numba inlines


class _RetryingCompiler:
    """Tries a function with tracing, then with counters alone, then as shipped."""

    def __init__(
        self, plainer: PlainerCode, give_up: Callable[[str, str], None], cache: numba_cache.Folder
    ) -> None:
        self._plainer = plainer
        self._give_up = give_up
        self._cache = cache
        self._attempts: list[_Attempt] = []  # a stack, since compiling a caller compiles callees

    def compile(self, typing: Any, target: Any, func: Any, *args: Any, **options: Any) -> Any:
        """Replace numba's `compile_extra`, and retry if a measured function fails to compile."""
        build = functools.partial(_compile_extra, typing, target, func, *args, **options)
        try:
            return self._attempt(build, counted=None, swapped=set())
        except errors.ForceLiteralArg:
            raise  # a request to the caller, not a failure
        except Exception as error:
            code = _get_code_object(func)
            if code is None or self._plainer(code.co_filename, False) is None:
                raise
            return self._retry(build, code.co_name, error)

    def code_of(self, function: Any) -> CodeType | None:
        """Replace numba's `get_code_object`. On a retry, return the function's plainer code."""
        code = _get_code_object(function)
        counted, swapped = self._attempts[-1] if self._attempts else (None, set())
        if code is None or counted is None:
            return code
        module = self._plainer(code.co_filename, counted)
        if module is None:
            return code
        swapped.add(code.co_filename)
        matches = [
            candidate for candidate in _nested(module) if _identity(candidate) == _identity(code)
        ]
        return matches[0] if len(matches) == 1 else code

    def _retry(self, build: Callable[[], Any], name: str, error: Exception) -> Any:
        """Compile without tracing, or else without counters, in which case the file is given up."""
        try:
            return self._attempt(build, counted=True, swapped=set())
        except errors.ForceLiteralArg:
            raise
        except Exception:
            swapped: set[str] = set()
        # If this fails too, the fault is the code's own, and the counts are still true.
        result = self._attempt(build, counted=False, swapped=swapped)
        # From the cache, this function and its callers would come back silently as zeros.
        self._cache.writable = False
        reason = f"numba cannot compile `{name}` with counters ({type(error).__name__})"
        for file in swapped:
            self._give_up(file, reason)
        return result

    def _attempt(self, build: Callable[[], Any], counted: bool | None, swapped: set[str]) -> Any:
        self._attempts.append(_Attempt(counted, swapped))
        try:
            return build()
        finally:
            self._attempts.pop()


def _nested(code: CodeType) -> Iterator[CodeType]:
    """Yield the code of every function and class inside `code`, at any depth."""
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from _nested(constant)


def _identity(code: CodeType) -> tuple[object, ...]:
    """Return what identifies a function across differently instrumented copies of its module."""
    return code.co_qualname, code.co_firstlineno, code.co_freevars
