"""Places counters inside the expressions of a shader.

Each tested operand of a short circuit or a ternary is a decision, with a true and a false branch. A
flow is a count, written as a sum and difference of counters.

`reached` is how often an expression is evaluated, or None if that is unknown. Where it is known, a
decision needs one counter and not two, and counters are most of what an instrumented shader costs.
"""

from typing import NamedTuple

from ..model import Decision, Site
from .counter_table import CounterTable, Flow, negated
from .tokens import Items, find, has, names, split, unbracketed

_ASSIGNMENTS = {"=", *(f"{op}=" for op in ("+", "-", "*", "/", "%", "&", "|", "^", "<<", ">>"))}
_SEPARATORS = {",", *_ASSIGNMENTS}
_COMPARISONS = {"==", "!=", "<", "<=", ">", ">="}
_LITERALS = ("true", "false")


class Way(NamedTuple):
    """One outcome of a condition: how often it happens, and the branches that settle on it."""

    flow: Flow = ()
    sites: tuple[Site, ...] = ()

    def joined(self, other: "Way") -> "Way":
        return Way(self.flow + other.flow, self.sites + other.sites)


class _Comparison(NamedTuple):
    """A comparison whose operands can be traced, for the branch search."""

    number: int
    left: Items
    right: Items


class Conditions:
    """Walks expressions, and records their decisions in a `CounterTable`."""

    def __init__(self, table: CounterTable) -> None:
        self._table = table
        self.constants = {*_LITERALS, "gl_WorkGroupSize"}  # the constant names that are in scope

    def is_constant(self, items: Items) -> bool:
        return self.constants.issuperset(names(items))

    def value(self, items: Items, reached: Flow | None) -> None:
        """Add counters to an expression whose value is used."""
        question = find(items, ["?"])
        *parts, last = split(items[:question], _SEPARATORS)
        if parts:
            for part in (*parts, items[question - len(last) :]):
                self.value(part, reached)
        elif question < len(items):
            test, *arms = _ternary(items)
            with self._table.inside(test):
                for arm, way in zip(arms, self.test(test, test, reached), strict=True):
                    self.value(arm, way.flow)
        elif operator := next(
            (symbol for symbol in ("||", "^^", "&&") if has(items, [symbol])), None
        ):
            self._chain(items, operator, reached)
        else:
            for item in items:
                # The size of an array must stay a constant expression.
                if item.inner and not (item.text == "[" and self.is_constant(item.inner)):
                    self.value(item.inner, reached)

    def test(self, items: Items, whole: Items, reached: Flow | None) -> tuple[Way, Way]:
        """Add counters to a part of the condition `whole`, and return its true and false ways."""
        bare = unbracketed(items)
        if not bare or has(bare, _SEPARATORS):
            return self._operand(items, whole, reached)
        if has(bare, ["?"]):
            test, *arms = _ternary(bare)
            ways = zip(arms, self.test(test, whole, reached), strict=True)
            (then_true, then_false), (else_true, else_false) = (
                self.test(arm, whole, way.flow) for arm, way in ways
            )
            return then_true.joined(else_true), then_false.joined(else_false)
        if has(bare, ["||"]):
            return self._short_circuit(split(bare, ["||"]), whole, reached, settles_on=True)
        if has(bare, ["&&"]) and not has(bare, ["^^"]):
            return self._short_circuit(split(bare, ["&&"]), whole, reached, settles_on=False)
        if _is_negation(bare) and has(unbracketed(bare[1:]), ("&&", "||", "?")):
            true, false = self.test(bare[1:], whole, reached)
            return false, true
        return self._operand(bare, whole, reached)

    def _chain(self, items: Items, operator: str, reached: Flow | None) -> None:
        """Add counters to `a && b`, `a || b` or `a ^^ b` where its value is used.

        The last operand is not tested, so it is no decision, and `^^` tests none of its operands.
        """
        *heads, last = split(items, [operator])
        with self._table.inside(items):
            for head in heads:
                if operator == "^^":
                    self.value(head, reached)
                else:
                    true, false = self.test(head, items, reached)
                    reached = true.flow if operator == "&&" else false.flow
            self.value(last, reached)

    def _short_circuit(
        self, operands: list[Items], whole: Items, reached: Flow | None, settles_on: bool
    ) -> tuple[Way, Way]:
        """Return the true and false ways of a test that stops at the first `settles_on` operand.

        That is `a || b` if `settles_on` is true, and otherwise `a && b`.
        """
        settled = passed = Way()
        for operand in operands:
            true, false = self.test(operand, whole, reached)
            stops, passed = (true, false) if settles_on else (false, true)
            settled, reached = settled.joined(stops), passed.flow
        return (settled, passed) if settles_on else (passed, settled)

    def _operand(self, items: Items, whole: Items, reached: Flow | None) -> tuple[Way, Way]:
        """Wrap one tested operand in a call that counts it, and return its true and false ways."""
        if not items:
            return Way(), Way()
        table = self._table
        counters = [table.counter() for _ in range(2 if reached is None else 1)]
        ways = [Way(((counter, 1),)) for counter in counters]
        if reached is not None:
            ways.append(Way(reached + negated(ways[0].flow)))
        comparison = None
        if not self._is_literal(items):
            sites = [
                table.branch(items, f"{{}} is {word}", way.flow)
                for word, way in zip(_LITERALS, ways, strict=True)
            ]
            ways = [
                Way(way.flow, (site,) if site else ())
                for way, site in zip(ways, sites, strict=True)
            ]
            comparison = self._traceable_comparison(items, table.decision(sites, items, whole))
        arguments = "".join(f"poolcert_{counter}, " for counter in counters)
        table.insert(items[0].start, f" poolcert_test({arguments}(")
        if comparison:
            number, left, right = comparison
            for side, function in ((left, "poolcert_left"), (right, "poolcert_right")):
                opening = f" {function}(poolcert_near_{number}, "
                table.insert(side[0].start, opening, only_traced=True)
                self.value(side, reached)
                table.insert(side[-1].end, ")", only_traced=True)
        else:
            self.value(items, reached)
        table.insert(items[-1].end, "))")
        return ways[0], ways[1]

    def _is_literal(self, items: Items) -> bool:
        """Return whether a test has only one outcome, as in `while (true)`, and so no branches.

        A define that the adapter gives is no literal, since it may differ in the next case.
        """
        is_word = len(items) == 1 and items[0].text in (*_LITERALS, "0", "1")
        return is_word and not self._table.places.is_given(items[0].start)

    def _traceable_comparison(self, items: Items, decision: Decision) -> _Comparison | None:
        """Register and return the comparison that `items` is, if it may be one of integers."""
        while _is_negation(items):
            items = unbracketed(items[1:])
        sides = split(items, _COMPARISONS)
        if len(sides) != 2 or not all(sides) or has(items, {"^^", "?", *_SEPARATORS}):
            return None
        if not decision.branches or any(map(_is_float, sides)):
            return None
        return _Comparison(self._table.comparison(decision), sides[0], sides[1])


def _ternary(items: Items) -> tuple[Items, Items, Items]:
    """Split `test ? a : b` into its three parts, allowing for ternaries inside `a`."""
    question = find(items, ["?"])
    depth = 0
    for at in range(question, len(items)):
        depth += (items[at].text == "?") - (items[at].text == ":")
        if not depth:
            break
    return items[:question], items[question + 1 : at], items[at + 1 :]


def _is_negation(items: Items) -> bool:
    """Return whether `items` is `!(...)`."""
    return [item.text for item in items] == ["!", "("]


def _is_float(side: Items) -> bool:
    """Return whether an operand has a floating-point literal outside brackets."""
    return any(item.text != "." and "." in item.text for item in side)
