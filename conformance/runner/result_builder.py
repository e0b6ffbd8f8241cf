"""Builds a run's `Result` as the run goes, so that it is valid wherever the run ends."""

import time
from collections.abc import Sequence
from dataclasses import replace
from importlib import metadata
from pathlib import Path

from ...backends.evidence.kinds import SESSION, Kind
from ...backends.evidence.watchers import ONNXRUNTIME
from ...reports import layout
from ...reports.claims import replay_command
from ...reports.condition import Condition
from ...reports.record import EMULATION, Deviation, Finding, Incident, Result, Signature, Symptom
from ..diagnosis.cause import Bug, Cause
from ..diagnosis.description import finding_for
from ..diagnosis.explanations import declaration
from ..diagnosis.failures import Failed, cases_of, cheapest_first
from ..diagnosis.merging import bugs_among
from ..diagnosis.severity import rank
from ..display.reproducer import ScriptBackend, script
from ..execution.failure import Failure
from ..ops.case import Case
from ..planning.declaration import Declaration
from ..planning.meanings import meanings
from .diagnosing import old_bugs
from .model_results import ModelResults
from .plan import Plan
from .portable import backend_for_script, project_root, relative_options
from .run_results import RunResults
from .verdict import decide, unjudged

_MOST_REPLAYED = 8  # cases in a replay command; a longer history is left to the script


