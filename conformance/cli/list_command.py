"""`poolcert list`: prints the names that flags, adapters and conditions can use."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

from rich.console import Console
from rich.table import Table
from rich.text import Text

from ...backends import Unavailable
from ...backends.discovery import LoadError, registered
from ...reference.arrays import ALL_DTYPES, LAYOUTS
from ...reference.profiles import PROFILES, Profile
from ..execution.session import Job, Session
from ..execution.workers import lone_worker
from ..ops import invalid_calls
from ..ops.measures import DERIVED, is_derived, measure_names
from ..ops.registry import import_installed
from ..ops.table import OPS
from ..ops.traits import SHARED_TRAITS
from ..planning.settings import Settings


def print_listing() -> None:
    console = Console(highlight=False)

    def section(title: str, rows: Iterable[tuple[str, str]]) -> None:
        table = Table(box=None, show_header=False, padding=(0, 0, 0, 2))
        table.add_column(style="bold", no_wrap=True)
        for name, text in rows:
            table.add_row(Text(name), Text(text))
        console.print(Text(title, style="bold underline"), table, "", sep="\n")

    with ThreadPoolExecutor(Settings().workers) as threads:
        section("Backends", zip(registered(), threads.map(_status, registered()), strict=True))
    import_installed()
    ops = {op.name: f"{op.family.params.__name__}: {' '.join(op.dtypes)}" for op in OPS.values()}
    section("Ops", ops.items())
    section(
        "Profiles: the conventions on which right systems differ",
        ((name, _choices(profile)) for name, profile in PROFILES.items()),
    )
    traits = {name: text for op in OPS.values() for name, text in op.family.traits.items()}
    traits |= SHARED_TRAITS | invalid_calls.TRAITS
    section("Traits: properties of a case, for --only and --skip", traits.items())
    layouts = " ".join(LAYOUTS)
    dtypes = " ".join(ALL_DTYPES)
    console.print(f"Each profile, layout ({layouts}) and dtype ({dtypes}) is a trait too.\n")
    section("Measures: numbers of a case, as in --only 'channels >= 8'", _measures())
    console.print("A setting with axes, such as kernel, must compare true on each of them.")
    console.print("max_kernel and min_kernel are its extremes, and kernel_w, _h and _d its axes.")


def _measures() -> Iterator[tuple[str, str]]:
    """Yield each name with its meaning, or with the parameters of the ops that have it."""
    owners: dict[str, dict[str, None]] = {}
    for op in OPS.values():
        names = measure_names(op.name)
        for name in names:
            is_extreme = name.startswith(("max_", "min_")) and name[4:] in names
            if not (is_derived(name) or is_extreme or name.endswith(("_w", "_h", "_d"))):
                owners.setdefault(name, {})[op.family.params.__name__] = None
    yield from ((name, f"of a call with {', '.join(params)}") for name, params in owners.items())
    yield from DERIVED.items()


def _choices(profile: Profile) -> str:
    """Return how a profile differs from the canonical one."""
    pairs = profile.differences().items()
    return ", ".join(f"{key}={choice}" for key, choice in pairs) or "the canonical choices"


def _status(name: str) -> str:
    """Return what a backend offers, or why it cannot run on this machine."""
    # In a worker, because a runtime may print, take a device or crash as it starts.
    with lone_worker(Job(name, Settings()), isolated=True) as worker:
        try:
            declared = worker.call(Session.declaration)
            worker.call(Session.environment)
        except (Unavailable, LoadError) as error:
            return f"unavailable: {error}"
    return f"{len(declared.ops)} ops: {' '.join(declared.dtypes)}"
