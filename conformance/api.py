"""`certify`, which runs from Python what `poolcert certify` runs from the command line."""

from typing import Any

from ..reports.record import Result
from .execution.backend_spec import BackendLike, BackendSpec
from .planning.settings import Settings, taking_flags
from .runner.engine import execute
from .runner.plan import prepare
from .runner.report import Report


@taking_flags("certify")
def certify(backend: BackendLike, **flags: Any) -> Result:
    """Certify a Backend class, a function or a module, or what names one on the command line.

    The keywords are the flags of `poolcert certify`. A report is written only if `out` is given.
    """
    target = BackendSpec.of(backend, flags.get("like"))
    with target.importing_for_unknown_ops():
        settings = Settings.of("certify", flags)
    plan = prepare(target.given, settings)
    result = execute(plan, None if settings.out is None else Report(settings.out))
    if result.interrupted:
        raise KeyboardInterrupt
    return result
