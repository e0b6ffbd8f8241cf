"""Has the launcher import the slow modules that a worker needed, so later workers inherit them."""

import gc
import mmap
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from ...backends.reading.files import is_installed
from ..planning.deadlines import NEVER
from ..probes.delegation import module_file
from .session import Job

# Each takes longer to import than all of poolcert, and starts no thread and no device as it loads.
_MODULES = ("ml_dtypes", "torch", "torch.fx.experimental.symbolic_shapes", "setuptools")


class SlowImports:
    """A flag for each module, which the launcher shares with the processes that it forks."""

    def __init__(self) -> None:
        self._is_needed = mmap.mmap(-1, len(_MODULES))
        self._is_urgent = mmap.mmap(-1, 1)
        specs = filter(None, map(find_spec, {_package_of(name) for name in _MODULES}))
        self._files = {
            spec.name: spec.origin
            for spec in specs
            if spec.origin and is_installed(Path(spec.origin))
        }

    @property
    def is_urgent(self) -> bool:
        """Whether a run could not afford to wait for the imports when it next needs a worker."""
        return bool(self._is_urgent[0])

    def note_those_in_use(self, job: Job) -> None:
        """In a worker, flag the modules that it has, unless its backend brought its own copy."""
        self._is_urgent[0] |= job.deadline != NEVER
        for number, name in enumerate(_MODULES):
            package = _package_of(name)
            if name in sys.modules and package in self._files:
                file = getattr(sys.modules.get(package), "__file__", None)
                self._is_needed[number] |= file == self._files[package]

    def import_those_needed(self) -> None:
        """In the launcher, import what has been flagged."""
        for number, name in enumerate(_MODULES):
            if self._is_needed[number] and name not in sys.modules:
                import_module(name)
                for module in list(sys.modules.values()):
                    module_file(module)  # Each worker asks this, and inherits the answers.
                gc.freeze()


def _package_of(module: str) -> str:
    return module.partition(".")[0]
