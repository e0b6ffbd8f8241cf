"""A backend that is loaded in this process, and the tasks that a run asks of it.

Each worker holds one `Session`, and a task is a function that takes it, such as one of its methods.
The board tells the parent process which of the backend's code is running. Where a method takes an
`index`, that is the case's position in its task, by which a crash is blamed on the right case. The
scope is the set of cases that the backend declares and accepts.
"""

import hashlib
import math
import pickle
import platform
from collections import defaultdict, deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ...backends import Backend, Unavailable, device, hooks
from ...backends.callables.adapter import Imitation
from ...backends.discovery import LoadError, find
from ...backends.errors import describe_error
from ...backends.evidence.kinds import Kind
from ...backends.evidence.ledger import Fallback
from ...reference import Profile
from ...reference.arrays import Array
from ...reports.record import REFUSED_OPS, RUNS_ON
from ..generators.seed_bits import SeedBits
from ..ops.call_forms import SMALL_OUT
from ..ops.case import Case
from ..ops.table import OPS
from ..planning.case_stream import CaseStream, Part, Survey
from ..planning.deadlines import NEVER, has_passed
from ..planning.declaration import Declaration, as_tuple
from ..planning.huge_cases import HugeCases
from ..planning.levels import LEVELS
from ..planning.scope import Scope
from ..planning.settings import Settings
from ..probes.files_read import start_noting
from .allowances import NEEDS_A_WORKER, allowance_for
from .board import Board
from .failure import Failure
from .guarded_memory import Arena
from .judge import Trial, kernel_kinds, run, trials_of
from .knock_out import UNUSED, answers_without_kernel

if TYPE_CHECKING:
    from ..probes import Sources

_DEVICE_WORDS = {"cpu": "the CPU", "emulated": "an emulated GPU", "cuda": "a real GPU"}


@dataclass(frozen=True)
class Job:
    """All that it takes to load the backend in another process."""

    backend: str | bytes | type[Backend]  # a spec, or a class, which travels pickled
    settings: Settings
    instrument: "Sources | None" = None  # the files whose coverage is counted, if any is
    profile: Profile | None = None  # in place of those that the backend declares
    # Each op with each dtype and layout that trial calls have shown it to lack; None before them.
    lacked: frozenset[tuple[str, str]] | None = None
    # The checks below double the work, so they are on only for a backend that has given cause.
    # The sentinel, given by its id, runs after each case, to show a case that spoils later calls.
    sentinel: str | None = None
    knocks_out: tuple[str, ...] = ()  # the ops whose cases each run again without their kernels
    # The cases that ended a process without being bugs, by their keys: the backend refused them by
    # aborting, or was stopped at a limit. They are not run again.
    ended: Mapping[int, Failure] = field(default_factory=dict)
    deadline: float = NEVER  # at which a worker is stopped, whatever it is doing


class Died(Exception):
    """The case at `index` of a task crashed its worker, had it stopped, or spoiled its state."""

    def __init__(self, index: int, failure: Failure) -> None:
        super().__init__(index, failure)
        self.index = index
        self.failure = failure

    def __str__(self) -> str:
        return self.failure.message


class Outcome(NamedTuple):
    """What the run needs to know of a trial, without its arrays, so that it is cheap to send."""

    traits: frozenset[str]  # named facts about the case, such as "padded"
    failure: Failure | None = None
    refusal: str | None = None
    fallback: Fallback | None = None
    is_kernels_pass: bool = False
    kernels: frozenset[str] = frozenset()  # the names of those that ran
    blocks: int = 0  # of its largest launch, if it had a grid
    is_over_limit: bool = False  # whether the refusal is a limit's, and not the backend's


