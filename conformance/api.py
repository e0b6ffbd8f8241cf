"""`certify`: the command line's engine, for Python callers."""

from typing import Any

from ..reports.record import Result
from .execution.backend_spec import BackendLike, BackendSpec
from .planning.settings import Settings, taking_flags
from .runner.engine import Run
from .runner.report import Report


@taking_flags("certify")
def certify(backend: BackendLike, **flags: Any) -> Result:
    """Certify a Backend class, or whatever names one on the command line.

    The keywords are the flags of `poolcert certify`. A report is written only if `out` is given.
    """
    with BackendSpec.of(backend).with_its_ops():
        settings = Settings.of("certify", flags)
    run = Run(backend, settings)
    result = run.execute(None if settings.out is None else Report(settings.out))
    if run.interrupted:
        raise KeyboardInterrupt
    return result
