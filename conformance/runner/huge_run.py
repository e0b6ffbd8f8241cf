"""Runs the very large cases, and gives up on them where the backend keeps having to be stopped.

Each stop costs seconds and a new process. A kernel that copies or fills one huge array will do so
with the next, so after a few stops such cases are counted as not judged, without being run.
"""

import itertools
import math
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence

from ..execution.queues import Feed
from ..execution.session import Outcome
from ..ops.case import MAX_ELEMENTS, Case
from ..ops.table import OPS
from .dispatch import Dispatcher
from .run_results import RunResults

_AT_ONCE = 4  # Each may take a gibibyte, so no more run side by side.
_HELD_BACK = "a similar very large case could not be judged"


def judge_huge_cases(
    by_op: Iterable[Sequence[Case]], dispatcher: Dispatcher, results: RunResults, deadline: float
) -> None:
    """Judge each op's cases in order. The ops take turns."""
    patience = _Patience()
    results.on_outcome = patience.note
    waiting = deque(filter(None, itertools.chain.from_iterable(itertools.zip_longest(*by_op))))
    while waiting:
        if cases := patience.take_those_sure_to_run(waiting):
            dispatcher.run(Feed(cases), len(cases), to_count=False, deadline=deadline)
        elif results.may_run(case := waiting.popleft()):
            results.record([case], [Outcome(case.traits, refusal=_HELD_BACK, is_over_limit=True)])
    results.on_outcome = None
    for case in patience.passed:  # The others would only be stopped again.
        dispatcher.ran.put([case])


class _Patience:
    """Counts the stops and the judged cases in each group of similar cases."""

    def __init__(self) -> None:
        self.passed: list[Case] = []
        self._stops: Counter[object] = Counter()
        self._judged: Counter[object] = Counter()

    def note(self, case: Case, status: str, outcome: Outcome) -> None:
        if outcome.refusal != _HELD_BACK:
            counts = self._stops if outcome.is_over_limit else self._judged
            counts.update(group for group, _ in _groups(case))
        if status == "passed":
            self.passed.append(case)

    def take_those_sure_to_run(self, waiting: deque[Case]) -> list[Case]:
        """Remove and return the cases that would run even if all before them were stopped.

        They can run side by side, and --jobs does not change which cases run. There are none if
        the first is in a group that has had all the stops that it may.
        """
        stops = self._stops.copy()
        sure: list[Case] = []
        unsure: list[Case] = []
        while waiting and len(sure) < _AT_ONCE:
            case = waiting.popleft()
            groups = dict(_groups(case))
            if all(
                stops[group] < most + self._judged[group] // 2 for group, most in groups.items()
            ):
                sure.append(case)
            else:
                unsure.append(case)
                if not sure:
                    break
            stops.update(groups.keys())
        waiting.extendleft(reversed(unsure))
        return sure


def _groups(case: Case) -> Iterator[tuple[object, int]]:
    """Yield each group that a case is in, with the stops that it may have if no case is judged."""
    if _has_huge_result(case):
        yield "every op", 4  # Nearly every kernel fills its result.
        yield (case.op, "result", case.has_many_outputs), 1
    elif case.has_huge_array and case.view:
        yield (case.op, "view"), 1  # Many kernels copy a view, and nothing else.
    elif case.has_huge_array:
        # A kernel may copy only in order to pad, or only in one layout, so it gets a second try.
        yield (case.op, "input", case.has_many_outputs), 1 if case.has_many_outputs else 2
    else:
        yield (case.op, case.pattern, case.is_far_strided), 1


def _has_huge_result(case: Case) -> bool:
    elements = case.size if OPS[case.op].backward else math.prod(case.output_shape)
    return elements > MAX_ELEMENTS
