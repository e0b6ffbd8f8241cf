"""Writes small adapters, for the tests of the command line."""

from textwrap import dedent, indent

_CORRECT = """\
import os

from poolcert import reference
from poolcert.backends import Backend, Unavailable, Unsupported

{top}

class {name}(Backend):
    sources = ()  # measuring would start one more process

    def avg_pool(self, x, p):
        return reference.avg_pool(x, p)

{body}
"""


def write_adapter(path, body="", *, top="", name="Mine"):
    """A correct avg_pool, but for what `body` overrides. `top` runs on import."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(_CORRECT.format(top=dedent(top), name=name, body=indent(dedent(body), "    ")))
    return path


def register(folder, name, value, group="poolcert.backends"):
    """What installing a package with an entry point leaves in `folder`."""
    info = folder / f"{name}-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(f"[{group}]\n{name} = {value}\n")


def earlier_entry(case, trait):
    """A known deviation with the keys of the first format."""
    return (
        f'[[deviation]]\nop = "{case.op}"\nkinds = ["value"]\ntraits = ["{trait}"]\n'
        f'reason = "intended"\nwitness = "{case.id}"\n'
    )
