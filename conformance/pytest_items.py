"""`conformance_tests`, which offers the suite as pytest items that run in pytest's own process.

Each item is a short run of one op, layout and dtype. A known deviation is a failure that the user
has listed in a file. Its witness is a case that shows it, and it is stale once that case passes.
"""

import itertools
from contextlib import closing
from dataclasses import replace
from typing import Any

import pytest

from ..backends import Backend, Unavailable
from ..backends.discovery import find
from ..reports.fallbacks import lacks_evidence, sentences
from ..reports.finding_text import finding_text
from ..reports.record import Deviation, Result
from .diagnosis.known_deviations import read_known
from .diagnosis.reruns import Rerunner
from .diagnosis.signatures import is_fatal, shows_in_one_call
from .execution.backend_spec import BackendLike, BackendSpec
from .execution.session import Job
from .execution.workers import LocalWorker
from .generators.family import Dice
from .planning.declaration import Filters
from .planning.levels import LEVELS
from .planning.sampler import find_anchors
from .planning.scope import Scope
from .planning.settings import Settings, taking_flags
from .runner.engine import execute
from .runner.excuses import Excuse, check
from .runner.plan import prepare

# An op's budget of cases is divided among its items, and each gets at least this many.
_LEAST_CASES = 25
# An item runs in this process, stops at its first failure and measures no coverage. The witnesses
# of known deviations have items of their own.
_ITEM_SETTINGS: Any = {"jobs": 0, "fail_fast": True, "no_coverage": True, "witnesses": False}


@taking_flags("pytest")
def conformance_tests(backend: BackendLike, **flags: Any) -> type:
    """Return a test class with an item for each op, layout and dtype.

    Assign it to a name like TestMine. The keywords are flags of `poolcert certify`.
    """
    cls = find(BackendSpec.of(backend, flags.get("like")).given)
    suite = _Suite(cls, backend, Settings.of("pytest", flags))

    class Conformance:
        @pytest.mark.parametrize("item", suite.items(), ids=_item_id)
        def test_conformance(self, item: Filters) -> None:
            __tracebackhide__ = True
            if problem := suite.run(item):
                pytest.fail(problem, pytrace=False)

        if suite.known:

            @pytest.mark.parametrize("entry", suite.known, ids=lambda entry: entry.op)
            def test_known_deviation_is_not_stale(self, entry: Deviation) -> None:
                if problem := suite.run_witness(entry):
                    pytest.fail(problem, pytrace=False)

    return Conformance


def _item_id(item: Filters) -> str:
    return "-".join([*item.op, *item.layout, *item.dtype])


class _Suite:
    """Lists and runs the items of one backend.

    An item is given as the filters that pick its cases.
    """

    def __init__(self, cls: type[Backend], backend: BackendLike, settings: Settings) -> None:
        self._class = cls = cls._for_options(settings.options)
        self._backend = backend
        self._settings = settings
        self._scope = Scope.of(cls, settings.filters)
        # A layout or dtype that `only` or `skip` rules out keeps its item, which is then skipped.
        unfiltered = Scope.of(cls, replace(settings.filters, only=(), skip=())).declared
        dtypes = dict.fromkeys((*unfiltered.dtypes, *self._scope.declared.dtypes))
        self._offered = replace(unfiltered, dtypes=tuple(dtypes))
        declared = self._scope.declared
        self.known = [entry for entry in read_known(settings.known) if entry.op in declared.ops]
        limit = declared.case_limit(settings.max_cases)
        self._budgets = LEVELS[settings.level].budgets(declared.ops, limit)

    def items(self) -> list[Filters]:
        items = [item for op in self._scope.declared.ops for item in self._items_of(op)]
        if not items:
            raise ValueError(f"{self._scope.declared.name} offers nothing within these filters")
        return items

    def run(self, item: Filters) -> str | None:
        """Run an item, and return why it fails, or None if it passes.

        This may also skip the test.
        """
        (op,) = item.op
        result = self._certify(item)
        if result.findings:
            return finding_text(replace(result.findings[0], reproducer=""), result=result)
        counts = result.counts
        if counts.fell_back and not counts.judged:
            # Every case fell back to other code than the kernel. That is acceptable if the kernel
            # runs for another layout or dtype, so try the whole op.
            result = self._certify(replace(self._settings.filters, op=(op,)))
            if result.counts.judged and not lacks_evidence(result.ops[0]):
                pytest.skip("the kernel does not run for this layout and dtype")
        if result.counts.judged or counts.fell_back:
            reasons = [*result.reasons, *self._scope.declared.untested]
            return "\n".join([*reasons, *sentences(result)]) if reasons else None
        refusal = next(iter(result.ops[0].refusals | result.ops[0].not_judged), None)
        limits = " or ".join(filter(None, [self._scope.declared.flags, "supports()"]))
        if not refusal and find_anchors(self._scope, op, Dice()):
            pytest.skip(f"{limits} rules out this layout and dtype")
        return f"nothing was judged: {refusal or f'{limits} rules out the op'}"

    def _certify(self, item: Filters) -> Result:
        """Run the suite on the cases of `item` alone.

        Skip the test if the backend is unavailable.
        """
        (op,) = item.op
        budget = max(self._budgets[op] // len(self._items_of(op)), _LEAST_CASES)
        settings = replace(
            self._settings, **vars(item), max_cases=budget, pool=budget, **_ITEM_SETTINGS
        )
        result = execute(prepare(self._backend, settings))
        if result.interrupted:
            raise KeyboardInterrupt
        if result.unavailable:
            pytest.skip(result.shortfalls[-1])
        return result

    def run_witness(self, entry: Deviation) -> str | None:
        """Run a known deviation's witness. Return a message if it is stale or has got worse."""
        assert entry.signature
        if is_fatal(entry.signature) or not shows_in_one_call(entry.signature):
            pytest.skip("this witness needs a process of its own; poolcert certify checks it")
        excuse = Excuse(entry.signature, entry)
        try:
            with closing(LocalWorker(Job(self._class, self._settings))) as worker:
                check(excuse, Rerunner(worker), self._scope.declared)
        except Unavailable as reason:
            pytest.skip(f"unavailable: {reason}")
        if excuse.worse_in:
            return f"its bug has got worse, in {excuse.worse_in}"
        if excuse.state == "unchecked":
            pytest.skip(f"{self._scope.declared.flags} rules out this witness")
        return f"stale: {entry.witness} does not fail" if excuse.state == "gone" else None

    def _items_of(self, op: str) -> list[Filters]:
        """Return an op's items: one for each layout, if it has layouts, and each dtype."""
        declared = self._offered
        layouts: list[tuple[str, ...]] = [(layout,) for layout in declared.layouts_of(op)] or [()]
        return [
            replace(self._settings.filters, op=(op,), layout=layout, dtype=(dtype,))
            for layout, dtype in itertools.product(layouts, declared.dtypes_of(op))
        ]