class Session:
    """One backend class, its instance once that is needed, and the memory for its cases."""

    def __init__(self, job: Job, board: Board, guard_pages: bool) -> None:
        self._board = board
        self._emulation_before = (set(hooks.emulated), hooks.emulated_calls)
        device.set_up(job.settings.device, only_counts=bool(job.instrument))
        if job.instrument:
            from ..probes import Meter

            self.meter = Meter(job.instrument)
        if job.settings.name:
            start_noting()
        with board.doing("the import"):
            self._class = _backend_class(job.backend)._for_options(job.settings.options)
            self._whole_scope = Scope.of(self._class, job.settings.filters)
        if job.settings.device and self._class.__module__.startswith("poolcert."):
            name = self._whole_scope.declared.name
            raise LoadError(f"--device is for Python and CUDA of your own, and not for {name}")
        self._knocks_out = job.knocks_out
        self._ended = job.ended
        self._can_be_stopped = guard_pages  # Only a worker process has them.
        self._sentinel = Case.from_id(job.sentinel) if job.sentinel else None
        self.arena = Arena(guard_pages)
        self.narrow(job)

    def narrow(self, job: Job) -> None:
        """Take over a job's settings, and leave out what it says that the backend lacks."""
        self.settings = job.settings
        scope = self._whole_scope
        lacked = job.lacked or frozenset()
        asks_its_instance = self._class._can_state is not Backend._can_state

        def supports(case: Case) -> bool:
            if (case.op, case.dtype) in lacked or (case.op, case.layout) in lacked:
                return False
            with self._board.doing("supports()"):
                if not scope.supports(case):
                    return False
            if asks_its_instance and not case.needs_limits:
                return self.backend._can_state(case.op, case.p, partial(_zeros_for, case))
            return True

        profiles = (job.profile,) if job.profile else scope.declared.profiles
        declared = replace(scope.declared, profiles=profiles, max_work=job.settings.max_work)
        declared = replace(declared, name=job.settings.name or declared.name)
        self.scope = Scope(declared.without(lacked), supports)
        self._lacked_ops = [op for op in declared.ops if op not in self.scope.declared.ops]

    @cached_property
    def backend(self) -> Backend:
        """Return the backend's instance, which is made on first use."""
        try:
            with self._board.doing("__init__()"), self._class._on_its_device():
                return self._class(**self.settings.options)
        except Unavailable:
            raise
        except (Exception, SystemExit) as error:
            name = self.scope.declared.name
            raise LoadError(f"{name} failed to start: {describe_error(error)}") from error

    def close(self) -> Failure | None:
        """Close the backend if it was started, and return a failure if that raises."""
        if "backend" in self.__dict__:
            try:
                with self._board.doing("close()"), self._class._on_its_device():
                    self.__dict__.pop("backend").close()
            except (Exception, SystemExit) as error:
                return Failure("error", f"close() raised {describe_error(error)}")
        return None

    def declaration(self) -> Declaration:
        return self.scope.declared

    def environment(self) -> dict[str, str]:
        """Return the versions and devices that the report lists for this backend."""
        environment = {"python": platform.python_version(), "numpy": np.__version__}
        environment["platform"] = f"{platform.system()} {platform.machine()}"
        backend = self.backend
        with self._board.doing("environment()"), backend._on_its_device():
            if isinstance(backend, Imitation):
                from_backend = backend.environment(self.settings.filters.chosen_dtypes)
            else:
                from_backend = backend.environment()
            environment |= {str(key): str(value) for key, value in from_backend.items()}
        if self._lacked_ops:
            environment[REFUSED_OPS] = ", ".join(self._lacked_ops)
        if self.settings.sanitize:
            environment["sanitizers"] = "address, undefined"
        if device.used:
            environment[RUNS_ON] = " and ".join(_DEVICE_WORDS[name] for name in sorted(device.used))
        return environment

    def late_declarations(self) -> list[str]:
        """Return a warning for each declaration that the backend's `__init__` has added.

        Cases are planned from the class alone, so what only the instance declares is not tested.
        """
        on_instance = vars(self.backend)
        names = [op for op in OPS if callable(on_instance.get(op)) and not hasattr(self._class, op)]
        for name in ("dtypes", "layouts", "profiles", "strided", "call_forms", "validates"):
            declared = as_tuple(getattr(self._class, name))
            if any(value not in declared for value in as_tuple(on_instance.get(name) or None)):
                names.append(name)
        advice = "so it was not tested: declare it on the class"
        return [f"`{name}` is set in __init__, {advice}" for name in names]

    def emulated(self) -> set[str]:
        """Return how kernels were emulated. With `jobs=0`, an earlier run's do not count."""
        is_unchanged = self._emulation_before == (hooks.emulated, hooks.emulated_calls)
        return set() if is_unchanged else hooks.emulated

    def kernel_kinds(self, case: Case) -> list[Kind]:
        return kernel_kinds(self._class, case)

    def timeout_for(self, case: Case) -> Board:
        """Return a context for a direct call of the backend, in which a hang is stopped."""
        return self._board.over(0, case.work)

    def call_source(self, case: Case) -> str:
        """Return the source text of the call that an adapter makes to the user's function."""
        assert issubclass(self._class, Imitation)
        return self._class.call_source(case.op, case.p, case.shapes, case.seed >> SeedBits.USAGE)

    def sources(self) -> "Sources":
        """Return the backend's source files whose coverage is to be measured."""
        from ..probes import find_sources

        return find_sources(self._class)

    def files(self) -> tuple[Path, set[Path]]:
        """Return the adapter's folder, and every file on which the verdict rests."""
        from ..probes.sources import all_files

        return all_files(self._class)

    def survey(self, op: str) -> Survey:
        """Explore an op's scope, and return what is needed to plan its cases.

        Planning runs in the worker because it calls the backend's `supports`.
        """
        return self._stream(op).survey()

    def part(self, op: str, part: Part, anchors: Sequence[Case]) -> list[Case]:
        """Draw one part of an op's cases, given the `anchors`: cases known to be in scope."""
        return self._stream(op).part(part, anchors)

    def huge_cases(self, op: str, anchors: Sequence[Case]) -> HugeCases:
        return self._stream(op).huge_cases(anchors)

    def in_scope(self, cases: Sequence[Case]) -> list[bool]:
        return [self.scope.allows(case) for case in cases]

    def outcomes(
        self,
        cases: Sequence[Case],
        examine: Callable[[Trial], None] | None = None,
        deadline: float = NEVER,
    ) -> list[Outcome]:
        """Judge a batch of cases, and return an outcome for each that began before the deadline.

        `examine` may add to a trial's failure, while the answer is still there to look at.
        """
        trials = [] if has_passed(deadline) else trials_of(cases, judged=True)
        traits = [trial.case.traits_with_arrays(trial.arrays) for trial in trials]
        for index, trial in enumerate(trials):
            if trial.case.op in self._knocks_out and not trial.case.needs_limits:
                self.knock_out(trial, index)
            else:
                self.judge(trial, index)
            if examine:
                examine(trial)
            trial.got.clear()
            if has_passed(deadline):
                del trials[index + 1 :], traits[index + 1 :]
                break
        return [
            Outcome(
                case_traits,
                trial.failure,
                trial.refusal,
                trial.fallback,
                trial.is_kernels_pass,
                kernels=frozenset(trial.ledger.launched),
                blocks=math.prod(trial.ledger.grid or [0]),
                is_over_limit=trial.is_over_limit,
            )
            for case_traits, trial in zip(traits, trials, strict=True)
        ]

    def trial(self, case: Case, index: int = 0) -> Trial:
        """Judge one case, and return its whole trial, with the arrays."""
        return self.judge(trials_of([case], judged=True)[0], index)

    def knock_out(self, trial: Trial, index: int = 0, beyond_luck: bool = False) -> Trial:
        """Judge a case, and count it as a fallback if its answer does not need the kernel."""
        trial.ledger.recorded = defaultdict(deque)
        judge = partial(self.judge, index=index)
        if judge(trial).is_kernels_pass and answers_without_kernel(trial, judge, beyond_luck):
            trial.fallback = UNUSED
        return trial

    def run(self, trial: Trial, index: int) -> None:
        """Run a trial and drop its answer, so that the arena can use that memory again."""
        self.judge(trial, index).got.clear()

    def judge(self, trial: Trial, index: int = 0) -> Trial:
        """Run a trial under the board's watch, and then the sentinel case if there is one.

        Raises Died if the sentinel shows that the trial has spoiled the backend for later calls.
        """
        case = trial.case
        key = _refusal_key(case)
        if ending := self._ended.get(key):
            # For an invalid call, refusing is the right answer.
            is_right = case.invalid or case.form == SMALL_OUT
            trial.refusal = None if is_right else ending.headline
            trial.is_over_limit = ending.is_over_limit
            return trial
        if case.needs_limits and not self._can_be_stopped:
            trial.leave_unjudged(NEEDS_A_WORKER)
            return trial
        if case.miniature and self.scope.supports(case.miniature):
            # This compiles the kernel if need be, which must not count against a short allowance.
            self.run(Trial.of(case.miniature), index)
        trial.ledger.on_step = self._board.step
        trial.ledger.stopped_clock = self._board.stopped
        backend = self.backend
        run(
            backend, trial, self.arena, self._board.over(index, case.work, key, allowance_for(case))
        )
        # The sentinel must raise twice, since one error may be chance.
        if (
            self._sentinel
            and self._sentinel_error(index)
            and (error := self._sentinel_error(index))
        ):
            outcome = trial.failure.message if trial.failure else "returned"
            raise Died(index, Failure("state", f"{outcome}, and then every later call {error}"))
        return trial

    def _sentinel_error(self, index: int) -> str | None:
        """Run the sentinel case, and return the message of its error if it raises."""
        assert self._sentinel
        trial = Trial.of(self._sentinel)
        failure = run(self.backend, trial, self._sentinel_arena, self._board.over(index)).failure
        return failure.message if failure and failure.kind == "error" else None

    @cached_property
    def _sentinel_arena(self) -> Arena:
        """Return separate memory for the sentinel, which must not overwrite a trial's answer."""
        return Arena(guard_pages=False)

    def _stream(self, op: str) -> CaseStream:
        level = LEVELS[self.settings.level].with_pool(self.settings.pool)
        return CaseStream(self.scope, op, level, self.settings.seed)


def _refusal_key(case: Case) -> int:
    """Return a number that identifies a case which a backend may refuse, or else 0."""
    if not (case.invalid or case.is_degenerate or case.needs_limits or case.form == SMALL_OUT):
        return 0
    return int.from_bytes(hashlib.sha256(case.id.encode()).digest()[:7]) + 1


def _backend_class(backend: str | bytes | type[Backend]) -> type[Backend]:
    """Load the class from a spec's text or a pickle, or return the class that is given."""
    if not isinstance(backend, bytes):
        return find(backend)
    try:
        return find(pickle.loads(backend))
    except Exception as error:
        raise LoadError(f"the class does not load in a worker: {describe_error(error)}") from error


def _zeros_for(case: Case) -> list[Array]:
    return [np.broadcast_to(np.zeros((), one.dtype), one.shape) for one in case.operands]
