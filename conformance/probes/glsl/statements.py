"""Follows control through the functions of a shader, and places counters in them.

Nothing leaves a GLSL function but `return`, so the counters at its start, its conditions and its
case labels give the count of every statement. That count is a flow: a sum and difference of
counters. The same walk outlines C or C++ code that was never compiled.
"""

from dataclasses import dataclass, field

from ....backends.languages import Language
from ..model import Site
from .conditions import Conditions, Way
from .counter_table import CounterTable, Flow, negated
from .places import PlainPlaces
from .tokens import Item, Items, find, has, parse, split

# Words that C++ allows between a function's parameters and its body.
_AFTER_PARAMETERS = ("const", "noexcept", "override")


def walk(places: PlainPlaces, language: Language) -> CounterTable:
    """Return the table of counters, lines and branches for the text of `places`."""
    table = CounterTable(places, language)
    _Statements(table).top_level(parse(places.text))
    return table


@dataclass
class _Exits:
    """The ways in which control leaves a loop or a switch, and enters the cases of a switch."""

    subject: Items | None = None  # what a switch tests; None for a loop
    breaks: Flow = ()  # how often a `break` leaves it
    matched: Flow = ()  # how often the switch jumped to one of its labels
    sites: list[Site | None] = field(default_factory=list)  # the branch for each label
    labels: list[Item] = field(default_factory=list)  # the tokens of all labels


