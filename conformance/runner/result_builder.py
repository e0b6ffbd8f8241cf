"""The result of a run, filled in as it goes, so that it is valid wherever the run ends."""

import time
from collections.abc import Sequence
from dataclasses import replace
from importlib import metadata
from typing import Any

from ...backends.evidence.kinds import SESSION, Kind
from ...backends.evidence.watchers import ONNXRUNTIME
from ...reference import Profile
from ...reports.claims import replay_command
from ...reports.record import EMULATION, Finding, Incident, Result
from ..diagnosis.cause import Cause
from ..diagnosis.explanations import declaration
from ..diagnosis.merging import Bug, bugs_among
from ..diagnosis.op_results import Failed
from ..diagnosis.reproducer import Spelled, script
from ..diagnosis.reruns import Rerunner
from ..diagnosis.severity import rank
from ..diagnosis.wording import finding_for, in_order, members_of
from ..execution.backend_spec import BackendSpec
from ..execution.judge import Failure
from ..models import Model
from ..ops.case import Case
from ..planning.declaration import Declaration
from ..planning.settings import Settings
from .baseline import Baseline
from .meanings import meanings
from .model_results import ModelResults
from .portable import project_root, relative_options, spelled_for_script
from .run_results import RunResults
from .source_watch import SourceWatch
from .verdict import CUT_SHORT, decide, unjudged

_MOST_REPLAYED = 8  # a longer history is left to the script


