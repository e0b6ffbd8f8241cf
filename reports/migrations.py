"""What earlier versions stored, in today's terms. Nothing else needs to know of those."""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from msgspec import structs

from .condition import Condition, Has, Lacks, Parameter
from .record import EXIT_CODES, Finding, Result, Signature, Symptom

_PRINTED_ERROR = re.compile(r"raised (\w+:)")


def with_older_keys(signature: Signature, entry: Mapping[str, Any]) -> Signature:
    """Add what a known deviation says with `traits`, `without` and `params`."""
    terms = [
        *signature.when.terms,
        *(Has((trait,)) for trait in entry.get("traits", ())),
        *map(Lacks, entry.get("without", ())),
        *(Parameter.of(name, "==", value) for name, value in entry.get("params", {}).items()),
    ]
    symptom = signature.symptom
    # An entry that a finding printed had the exception only in its reason.
    if "when" not in entry and (raised := _PRINTED_ERROR.match(entry.get("reason", ""))):
        symptom = structs.replace(symptom, errors=symptom.errors or (raised[1],))
    return structs.replace(signature, when=Condition.of(terms), symptom=symptom)


def migrated(result: Result) -> Result:
    """Fill in the keys that a stored result lacks, from those that it has."""
    flags = {"level": result.level, "seed": result.seed, "timeout": result.timeout}
    flags |= {"fail-under": result.fail_under, **result.filters, "shard": None}
    is_old = all(finding.against_baseline == "unchanged" for finding in result.findings)
    has_passed = result.baseline and is_old and not result.reasons
    return replace(
        result,
        flags={name: str(value) for name, value in flags.items()},
        findings=[replace(old, signatures=_rough_signatures(old)) for old in result.findings],
        exit_code=0 if has_passed else EXIT_CODES[result.verdict],
    )


def _rough_signatures(finding: Finding) -> list[Signature]:
    """Return signatures for a finding that was stored without any, from the entry it printed."""
    entries = [{"op": finding.op, "witness": finding.case_id, "kinds": [finding.kind]}]
    if finding.kind != "state":
        entries[0]["traits"] = finding.traits
    try:
        entries = tomllib.loads(finding.known_entry).get("deviation", entries)
        return [with_older_keys(_bare_signature(entry), entry) for entry in entries]
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return []  # someone has edited it, and then it excuses nothing


def _bare_signature(entry: Mapping[str, Any]) -> Signature:
    """Return the signature of an older entry, with no condition yet."""
    symptom = Symptom(tuple(entry["kinds"]))
    return Signature(entry["op"], Condition(), symptom, entry["witness"], is_rough=True)
