"""Reads a file of known deviations: failures that a user has listed, so that they fail no run.

Each entry has a condition, and a witness: a case that fails. An entry whose witness passes is
stale.
"""

import re
import tomllib
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

import msgspec

from ...backends import runtimes
from ...reference.errors import one_of, shortened
from ...reference.profiles import PROFILES, Profile
from ...reports.condition import Condition
from ...reports.migrations import with_older_keys
from ...reports.record import NATURES, Damage, Deviation, Kind, Signature, Symptom
from ..execution.failure import without_numbers
from ..execution.symptoms import LEAK, STORED
from ..ops.case import Case
from ..ops.conditions import check_names, meets
from ..ops.registry import op_named
from ..planning.declaration import as_tuple
from .explanations import explanations_of

SHIPPED = Path(runtimes.__file__).with_name("known")

# What some profiles' names meant before they came to admit more.
EARLIER = {
    "athena": {},
    "caffe": {"last_window": "drop_if_padded"},
    "acl": {"nan": "ignore", "half_sums": "native", "subnormals": "flush"},
    "mshadow": {"ties": "all"},
    "litert": {"nan": "any", "subnormals": "flush", "max_start": "any"},
}


class _Entry(msgspec.Struct, frozen=True):
    """A table of the file, as docs/known-bugs.md describes it."""

    op: str = ""
    reason: str = ""
    witness: str = ""
    when: str = str(Condition())
    kinds: tuple[str, ...] = ()
    error: str | tuple[str, ...] = ()
    shows: tuple[str, ...] = ()
    cases: dict[str, Damage] = {}
    version: str = ""
    nature: str = msgspec.field(name="class", default="")
    source: str = ""
    traits: tuple[str, ...] = ()
    without: tuple[str, ...] = ()
    params: dict[str, Any] = {}


def forms_of(witness: Case) -> list[Case]:
    """Return a witness, and the same case under each stricter meaning that its profile has had.

    An entry that was written under one of those meanings is not stale.
    """
    profile = witness.p.profile
    earlier = []
    if profile.name in EARLIER and PROFILES[profile.name] == profile:
        earlier.append(Profile(profile.name, **EARLIER[profile.name]))
    # `any` has not always let a window of NaN alone give -inf.
    if profile.max_start == "any" and "nan" in witness.traits:
        earlier.append(replace(profile, max_start="identity"))
    return [witness, *(replace(witness, p=replace(witness.p, profile=old)) for old in earlier)]


def read_known(path: str | Path | None) -> tuple[Deviation, ...]:
    """Return the entries of a file. Raise ValueError, naming the entry, if one is not valid."""
    if not path:
        return ()
    try:
        document = _parse_toml(_path_of(path).read_text(encoding="utf-8-sig"))
        for key in document:
            one_of("table", key, ["deviation"])
    except OSError as error:
        raise ValueError(f"{path}: {error.strerror}") from None
    except ValueError as error:
        raise ValueError(f"{path}: {shortened(error)}") from None
    tables = document.get("deviation", [])
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise ValueError(f"{path}: start each entry with [[deviation]]")
    entries = []
    for number, table in enumerate(tables, 1):
        try:
            entries.append(_deviation_of(table))
        except (ValueError, msgspec.ValidationError) as error:
            raise ValueError(f"{path}, deviation {number}: {shortened(error)}") from None
    return tuple(entries)


def _parse_toml(text: str) -> dict[str, Any]:
    """Parse TOML. An error quotes its line with escapes, to reveal a pasted no-break space."""
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise ValueError("its brackets are nested too deeply") from None
    except tomllib.TOMLDecodeError as error:
        if place := re.search(r"at line (\d+)", str(error)):
            line = text.split("\n")[int(place[1]) - 1]
            raise ValueError(f"{error}: {line[:80]!r}") from None
        raise


def _path_of(path: str | Path) -> Path:
    """Return the path, or if there is no such file, the one shipped for a runtime of that name."""
    shipped = {file.stem: file for file in SHIPPED.glob("*.toml")}
    return Path(path) if Path(path).is_file() else shipped.get(str(path), Path(path))


def _deviation_of(table: dict[str, Any]) -> Deviation:
    """Check one table of the file, and return it as a deviation with its signature."""
    for key in table:
        one_of("key", key, _Entry.__struct_encode_fields__)
    entry = msgspec.convert(table, _Entry)
    for key in ("op", "reason", "witness"):
        if not table.get(key, "").strip():
            raise ValueError(f"{key} is missing")
    op = op_named(entry.op).name
    witness = Case.from_id(entry.witness)
    for what, names, valid in (
        ("kind", entry.kinds, get_args(Kind)),
        ("class", [entry.nature] if entry.nature else [], NATURES),
        ("sign", entry.shows, [*sorted(STORED), LEAK, *explanations_of(op)]),
    ):
        for name in names:
            one_of(what, name, valid)
    errors = tuple(map(without_numbers, as_tuple(entry.error)))
    symptom = Symptom(msgspec.convert(entry.kinds, tuple[Kind, ...]), errors, entry.shows)
    signature = Signature(op, Condition.parse(entry.when), symptom, witness.id, cases=entry.cases)
    signature = with_older_keys(signature, table)
    check_names(signature.when, [op], [*PROFILES, witness.p.profile.name])
    if witness.op != op or not meets(witness, signature.when):
        has = ", ".join(sorted(witness.traits))
        raise ValueError(f"the witness is outside its conditions: it is {witness.op} with {has}")
    for case in map(Case.from_id, entry.cases):
        one_of("the op of each of its cases", case.op, [op])
    conditions = str(signature.when) + (f" ({' or '.join(entry.kinds)})" if entry.kinds else "")
    reason = entry.reason + (f" ({entry.version})" if entry.version else "")
    record = Deviation(op, reason, conditions, witness.id, nature=entry.nature, source=entry.source)
    return replace(record, signature=signature)