class ResultBuilder:
    def __init__(
        self, target: BackendSpec, settings: Settings, model: Model | None, files: SourceWatch
    ) -> None:
        self.layers = ModelResults(model)
        self.causes: dict[str, list[Cause]] = {}
        self._target, self._settings, self._model, self._files = target, settings, model, files
        self._start = time.monotonic()
        self._others: list[Finding] = []  # those that no single judged case shows
        self._results: RunResults | None = None
        self._failing: list[list[Case]] = []  # for each finding
        filters = settings.filters.as_text()
        limits = {"max-work": settings.max_work, "repeats": settings.repeats}
        filters |= {flag: [str(number)] for flag, number in limits.items() if number}
        sharded = settings.part.of > 1
        self.result = Result(
            backend=target.given if isinstance(target.given, str) else str(target.given.name),
            verdict="incomplete",
            spec=target.spec or "",
            model=model.name if model else "",
            level=settings.level,
            seed=settings.seed,
            filters=filters | ({"shard": [str(settings.part)]} if sharded else {}),
            shard=list(settings.part) if sharded else [],
            options={key: str(value) for key, value in settings.options.items()},
            fail_under=settings.fail_under,
            sizes=settings.sizes,
            timeout=settings.timeout,
        )
        if model and model.open_sizes:
            flags = " ".join(f"--size {name}=N" for name in model.open_sizes)
            self.result.shortfalls.append(f"{model.name} leaves sizes open: give {flags}")

    def anew(self) -> "ResultBuilder":
        builder = ResultBuilder(self._target, self._settings, self._model, self._files)
        builder._start, builder.result.detected = self._start, self.result.detected
        return builder

    def detected(self, profile: Profile) -> None:
        self.result.detected = declaration(profile)
        self._settings = replace(self._settings, profile=None)

    def limit(self, limits: dict[str, Any]) -> None:
        self._settings = replace(self._settings, **limits)

    def declare(self, declared: Declaration) -> None:
        result = self.result
        result.backend = declared.name
        result.max_cases = declared.case_limit(self._settings.max_cases)
        result.profiles = {profile.name: profile.differences() for profile in declared.profiles}
        result.absent = declared.absent
        result.shortfalls += declared.untested
        result.meanings = meanings(declared)

    def begin(self, results: RunResults, environment: dict[str, str], canary: str | None) -> None:
        self._results, self._canary = results, canary
        sanitizers = {"sanitizers": "address, undefined"} if self._settings.sanitize else {}
        self.result.environment = {"poolcert": _version(), **environment, **sanitizers}

    def note_emulation(self, sentences: set[str]) -> None:
        if sentences:
            self.result.environment[EMULATION] = "; ".join(sorted(sentences))

    def note_kernels(self, held: Sequence[Kind], launched: set[str]) -> None:
        self.result.never_launched = sorted(
            {name for kind in held for name in kind.names} - launched
        )
        # A runtime that the code hands work to is no evidence for a kernel of the user's own.
        if launched == {ONNXRUNTIME}:
            own = dict.fromkeys(kind.title for kind in held if kind != SESSION)
            self.result.shortfalls += [
                f"the {title} never ran; onnxruntime answered" for title in own
            ]

    def add_leak(self, case: Case, failure: Failure) -> None:
        finding = replace(Rerunner.unanswered(case, failure), arrays=[], severity="unsafe")
        finding.script = self._script(finding, [case], leaks=True)
        self._others.append(finding)

    def add_closing(self, failure: Failure) -> None:
        assert self._results
        cases = [case for one in self._results.by_op.values() for case in one.passing]
        if not cases:
            self.result.shortfalls.append(failure.message)
            return
        case = min(cases, key=lambda case: case.work)
        finding = Finding("close", failure.kind, case.id, [], {}, [], message=failure.message)
        finding.severity = "ordinary" if failure.kind == "error" else "unsafe"
        self._others.append(self._with_ways_back(finding, [case]))

    def so_far(self) -> Result:
        """What is to stand if the run is killed now."""
        return self._result(unfinished=True)

    def finish(self, baseline: Baseline | None) -> Result:
        self.result.changed, self.result.commit = self._files.changed(), self._files.commit()
        result = self._result(unfinished=False)
        if baseline and self._results is not None:
            result.baseline = baseline.compare(result, self._failing)
        return result

    def _result(self, unfinished: bool) -> Result:
        result = replace(self.result, unfinished=unfinished, shortfalls=[*self.result.shortfalls])
        if self._results is not None:
            self._add_counts(result, self._results)
            result.findings = self._findings(self._results)
        result.layers, result.hashes = self.layers.records(), self._files.hashes()
        result.seconds = round(time.monotonic() - self._start, 2)
        decide(result)
        return result

    def _add_counts(self, result: Result, results: RunResults) -> None:
        by_op = results.by_op.values()
        result.counts, result.ops = results.counts, [op_results.record() for op_results in by_op]
        for op in result.ops:
            op.cut_short = op.op in results.stopped
        result.deviations = [record for _, record in results.deviations]
        result.unexplained = list(map(_incident, results.unexplained))
        traits = set().union(*(op_results.judged_traits() for op_results in by_op))
        result.dtypes = [name for name in results.declared.dtypes if name in traits]
        result.layouts = [name for name in results.declared.layouts if name in traits]
        if results.aligned:
            result.environment["alignment"] = "needs arrays that start on a vector's boundary"
        if not (result.shortfalls or result.unfinished):
            filters = self._settings.filters
            result.unjudged = list(unjudged(results.declared, filters, result.ops, results.stopped))
        for why in dict.fromkeys(results.stopped.values()):
            ops = [op for op, own in results.stopped.items() if own == why]
            result.shortfalls.append(f"{', '.join(ops)}{CUT_SHORT}{why}")

    def _findings(self, results: RunResults) -> list[Finding]:
        causes = [
            cause
            for op in results.by_op
            for cause in (self.causes[op] if op in self.causes else _untraced(results, op))
        ]
        bugs = bugs_among(causes, results.by_op)
        found = [(self._finding(results, bug), bug) for bug in bugs]
        found += [(replace(finding), Bug([])) for finding in self._others]
        found.sort(key=lambda pair: rank(pair[0]))
        numbers = {bug: number for number, (_, bug) in enumerate(found, 1)}
        for finding, bug in found:
            finding.reproducer = f"findings/{numbers[bug]}.py"
            earlier = (numbers[one] for one in bug.resembles if numbers[one] < numbers[bug])
            finding.resembles = min(earlier, default=0)
        self._failing = [_cases_of(bug) for _, bug in found]
        return [finding for finding, _ in found]

    def _script(self, finding: Finding, cases: Sequence[Case], leaks: bool = False) -> str:
        settings, spec = self._settings, self._target.spec
        if spec:
            backend = spelled_for_script(spec, settings.out)
        else:
            backend = Spelled(self._target.pickled_for_script())
        options = relative_options(settings.options, project_root(spec, settings.out))
        return script(finding, cases, backend, replace(settings, set=options), leaks)

    def _with_ways_back(
        self, finding: Finding, cases: Sequence[Case], also: Sequence[Case] = ()
    ) -> Finding:
        settings, spec = self._settings, self._target.spec
        finding.script = self._script(finding, [*cases, *also])
        if spec and len(cases) <= _MOST_REPLAYED:
            finding.replay = replay_command(spec, settings.options, *(case.id for case in cases))
            finding.replay += " --sanitize" if settings.sanitize else ""
            finding.replay += f" --device {settings.device}" if settings.device else ""
        return finding

    def _finding(self, results: RunResults, bug: Bug) -> Finding:
        first, *others = causes = in_order(bug.causes)
        finding = finding_for(causes, results.by_op)
        finding.layers = self.layers.names(_cases_of(bug))
        cases = [*first.history, first.case]
        cases += [Case.from_id(self._canary)] if self._canary and first.kind == "state" else []
        also = [cause.case for cause in others if cause.finding.kind != "state"]
        return self._with_ways_back(finding, cases, also)


def _cases_of(bug: Bug) -> list[Case]:
    return [failed.case for failed in members_of(bug.causes)]


def _incident(death: Failed) -> Incident:
    calls = death.batch[: death.index + 1] or [death.case]
    return Incident(death.case.op, death.failure.message, [case.id for case in calls])


def _untraced(results: RunResults, op: str) -> list[Cause]:
    """For a run that ended before its failures were shrunk."""
    causes, failures = list(results.fatal[op]), results.by_op[op].failures
    if failures:
        smallest = min(failures, key=lambda one: one.case.work)
        finding = Rerunner.unanswered(smallest.case, smallest.failure)
        causes.append(Cause(smallest.case, finding, finding.kind, failures))
    return causes


def _version() -> str:
    try:
        return metadata.version("poolcert")
    except metadata.PackageNotFoundError:
        return "not installed"
