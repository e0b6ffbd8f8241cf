"""`poolcert query`: says from stored results how each backend fared on some kind of case."""

from collections.abc import Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from ...reference.errors import nearest, one_of
from ...reference.profiles import PROFILES
from ...reports.condition import Condition, Has, Lacks
from ...reports.record import Result
from ...reports.text import one_line
from ...reports.works import STATUSES, Answer, answer
from ..ops.table import OPS

_COLOURS = {
    "passed": "green",
    "failed": "red",
    "excused": "cyan",
    "not tried": "dim",
    "not recorded": "dim",
}


def print_answers(results: Sequence[Result], text: str, ops: Sequence[str]) -> None:
    """Print a row for each op and backend. Without `ops`, only those that the results have."""
    traits_by_op = {name: {*op.traits, *PROFILES} for name, op in OPS.items()}
    for result in results:
        for op in result.ops:
            traits_by_op.setdefault(op.op, set()).update(op.traits)
    condition = _condition_of_traits(text, set().union(*traits_by_op.values()))
    stored = dict.fromkeys(op.op for result in results for op in result.ops)
    wanted = [term.traits for term in condition.terms if isinstance(term, Has)]
    chosen = [one_of("op", op, traits_by_op) for op in ops] or [
        op for op in stored if all(traits_by_op[op].intersection(traits) for traits in wanted)
    ]
    if not chosen:
        print(f"not tried: no op in these results has cases with {one_line(str(condition))}")
        return
    rows = [
        (op, answer(result, op, condition))
        for op in chosen
        for result in results
        if ops or any(own.op == op for own in result.ops)
    ]
    Console(highlight=False, width=200).print(_table(rows))


def _condition_of_traits(text: str, known: set[str]) -> Condition:
    """Read a condition, and raise ValueError unless it names only traits that there are."""
    condition = Condition.parse(text)
    for term in condition.terms:
        if not isinstance(term, Has | Lacks):
            raise ValueError(
                f"a result records each case's traits, and not its numbers, so it cannot answer "
                f"`{term}`; to test such cases, use certify --only"
            )
    for name in condition.names:
        if name not in known:
            raise ValueError(f"no trait is named {name!r}; did you mean {nearest(name, known)!r}?")
    return condition


def _table(rows: Sequence[tuple[str, Answer]]) -> Table:
    table = Table("op", "backend", "such cases", box=None, pad_edge=False, header_style="dim")
    for word in STATUSES.values():
        table.add_column(word, justify="right")
    table.add_column("findings")
    for op, (backend, counts, word, findings) in rows:
        numbers = (f"{getattr(counts, status):,}" for status in STATUSES)
        verdict = Text(word, _COLOURS.get(word, "yellow"))
        table.add_row(
            Text(one_line(op)),
            Text(one_line(backend)),
            verdict,
            *numbers,
            ", ".join(map(str, findings)),
        )
    return table
