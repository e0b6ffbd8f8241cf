"""The backend that a run is about, in the forms that workers, commands and scripts need."""

import base64
import shlex
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...backends import Backend
from ...backends.callables.adapter import adapter_for
from ...backends.callables.targets import Target
from ...backends.discovery import (
    BUILT_IN,
    LoadError,
    command_in,
    find,
    spec_like,
    spec_of_command,
    split_spec,
)
from ...backends.errors import describe_error
from ...backends.program import ProgramBackend, split_command
from ..ops.registry import unknown_ops_from
from ..ops.table import OPS

BackendLike = str | Path | type[Backend] | Backend | Callable[..., Any]


@dataclass(frozen=True)
class BackendSpec:
    given: str | type[Backend]

    @classmethod
    def of(cls, backend: BackendLike, like: str | None = None) -> "BackendSpec":
        if isinstance(backend, Backend):
            return cls(type(backend))
        if (
            isinstance(backend, type)
            and issubclass(backend, ProgramBackend)
            and "command" in vars(backend)
        ):
            return cls(spec_of_command(shlex.join(backend.command)))
        if isinstance(backend, type) and issubclass(backend, Backend):
            return cls(backend)
        if not callable(backend):
            return cls(spec_like(str(backend), like))
        module, name = sys.modules[backend.__module__], getattr(backend, "__name__", "")
        file = getattr(module, "__file__", None)
        if file and getattr(module, name, None) is backend and module.__name__ != "__main__":
            return cls(spec_like(f"{module.__name__ if module.__package__ else file}:{name}", like))
        target = Target(name or type(backend).__name__, backend, module)
        return cls(adapter_for([target], like or "", were_named=True))

    @property
    def spec(self) -> str | None:
        """What names it on the command line, if anything does."""
        if isinstance(self.given, str):
            return self.given
        module = sys.modules.get(self.given.__module__)
        file, found = getattr(module, "__file__", None), getattr(module, self.given.__name__, None)
        if not file or found is not self.given or self.given.__module__ == "__main__":
            return None
        built_in = self.given.__module__.startswith("poolcert.")
        return f"{self.given.__module__ if built_in else file}:{self.given.__name__}"

    def with_its_ops(self) -> AbstractContextManager[None]:
        """An adapter may crash as it loads, so it is imported here only if an op is unknown."""
        return unknown_ops_from(lambda: self.given in BUILT_IN or find(self.given))

    def for_workers(self) -> str | bytes:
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
        """With a relative path looked up from `near` upwards, and then from here."""
        if not isinstance(self.given, str):
            return self
        if command := command_in(self.given):
            words = (
                found_near(near, one) if "." in one or "/" in one else one
                for one in split_command(command)
            )
            return BackendSpec(spec_of_command(shlex.join(words)))
        location = split_spec(self.given)[0]
        return (
            BackendSpec(found_near(near, location) + self.given.removeprefix(location))
            if location.endswith(".py")
            else self
        )

    def pickled_for_script(self) -> str:
        """An expression. A class that no file defines can only go in as it is now."""
        try:
            pickled = base64.b64encode(self.for_workers())  # type: ignore[arg-type]
        except LoadError:
            return ""
        return f"__import__('pickle').loads(__import__('base64').b64decode({pickled!r}))"


def found_near(near: str | Path, file: str) -> str:
    """Look for a relative path from `near` upwards, and then from the working directory."""
    starts = (Path(near).absolute(), Path.cwd())
    candidates = (folder / file for start in starts for folder in (start, *start.parents))
    return next((str(path) for path in candidates if path.exists()), file)


def _is_importable(module: str) -> bool:
    top = module.partition(".")[0]
    return any(finder.find_spec(top, None) for finder in sys.meta_path)