class ResultBuilder:
    """Collects what the engine learns. `result` has no counts, findings or verdict of its own.

    `so_far` and `finish` return copies that have them.
    """

    def __init__(self, plan: Plan) -> None:
        self.layers = ModelResults(plan.model)
        self.standalone: dict[str, str] = {}  # the findings' standalone scripts, by case id
        self._plan = plan
        self._closing_findings: list[Finding] = []
        self._emulated: set[str] = set()
        self._results: RunResults | None = None
        self._sentinel: str | None = None
        target = plan.target
        settings = plan.settings
        model = plan.model
        filters = settings.filters.as_text()
        limits = {"max-work": settings.max_work, "repeats": settings.repeats}
        filters |= {flag: [str(number)] for flag, number in limits.items() if number}
        sharded = settings.part.of > 1
        self.result = Result(
            backend=settings.name
            or (target.given if isinstance(target.given, str) else str(target.given.name)),
            fingerprint=plan.fingerprint,
            verdict="incomplete",
            spec=target.spec or "",
            model=model.name if model else "",
            level=settings.level,
            seed=settings.seed,
            filters=filters | ({"shard": [str(settings.part)]} if sharded else {}),
            shard=list(settings.part) if sharded else [],
            options={key: str(value) for key, value in settings.options.items()},
            fail_under=settings.fail_under,
            fail_on=settings.failing_kinds,
            sizes=settings.sizes,
            timeout=settings.timeout,
            flags=settings.recorded(),
            replay_flags=settings.replay_words(),
            detected=declaration(plan.job.profile) if plan.job.profile else "",
        )
        if model and model.open_sizes:
            flags = " ".join(f"--size {name}=N" for name in model.open_sizes)
            self.result.shortfalls.append(f"{model.name} leaves sizes open: give {flags}")

    def declare(self, declared: Declaration) -> None:
        """Record what the backend declares."""
        result = self.result
        settings = self._plan.settings
        result.backend = declared.name
        result.max_cases = declared.case_limit(settings.max_cases)
        result.profiles = {profile.name: profile.differences() for profile in declared.profiles}
        result.absent = declared.absent
        result.shortfalls += declared.untested
        result.meanings = meanings(declared)
        # If --known is the file that this report writes, keep its text. Writing it anew would
        # lose the user's edits, and excuse this run's bugs in the next.
        known_file = layout.backend_folder(settings.out or "", declared.name) / layout.KNOWN
        if (
            settings.known
            and known_file.is_file()
            and known_file.resolve() == Path(settings.known).resolve()
        ):
            result.known_as_given = known_file.read_bytes().decode()

    def begin(self, results: RunResults, environment: dict[str, str], sentinel: str | None) -> None:
        """Follow `results` from here on. `sentinel` is the id of the case run after each other."""
        self._results = results
        self._sentinel = sentinel
        self.result.environment = {"poolcert": _version(), **environment}

    def note_emulation(self, sentences: set[str]) -> None:
        self._emulated |= sentences
        if self._emulated:
            self.result.environment[EMULATION] = "; ".join(sorted(self._emulated))

    def note_kernels(self, reachable: Sequence[Kind], launched: set[str]) -> None:
        """Record which of the kernels that the backend can reach were never launched."""
        names = {name for kind in reachable for name in kind.names}
        self.result.never_launched = sorted(names - launched)
        # A runtime that the code hands work to is no evidence for a kernel of the user's own.
        if launched == {ONNXRUNTIME}:
            for title in dict.fromkeys(kind.title for kind in reachable if kind != SESSION):
                self.result.shortfalls.append(f"the {title} never ran; onnxruntime answered")

    def add_closing(self, failure: Failure) -> None:
        """Record a failure of the backend's close() as a finding, with the cheapest pass."""
        assert self._results
        cases = [case for op_results in self._results.by_op.values() for case in op_results.passing]
        if not cases:
            self.result.shortfalls.append(failure.message)
            return
        case = min(cases, key=lambda case: case.work)
        signature = Signature(
            "close", Condition(), Symptom((failure.kind,), (failure.stable_message,)), case.id
        )
        excuses = [
            excuse
            for excuse in self._results.excuses.active
            if (excuse.signature.op, excuse.signature.symptom) == ("close", signature.symptom)
        ]
        for excuse in excuses:
            excuse.count += 1
        finding = replace(
            Finding("close", failure.kind, case.id, [], {}, [], message=failure.message),
            severity="ordinary" if failure.kind == "error" else "unsafe",
            signatures=[signature],
            against_baseline="unchanged" if excuses else "",
        )
        self._closing_findings.append(self._with_reproducers(finding, [case]))

    def so_far(self) -> Result:
        """Return the result that is to stand if the run is killed at this point."""
        return self._completed(replace(self.result, unfinished=True))

    def finish(self) -> Result:
        files = self._plan.files
        result = self._completed(
            replace(self.result, changed=files.changed(), commit=files.commit())
        )
        if self._plan.baseline and self._results:
            result.baseline = self._plan.baseline.compare(result, self._results.excuses)
        return result

    def _completed(self, result: Result) -> Result:
        """Fill in a copy of the result with the counts, the findings and the verdict."""
        if self._results:
            self._add_counts(result, self._results)
            result.findings = self.findings()
        result.layers = self.layers.records()
        result.hashes = self._plan.files.hashes()
        result.seconds = round(time.monotonic() - self._plan.clock.start, 2)
        decide(result)
        return result

    def _add_counts(self, result: Result, results: RunResults) -> None:
        by_op = results.by_op.values()
        result.counts = results.counts
        result.is_cut_by_time |= results.is_cut_by_time
        result.ops = [op_results.record() for op_results in by_op]
        for op in result.ops:
            op.why_cut_short = results.stopped.get(op.op, "")
            op.cut_short = bool(op.why_cut_short)
        result.deviations = [
            replace(
                entry, cases=excuse.count, stale=excuse.state == "gone", worse_in=excuse.worse_in
            )
            for excuse in results.excuses.all
            if isinstance(entry := excuse.source, Deviation)
        ]
        result.unexplained = list(map(_incident, results.unexplained))
        traits = set().union(*(op_results.judged_traits() for op_results in by_op))
        result.dtypes = [name for name in results.declared.dtypes if name in traits]
        result.layouts = [name for name in results.declared.layouts if name in traits]
        if results.aligned:
            result.environment["alignment"] = "needs arrays that start on a vector's boundary"
        if not (result.shortfalls or result.unfinished):
            filters = results.settings.filters
            result.unjudged = list(unjudged(results.declared, filters, result.ops, results.stopped))

    def findings(self) -> list[Finding]:
        """Return the findings in the order in which they are shown and numbered."""
        results = self._results
        assert results
        bugs = [*(_unexamined(results) if results.bugs is None else results.bugs), *results.leaks]
        ranked = [(self._finding(bug, bug in results.leaks), bug) for bug in bugs]
        ranked += [(finding, Bug([])) for finding in self._closing_findings]
        # What is new comes first, since that is what a run with a baseline is for.
        ranked.sort(key=lambda pair: (pair[0].against_baseline == "unchanged", rank(pair[0])))
        numbers = {
            cause.shrunk: number
            for number, (_, bug) in enumerate(ranked, 1)
            for cause in bug.causes
        }
        findings = []
        for number, (finding, bug) in enumerate(ranked, 1):
            alike = (numbers[cause.shrunk] for cause in bug.resembles)
            finding = replace(
                finding,
                reproducer=f"findings/{number}.py",
                standalone=self.standalone.get(finding.case_id, ""),
                resembles=min((other for other in alike if other < number), default=0),
            )
            if self._plan.baseline and not finding.against_baseline:
                finding = replace(finding, against_baseline="new")
            findings.append(finding)
        return findings

    def _finding(self, bug: Bug, is_leak: bool) -> Finding:
        """Return a bug's finding, with the script and the command that reproduce it."""
        lead, *others = bug.causes
        finding = replace(finding_for(bug), layers=self.layers.names(cases_of(bug.members)))
        if is_leak:
            finding = replace(finding, arrays=[])
            return replace(finding, script=self._script(finding, [lead.case], leaks=True))
        cases = [*lead.history, lead.shown.case]
        if self._sentinel and lead.kind == "state":
            cases.append(Case.from_id(self._sentinel))
        also = [cause.shown.case for cause in others if cause.kind != "state"]
        return self._with_reproducers(finding, cases, also)

    def _with_reproducers(
        self, finding: Finding, cases: Sequence[Case], also: Sequence[Case] = ()
    ) -> Finding:
        """Add a script that runs `cases` and then `also`, and a command that replays `cases`."""
        finding = replace(finding, script=self._script(finding, [*cases, *also]))
        if not self.result.spec or len(cases) > _MOST_REPLAYED:
            return finding
        words = [*(case.id for case in cases), *self.result.replay_flags]
        return replace(
            finding, replay=replay_command(self.result.spec, self.result.options, *words)
        )

    def _script(self, finding: Finding, cases: Sequence[Case], leaks: bool = False) -> str:
        settings = self._plan.settings
        target = self._plan.target
        if target.spec:
            backend = backend_for_script(target.spec, settings.out)
        else:
            backend = ScriptBackend(target.pickled_for_script())
        options = relative_options(settings.options, project_root(target.spec, settings.out))
        return script(finding, cases, backend, replace(settings, set=options), leaks)


def _incident(death: Failed) -> Incident:
    """Return the record of a death that did not recur, with the calls that led up to it."""
    calls = death.batch[: death.index + 1] or [death.case]
    return Incident(death.case.op, death.failure.message, [case.id for case in calls])


def _unexamined(results: RunResults) -> list[Bug]:
    """Return the bugs of a run that has not got to the end of its diagnosis."""
    causes = []
    for op, op_results in results.by_op.items():
        causes += results.traced.get(op, results.fatal[op])
        if op not in results.traced:
            # Make a cause for each kind of failure, so that --fail-on sees them all.
            for kind in dict.fromkeys(failed.failure.kind for failed in op_results.failures):
                alike = [failed for failed in op_results.failures if failed.failure.kind == kind]
                smallest = cheapest_first(alike)[0]
                causes.append(Cause(smallest, smallest, alike))
    return [*bugs_among(causes), *old_bugs(results)]


def _version() -> str:
    try:
        return metadata.version("poolcert")
    except metadata.PackageNotFoundError:
        return "not installed"
