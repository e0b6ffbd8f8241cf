"""Names the backend under test in the forms that workers, commands and scripts need.

A user may give a class, an instance, a function or a spec: the text that names a backend on the
command line, such as `mine.py:Mine`. An adapter is a backend class that passes calls on to a
kernel.
"""

import base64
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ...backends import Backend
from ...backends.callables.adapter import adapter_for
from ...backends.callables.targets import Target
from ...backends.discovery import LoadError, find, is_built_in
from ...backends.errors import describe_error
from ...backends.program import ProgramBackend
from ...backends.spec import Spec
from ..ops.registry import unknown_ops_from
from ..ops.table import OPS

BackendLike = str | Path | Spec | type[Backend] | Backend | Callable[..., Any]


@dataclass(frozen=True)
class BackendSpec:
    """A backend that need not be loaded yet: either a spec or a class."""

    _backend: Spec | type[Backend]

    @classmethod
    def of(cls, backend: BackendLike, like: str | None = None) -> "BackendSpec":
        """Wrap a backend in any form that the public API takes.

        `like` names the library API that a plain function imitates.
        """
        if isinstance(backend, Spec):
            return cls(backend.imitating(like))
        if isinstance(backend, Backend):
            return cls(type(backend))
        if (
            isinstance(backend, type)
            and issubclass(backend, ProgramBackend)
            and "command" in vars(backend)
        ):
            return cls(Spec.of_words(backend.command))
        if isinstance(backend, type) and issubclass(backend, Backend):
            return cls(backend)
        if not callable(backend):
            return cls(Spec.parse(str(backend)).imitating(like))
        module = sys.modules[backend.__module__]
        name = getattr(backend, "__name__", "")
        file = getattr(module, "__file__", None)
        if file and getattr(module, name, None) is backend and module.__name__ != "__main__":
            return cls(Spec(module.__name__ if module.__package__ else file, name).imitating(like))
        # No spec can find this callable, so it needs an adapter class that holds it.
        target = Target(name or type(backend).__name__, backend, module)
        return cls(adapter_for([target], like or "", were_named=True))

    @property
    def given(self) -> str | type[Backend]:
        """Return the text of the spec, or the class if there is no spec."""
        return str(self._backend) if isinstance(self._backend, Spec) else self._backend

    @property
    def spec(self) -> str | None:
        """Return the text that names the backend on the command line, if any text can."""
        spec = self._as_spec()
        return str(spec) if spec else None

    @property
    def file(self) -> Path | None:
        """Return the backend's file, or None if no spec names it by a file."""
        spec = self._as_spec()
        return spec.file if spec else None

    def _as_spec(self) -> Spec | None:
        """Return a spec that finds the backend, or None for a class that cannot be imported."""
        backend = self._backend
        if isinstance(backend, Spec):
            return backend
        module = sys.modules.get(backend.__module__)
        file = getattr(module, "__file__", None)
        is_exported = getattr(module, backend.__name__, None) is backend
        if not file or not is_exported or backend.__module__ == "__main__":
            return None
        is_poolcerts = backend.__module__.startswith("poolcert.")
        return Spec(backend.__module__ if is_poolcerts else file, backend.__name__)

    def importing_for_unknown_ops(self) -> AbstractContextManager[None]:
        """Return a context in which looking up an unknown op first imports the backend.

        An adapter may define ops of its own. It may also crash as it loads, so this process imports
        it only when that is needed.
        """
        backend = self._backend
        if isinstance(backend, Spec) and is_built_in(backend):
            return unknown_ops_from(lambda: None)
        return unknown_ops_from(lambda: find(backend))

    def for_workers(self) -> str | bytes:
        """Return the spec's text or the pickled class, from which a worker loads the backend.

        Raises LoadError for a class that cannot be sent to another process.
        """
        if isinstance(self.given, str):
            return self.given
        import cloudpickle

        for op in OPS.values():
            if hasattr(self.given, op.name) and op.family.params.__module__ == "__main__":
                raise LoadError(
                    f"a worker cannot import the op {op.name}: define it in a module, or use jobs=0"
                )
        module = sys.modules.get(self.given.__module__)
        if module and module.__name__ != "__main__" and not _is_importable(module.__name__):
            cloudpickle.register_pickle_by_value(module)
        try:
            pickled: bytes = cloudpickle.dumps(self.given)
        except Exception as error:
            cause = describe_error(error)
            raise LoadError(
                f"the class cannot be sent to a worker ({cause}); use jobs=0"
            ) from error
        return pickled

    def found_from(self, near: str | Path) -> "BackendSpec":
        """Return a copy whose relative paths are resolved by `found_near`.

        A finding's script uses this to find the backend from any working directory.
        """
        spec = self._backend
        if not isinstance(spec, Spec):
            return self
        if spec.command:
            words = (
                found_near(near, word) if "." in word or "/" in word else word
                for word in spec.words
            )
            return BackendSpec(Spec.of_words(words))
        if spec.file:
            return BackendSpec(replace(spec, location=found_near(near, spec.location)))
        return self

    def pickled_for_script(self) -> str:
        """Return a Python expression that unpickles the class, or "" if it cannot be pickled.

        A finding's script has no other way to name a class that no file exports.
        """
        try:
            pickled = base64.b64encode(self.for_workers())  # type: ignore[arg-type]
        except LoadError:
            return ""
        return f"__import__('pickle').loads(__import__('base64').b64decode({pickled!r}))"


def found_near(near: str | Path, file: str) -> str:
    """Look for a relative path from `near` upwards, then from the working directory upwards.

    Return the first match, or `file` unchanged if there is none.
    """
    starts = (Path(near).absolute(), Path.cwd())
    candidates = (folder / file for start in starts for folder in (start, *start.parents))
    return next((str(path) for path in candidates if path.exists()), file)


def _is_importable(module: str) -> bool:
    package = module.partition(".")[0]
    return any(finder.find_spec(package, None) for finder in sys.meta_path)
