"""--model: plans the cases of a network's layers, and reports what became of each layer."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence

from ...reports.record import Counts, LayerResult, LayerStatus
from ..execution.failure import FATAL
from ..execution.session import Outcome
from ..execution.worker_pool import WorkerPool
from ..models.layer import Call, Layer, Model
from ..ops.case import Case
from ..ops.case_id import write_shapes
from ..planning.declaration import Declaration
from .model_cases import cases_for, with_backward


class ModelResults:
    """Counts outcomes by call (an op, its parameters and shapes), so like layers share cases."""

    def __init__(self, model: Model | None) -> None:
        self.survived: list[Case] = []  # the cases that ran without killing their worker
        self._layers = model.layers if model else ()
        self._calls: dict[object, Call] = {}
        self._counts: dict[Call, Counts] = defaultdict(Counts)
        self._refusals: dict[Call, str] = {}
        self._planned: dict[Call, list[Case]] | None = None
        self._left_out: set[Call] = set()  # the calls that were given no case
        self._flags = ""  # the user's flags that narrow the scope

    def plan(self, pool: WorkerPool, declared: Declaration, limit: int | None) -> list[Case]:
        """Return up to `limit` cases. The layers take turns, so that a limit cuts all alike."""
        self._flags = declared.flags
        all_calls = (call for layer in self._layers for call in _calls_of(layer))
        calls = [call for call in dict.fromkeys(all_calls) if call.op in declared.ops]
        by_call = pool.map(lambda worker, call: worker.call(cases_for, call), calls)
        self._planned = planned = dict(zip(calls, by_call, strict=True))
        self._calls = {_key(case): call for call, of_call in planned.items() for case in of_call}
        by_layer = (
            _in_turns([planned.get(call, []) for call in _calls_of(layer)])
            for layer in self._layers
        )
        # Like layers share their case objects. Drop repeats by identity, as case ids are slow.
        cases = list({id(case): case for case in _in_turns(by_layer)}.values())[:limit]
        self._left_out = set(calls) - {self._calls[_key(case)] for case in cases}
        return cases

    def record(self, case: Case, status: str, outcome: Outcome) -> None:
        call = self._calls[_key(case)]
        self._counts[call] += Counts(**{status: 1})
        if outcome.refusal is not None:
            self._refusals.setdefault(call, outcome.refusal)
        if not (outcome.failure and outcome.failure.kind in FATAL):
            self.survived.append(case)

    def names(self, cases: Iterable[Case]) -> list[str]:
        """Return the names of the layers that these cases stand for."""
        calls = {self._calls.get(_key(case)) for case in cases} if self._calls else set()
        return [layer.name for layer in self._layers if calls.intersection(_calls_of(layer))]

    def records(self) -> list[LayerResult]:
        return [self._record(layer) for layer in self._layers]

    def _record(self, layer: Layer) -> LayerResult:
        calls = _calls_of(layer)
        counts = sum((self._counts[call] for call in calls), Counts())
        status, reason = self._status(layer, counts)
        ops = dict.fromkeys(call.op for call in calls if self._counts[call].judged)
        shapes = write_shapes(calls[0].shapes) if calls else ""
        return LayerResult(layer.name, layer.kind, status, reason, shapes, list(ops), counts)

    def _status(self, layer: Layer, counts: Counts) -> tuple[LayerStatus, str]:
        """Return a layer's status in the report, and the reason that goes with it."""
        calls = _calls_of(layer)
        refusal = next((self._refusals[call] for call in calls if call in self._refusals), "")
        if counts.failed:
            return "failed", refusal
        if counts.judged:
            return "known" if counts.known else "passed", refusal
        if counts.fell_back:
            return "fell back", "the kernel did not run"
        if counts.unsupported:
            return "refused", refusal
        if counts.over_limit:
            return "not run", refusal
        if layer.unusable:
            return "not usable", layer.unusable
        if self._planned is None:
            return "not run", "the run ended before it"
        return self._why_no_case_ran(layer, self._planned)

    def _why_no_case_ran(
        self, layer: Layer, planned: dict[Call, list[Case]]
    ) -> tuple[LayerStatus, str]:
        offered = [call for call in _calls_of(layer) if call in planned]
        if not offered:
            ops = " or ".join(dict.fromkeys(call.op for call in layer.calls))
            return "out of scope", f"{ops} is not offered, or not selected"
        if not any(planned[call] for call in offered):
            flags = f"{self._flags}, " if self._flags else ""
            return "out of scope", f"{flags}supports(), the layouts or the dtypes rule it out"
        if self._left_out.issuperset(offered):
            return "not run", "the limit on cases left no room for it"
        return "not run", "it is another shard's, or its op was cut short"


def _calls_of(layer: Layer) -> list[Call]:
    return [call for forward in layer.calls for call in with_backward(forward)]


def _key(case: Case) -> object:
    """Return what identifies a case's call. It omits the seed, which the dispatcher may change."""
    return case.op, case.p, case.shapes


def _in_turns(lists: Iterable[Sequence[Case]]) -> list[Case]:
    return [case for turn in itertools.zip_longest(*lists) for case in turn if case is not None]
