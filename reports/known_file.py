"""known.toml: the entries that excuse a result's findings, ready to give to --known."""

import json

from .record import Result, Signature

_HEADER = """\
# The bugs that poolcert has found in {backend}.
# With --known and this file they no longer fail the run. Keep a copy in
# your project, and say in each reason why the bug may stay. Under `cases` are cases with their
# number of wrong elements and their largest error. If one gets worse, the entry excuses nothing.
"""


def known_file(result: Result) -> bytes | None:
    """Return the file, which also has the deviations that the run was given and that still hold."""
    if result.known_as_given:
        return result.known_as_given.encode()
    found = [
        entry_text(signature, finding.title) + _cases_text(signature)
        for finding in result.findings
        if finding.op != "close"
        for signature in finding.signatures
    ]
    given = [
        entry_text(entry.signature, entry.reason, {"class": entry.nature, "source": entry.source})
        + _cases_text(entry.signature)
        for entry in result.deviations
        if entry.signature and not (entry.stale or entry.worse_in)
    ]
    header = _HEADER.format(backend=_quoted(result.backend))
    return "\n".join([header, *given, *found]).encode(errors="replace") if found else None


def entry_text(signature: Signature, reason: str, more: dict[str, str] | None = None) -> str:
    """Return the entry for one bug in one op, without its cases."""
    symptom = signature.symptom
    fields = {
        "op": signature.op,
        "when": str(signature.when),
        "kinds": list(symptom.kinds),
        "error": symptom.errors[0] if len(symptom.errors) == 1 else symptom.errors,
        "shows": list(symptom.signs),
        "reason": reason or "no reason given",
        **(more or {}),
        "witness": signature.witness,
    }
    lines = [f"{key} = {_quoted(value)}" for key, value in fields.items() if value]
    return "\n".join(["[[deviation]]", *lines, ""])


def _cases_text(signature: Signature) -> str:
    """Return the table of kept cases, which show in a later run whether the bug has got worse."""
    lines = [f"{_quoted(case)} = {_quoted(damage)}" for case, damage in signature.cases.items()]
    return "\n".join(["[deviation.cases]", *lines, ""]) if lines else ""


def _quoted(value: object) -> str:
    """Return a value as TOML. JSON's strings and lists are TOML's, but for a raw DEL."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