class _Statements:
    """Walks the statements of a text, and records them in a `CounterTable`.

    A method for one kind of statement takes the statement's index `at` in `items`, and the flow
    into it. It returns the index of the next statement, and the flow into that.
    """

    def __init__(self, table: CounterTable) -> None:
        self._table = table
        self._conditions = Conditions(table)
        self._exits = [_Exits()]

    def top_level(self, items: Items) -> None:
        """Walk the declarations and functions of a file, or of a namespace or class in it."""
        start = 0
        for at, item in enumerate(items):
            if item.text == ";":
                self._declare(items[start:at])
                start = at + 1
            elif item.text == "{" and not has(items[start:at], ["="]):
                head = [token for token in items[start:at] if token.text not in _AFTER_PARAMETERS]
                if not head or head[-1].text != "(":
                    self.top_level(item.inner)
                elif not has(head, ["constexpr"]):
                    self._function(head, item)
                start = at + 1

    def _function(self, head: Items, body: Item) -> None:
        """Count the calls and the body of a function. `head` ends with its parameters."""
        if len(head) > 1 and head[-2].text == "main":
            # The harness has its own `main`, which calls this one and then writes out the counts.
            self._table.insert(head[-2].start, "poolcert_")
        outer_constants = self._conditions.constants
        self._conditions.constants = outer_constants - {item.text for item in head[-1].inner}
        flow = self._count_at(body.start + 1)
        name = _name_in(head)
        self._table.function("".join(item.text for item in name), name[0], body, flow)
        with self._table.inside([body]):
            self._block(body.inner, flow)
        self._conditions.constants = outer_constants

    def _count_at(self, offset: int) -> Flow:
        """Insert a statement at `offset` that increments a new counter, and return its flow."""
        counter = self._table.counter()
        self._table.insert(offset, f" poolcert_{counter}++;")
        return ((counter, 1),)

    def _block(self, items: Items, flow: Flow) -> Flow:
        """Walk a block that is entered `flow` times, and return the flow out of its end."""
        outer_constants = self._conditions.constants
        at = 0
        while at < len(items):
            at, flow = self._statement(items, at, flow)
        self._conditions.constants = outer_constants
        return flow

    def _statement(self, items: Items, at: int, flow: Flow) -> tuple[int, Flow]:
        """Walk one statement of any kind."""
        if at >= len(items):
            return at, flow
        match [item.text for item in items[at : at + 2]]:
            case ["{", *_]:
                return at + 1, self._block(items[at].inner, flow)
            case ["[", *_]:  # an attribute, such as [[unroll]]
                return self._statement(items, at + 1, flow)
            case ["else", *_]:  # in code that was never compiled, its `if` may be out of sight
                return at + 1, flow
            case ["case" | "default", *_]:
                return self._label(items, at, flow)
            case ["if", "("]:
                method = self._if
            case ["for" | "while", "("]:
                method = self._loop
            case ["do", _]:
                method = self._do
            case ["switch", "("]:
                method = self._switch
            case _:
                end = find(items, [";"], at)
                return end + 1, self._simple(items[at:end], flow)
        self._table.statement(items[at], flow)
        return method(items, at, flow)

    def _simple(self, items: Items, flow: Flow) -> Flow:
        """Walk a statement that has no block, and return the flow that goes on after it."""
        is_constant = self._declare(items)
        if _is_inert(items, self._table.language.inert):
            return flow
        self._table.statement(items[0], flow)
        word = items[0].text
        if not is_constant:
            self._conditions.value(items[1:] if word == "return" else items, flow)
        if word == "break":
            self._exits[-1].breaks += flow
        return () if word in ("return", "break", "continue", "discard") else flow

    def _declare(self, items: Items) -> bool:
        """Update the constants in scope for a statement that may be a declaration.

        Return whether it declares constant expressions, in which no counter may stand.
        """
        declared: set[str] = set()
        values = []
        for declarator in split(items, [","]):
            equals = find(declarator, ["="])
            declared.update(_outer_names(declarator[:equals])[-1:])
            values.append(declarator[equals:])
        conditions = self._conditions
        outer_constants = conditions.constants
        if not has(items, ["const"]):
            # A type and a name declare a variable, which hides any constant of that name.
            if len(_outer_names(items[:2])) == 2 and items[0].text != "return":
                conditions.constants = outer_constants - declared
            return False
        conditions.constants = outer_constants | declared
        if all(conditions.is_constant(value) for value in values):
            return True
        conditions.constants = outer_constants - declared  # GLSL 4.30 lets a const take any value
        return False

    def _if(self, items: Items, at: int, flow: Flow) -> tuple[int, Flow]:
        test = items[at + 1].inner
        with self._table.inside(test):
            true, false = self._conditions.test(test, test, flow)
            at, after_then = self._arm(items, at + 2, true)
            if at >= len(items) or items[at].text != "else":
                return at, after_then + false.flow
            at, after_else = self._arm(items, at + 1, false)
        return at, after_then + after_else

    def _arm(self, items: Items, at: int, way: Way) -> tuple[int, Flow]:
        """Walk the statement that a condition's outcome `way` leads to, and note its first line."""
        first = items[at : at + 1]
        is_else_if = first and (items[at - 1].text, first[0].text) == ("else", "if")
        while first and first[0].text == "{":
            first = first[0].inner
        if first and not is_else_if:
            self._table.leads_to(way.sites, first[0])
        return self._statement(items, at, way.flow)

    def _loop(self, items: Items, at: int, flow: Flow) -> tuple[int, Flow]:
        """Walk a `for` or a `while`. Control goes on when the test is false, or at a `break`."""
        header = items[at + 1].inner
        parts = split(header, [";"])
        start, test, step = parts if len(parts) == 3 else ((), header, ())
        self._declare(start)
        self._conditions.value(start, flow)
        if test or len(parts) != 3:
            true, false = self._conditions.test(test, test, reached=None)
        else:
            # A `for` without a test gets one that counts the passes and does not end the loop.
            counter = self._table.counter()
            self._table.insert(header[len(start)].end, f" ++poolcert_{counter} != 0u")
            true = Way(((counter, 1),))
            false = Way()
        self._conditions.value(step, reached=None)
        self._exits.append(_Exits())
        at, _ = self._arm(items, at + 2, true)
        return at, false.flow + self._exits.pop().breaks

    def _do(self, items: Items, at: int, flow: Flow) -> tuple[int, Flow]:
        """Walk a `do ... while`, wrapping its body in a block that starts with a counter."""
        counter = self._table.counter()
        self._table.insert(items[at].end, f" {{ poolcert_{counter}++;")
        self._exits.append(_Exits())
        at, _ = self._statement(items, at + 1, ((counter, 1),))
        breaks = self._exits.pop().breaks
        if [item.text for item in items[at : at + 2]] != ["while", "("]:
            return at, breaks
        self._table.insert(items[at].start, "} ")
        test = items[at + 1].inner
        _, false = self._conditions.test(test, test, reached=None)
        return at + 3, false.flow + breaks

    def _switch(self, items: Items, at: int, flow: Flow) -> tuple[int, Flow]:
        """Walk a `switch`.

        It has a branch for each label, and without `default` one for no match.
        """
        subject = items[at + 1].inner
        body = items[at + 2 : at + 3]
        if not (subject and body):
            return at + 2, flow
        self._conditions.value(subject, flow)
        exits = _Exits(subject)
        self._exits.append(exits)
        after = self._block(body[0].inner, ()) + self._exits.pop().breaks
        if not has(exits.labels, ["default"]):
            unmatched = flow + negated(exits.matched)
            exits.sites.append(self._table.branch(subject, "{} matches no case", unmatched))
            after += unmatched
        self._table.decision(exits.sites, exits.labels, subject)
        return at + 3, after

    def _label(self, items: Items, at: int, fallthrough: Flow) -> tuple[int, Flow]:
        """Walk a `case` or `default` label. `fallthrough` is the flow from the case above it."""
        colon = find(items, [":"], at)
        exits = self._exits[-1]
        if colon == len(items) or exits.subject is None:
            return colon + 1, fallthrough
        flow = self._count_at(items[colon].end)
        matched = flow + negated(fallthrough)
        site = self._table.branch(items[at:colon], "{} is chosen", matched)
        self._table.statement(items[at], flow)
        if site:
            self._table.leads_to([site], items[min(colon + 1, len(items) - 1)])
        exits.matched += matched
        exits.sites.append(site)
        exits.labels += items[at:colon]
        return colon + 1, flow


def _name_in(head: Items) -> Items:
    """Return the tokens of a function's name, which stand before its parameters.

    In C++, a constructor's initialisers follow the parameters, and an operator's name has several
    tokens.
    """
    end = max(find(head, [":"], find(head, ["("])) - 1, 1)
    return head[min(find(head, ["operator"]), end - 1) : end]


def _outer_names(items: Items) -> list[str]:
    """Return the identifiers that stand outside brackets."""
    return [item.text for item in items if item.text.isidentifier()]


def _is_inert(items: Items, inert: tuple[str, ...]) -> bool:
    """Return whether a statement runs nothing, as when it is empty or declares without a value.

    `inert` holds the language's words that start such a statement, such as `typedef`.
    """
    if not items or items[0].text in inert or [item.text for item in items[0].inner] == ["void"]:
        return True
    words = [item.text for item in items if item.text not in ("[", "*")]
    declares = len(words) > 1 and words[0].isidentifier() and words[1].isidentifier()
    return declares and words[0] not in ("return", "goto", "throw") and "=" not in words
