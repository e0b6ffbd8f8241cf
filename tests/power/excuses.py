"""Whether a baseline and a written known.toml let their own fault pass, and no other."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from poolcert.conformance import Case
from poolcert.conformance.ops.conditions import meets
from poolcert.reports.store import write_result

from .first_failure import certify_here, without_sentences
from .grouping import with_both


class Verdicts(NamedTuple):
    """Exit codes, each under --baseline and under --known."""

    same: tuple[int, int]
    with_second: tuple[int, int] | None  # None if it shows only inside the first one's condition


def verdicts(first, second, op, witness, seed):
    """The first fault's report is written at `seed`, and used at the next.

    `witness` is the id of a case that the second fault fails.
    """
    both = with_both(first, second, op)
    # The old code has the scope of the new, and the name by which a baseline is found.
    alone = type(
        both.__name__, (both,), {op: lambda self, *args: getattr(self.parts[0], op)(*args)}
    )
    old = certify_here(alone, both, level="quick", seed=seed)
    if not old.findings:
        return None
    with TemporaryDirectory() as folder:
        result = write_result(old, folder)
        ways = {"baseline": result}, {"known": Path(result).with_name("known.toml")}

        def codes(backend):
            flags = {"level": "quick", "seed": seed + 1, "fail_fast": True}
            return tuple(certify_here(backend, both, **flags, **way).exit_code for way in ways)

        signatures = [own for finding in old.findings for own in finding.signatures]
        is_hidden = any(meets(Case.from_id(witness), own.when) for own in signatures)
        with without_sentences():
            return Verdicts(codes(alone), None if is_hidden else codes(both))
