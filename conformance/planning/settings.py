"""What a run is asked to do. Each flag of the command line, and keyword of the API, is here."""

import inspect
import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import Field, dataclass, field, fields
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, get_args

from ...backends.device import DEVICES
from ...reference.errors import integer, invalid, nearest, one_of
from ...reports.record import Kind
from .declaration import Filters, Names, as_tuple
from .levels import LEVELS

T = TypeVar("T")

DEFAULT_TIMEOUT = 30.0
_BYTES_PER_JOB = 2 << 30  # a worker that judges and one that counts, with a runtime loaded
# Larger numbers are typing errors, and would exhaust the machine.
_MOST_JOBS = 256
_MOST_SHARDS = 10_000
_BLOCK = 20  # of cases that go to one shard: long enough to keep most beside their twins


def _flag(
    default: Any, value: str, meaning: str, also: str = "", is_local: bool = False, **parsing: Any
) -> Any:
    """Describe a flag, which is all that it takes to have it parsed, recorded and replayed.

    `also` has the other commands that take it: with "replay", a finding's command and script get
    it too. Shards must agree on it, unless it `is_local`: it names a file, or changes no outcome.
    `parsing` goes to argparse.
    """
    parsing |= {"help": meaning, **({"metavar": value} if value else {"action": "store_true"})}
    commands = f"certify {also}".split()
    metadata = {"commands": commands, "parsing": parsing, "is_local": is_local}
    return field(default=default, metadata=metadata)


def _filter(what: str, example: str, also: str = "") -> Any:
    """Describe a flag that narrows the run to some names."""
    meaning = f"test only this {what}, such as {example}; may be repeated"
    return _flag(None, "NAME", meaning, f"pytest export {also}", action="append")


def _condition(meaning: str) -> Any:
    """Describe a flag that takes a condition."""
    return _flag(None, "CONDITION", f"{meaning}; may be repeated", "pytest export", action="append")


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The checked flags of one run."""

    op: Names = _filter("op", "max_pool_backward", "bench")
    dtype: Names = _filter("dtype", "float16")
    layout: Names = _filter("layout", "BHWC", "bench")
    profile: Names = _filter("set of conventions", "caffe")
    only: Names = _condition("test only calls that meet this, as in 'channels >= 8 and not padded'")
    skip: Names = _condition("leave out calls that meet this, as in 'nan or inf'")
    like: str | None = _flag(
        None,
        "API",
        "the API that your function or module imitates, such as torch.nn.AvgPool2d",
        "pytest replay bench",
    )
    level: str = _flag("standard", "|".join(LEVELS), "how much to test", "pytest export")
    max_cases: int | None = _flag(
        None, "N", "run at most N cases in all", "pytest export", type=int
    )
    max_work: int | None = _flag(
        None, "N", "run no case that reads more than about N elements", "pytest", type=int
    )
    repeats: int | None = _flag(None, "N", "make each call N times, with new values", type=int)
    time: float | None = _flag(
        None, "SECONDS", "end within this time, with fewer cases", type=float
    )
    seed: int = _flag(0, "N", "another seed gives other cases", "pytest export", type=int)
    jobs: int | None = _flag(
        None, "N", "the number of worker processes; 0 runs in this process", is_local=True, type=int
    )
    set: Mapping[str, Any] | None = _flag(
        None,
        "KEY=VALUE",
        "pass a string to the backend's __init__",
        "pytest replay bench",
        is_local=True,
    )
    out: str | Path | None = _flag(
        None, "DIR", "where the report goes", "report bench", is_local=True
    )
    timeout: float = _flag(
        DEFAULT_TIMEOUT, "SECONDS", "a call that takes longer counts as a hang", type=float
    )
    known: str | Path | None = _flag(
        None,
        "FILE",
        "accept the bugs in this known.toml, or those that poolcert lists for a runtime",
        "pytest",
        is_local=True,
    )
    model: str | Path | None = _flag(
        None, "FILE", "also test the layers of this ONNX or ATHENA network", is_local=True
    )
    size: Mapping[str, Any] | None = _flag(
        None, "NAME=N", "set a size that the model leaves open, such as the batch"
    )
    device: str | None = _flag(
        None, "|".join(DEVICES), "where to run Triton and CUDA code", "pytest replay"
    )
    sanitize: bool = _flag(False, "", "build native code with ASan and UBSan", "replay")
    fail_under: float | None = _flag(
        None, "PERCENT", "fail if branch coverage is below this", "report", type=float
    )
    shard: str | None = _flag(
        None, "I/N", "run one of N parts, for `poolcert report` to merge", is_local=True
    )
    fail_on: Names = _flag(
        None,
        "KIND",
        "exit 1 only for this kind of bug, such as crash; may be repeated",
        action="append",
    )
    fail_fast: bool = _flag(False, "", "stop at the first bug")
    baseline: str | Path | None = _flag(
        None, "DIR", "exit 0 if no bug is new or worse than in this earlier report", is_local=True
    )
    detect_profile: bool = _flag(
        False, "", "find the conventions that fit the kernel best, and test under those"
    )
    no_coverage: bool = _flag(
        False, "", "measure no branch coverage, and search for no cases that would raise it"
    )

    name: str = ""  # in place of the backend's own, for the kernels of a folder
    search: bool = True  # off only to measure what the search adds
    witnesses: bool = True  # whether the example case of each known deviation runs
    pool: int | None = None  # caps the candidates that planning draws, for a run of few cases
    filters: Filters = field(init=False)
    part: "Shard" = field(init=False)

    def __post_init__(self) -> None:
        filters = Filters.of(**{flag.name: getattr(self, flag.name) for flag in fields(Filters)})
        vars(self).update(vars(filters), filters=filters, part=Shard.parse(self.shard))
        one_of("level", self.level, LEVELS)
        for kind in self.failing_kinds:
            one_of("kind", kind, get_args(Kind))
        if self.device is not None:
            one_of("device", self.device, DEVICES)
        integer("seed", self.seed)
        for name, least in (("max_cases", 1), ("max_work", 1), ("repeats", 1), ("jobs", 0)):
            if getattr(self, name) is not None:
                integer(name, getattr(self, name), least)
        if (self.jobs or 0) > _MOST_JOBS:
            raise invalid("jobs", self.jobs, f"must be at most {_MOST_JOBS}")
        if self.sanitize and self.jobs == 0:
            raise invalid("jobs", 0, "the sanitizers need a worker process")
        if self.sizes and self.model is None:
            raise invalid("size", self.sizes, "is for a model, and none is given")
        for name, seconds in (("timeout", self.timeout), ("time", self.time)):
            if seconds is not None and not 0 < seconds < math.inf:
                raise invalid(name, seconds, "must be a positive number of seconds")
        if self.time and self.shard:
            raise invalid(
                "time",
                self.time,
                "would give each shard other limits; use --max-cases and --max-work",
            )
        if self.fail_under is not None and not 0 <= self.fail_under <= 100:
            raise invalid("fail_under", self.fail_under, "must be a percentage from 0 to 100")

    @classmethod
    def of(cls, command: str, flags: Mapping[str, Any]) -> "Settings":
        """Return the settings for the keywords of a Python call, and reject a misspelt one."""
        for name in flags.keys() - flags_of(command):
            meant = nearest(name, flags_of(command))
            raise TypeError(f"unexpected keyword argument {name!r}; did you mean {meant!r}?")
        return cls(**flags)

    def recorded(self) -> dict[str, str]:
        """Return the flags that were given and that decide what a run does, as text."""
        flags = flags_of("certify")
        given = self._given(name for name in flags if not flags[name].metadata["is_local"])
        return {name.replace("_", "-"): str(value) for name, value in given.items()}

    def replayed(self) -> dict[str, Any]:
        """Return the flags that a replay needs, besides the backend's spec and its options."""
        return self._given(name for name in flags_of("replay") if name not in ("like", "set"))

    def replay_words(self) -> list[str]:
        """Return those flags as the command line takes them."""
        words = []
        for name, value in self.replayed().items():
            words += [f"--{name}"] if value is True else [f"--{name}", str(value)]
        return words

    def _given(self, names: Iterable[str]) -> dict[str, Any]:
        """Return those of these flags that differ from their defaults."""
        values = {name: getattr(self, name) for name in names}
        flags = flags_of("certify")
        return {
            name: value for name, value in values.items() if value not in (flags[name].default, ())
        }

    @property
    def failing_kinds(self) -> list[str]:
        """The kinds of finding that fail the run. Empty if all do."""
        return [kind.strip() for kinds in as_tuple(self.fail_on) for kind in kinds.split(",")]

    @property
    def options(self) -> dict[str, Any]:
        """The keywords for the backend's __init__, from --set."""
        return dict(self.set or {})

    @property
    def sizes(self) -> dict[str, int]:
        """The sizes for a model's open axes, from --size."""
        sizes = dict(self.size or {})
        for name, size in sizes.items():
            if not (str(size).isdecimal() and 0 < int(size) < 1 << 31):
                raise invalid(f"size {name}", size, "must be a whole number from 1 to 2^31 - 1")
        return {name: int(size) for name, size in sizes.items()}

    @property
    def workers(self) -> int:
        """The number of worker processes: --jobs, or one for each core as far as memory allows."""
        if self.jobs is not None:
            return self.jobs
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        return min(cores or 1, max(memory // _BYTES_PER_JOB, 8), _MOST_JOBS)


def flags_of(command: str) -> dict[str, Field[Any]]:
    """Return the fields that a command takes as flags. "pytest" stands for `conformance_tests`."""
    return {
        flag.name: flag for flag in fields(Settings) if command in flag.metadata.get("commands", ())
    }


def taking_flags(command: str) -> Callable[[T], T]:
    """Return a decorator that spells out a function's `**flags`, for help() and editors."""

    def spelled_out(function: Any) -> Any:
        signature = inspect.signature(function)
        settings = inspect.signature(Settings).parameters
        flags = [settings[name] for name in flags_of(command)]
        function.__signature__ = signature.replace(
            parameters=[signature.parameters["backend"], *flags]
        )
        return function

    return spelled_out


class Shard(NamedTuple):
    """One machine's part of a run. The shards take turns at blocks of each op's cases."""

    number: int = 1  # from 1
    of: int = 1

    @classmethod
    def parse(cls, text: str | None) -> "Shard":
        number, _, count = str(text or "1/1").partition("/")
        if not (number.isdecimal() and count.isdecimal() and 1 <= int(number) <= int(count)):
            raise invalid("shard", text, "must be I/N with I from 1 to N, as in 2/4")
        if int(count) > _MOST_SHARDS:
            raise invalid("shard", text, f"N must be at most {_MOST_SHARDS:,}")
        return cls(int(number), int(count))

    def __str__(self) -> str:
        return f"{self.number}/{self.of}"

    def select(self, items: Iterable[T], turn: int) -> Iterator[T]:
        """Yield this shard's items. `turn` moves the first block, so short lists are spread too."""
        return (item for index, item in enumerate(items) if self._has(index // _BLOCK, turn))

    def share(self, total: int, turn: int) -> int:
        """Return how many of the first `total` items this shard selects."""
        starts = range(0, total, _BLOCK)
        return sum(
            min(_BLOCK, total - start) for start in starts if self._has(start // _BLOCK, turn)
        )

    def _has(self, block: int, turn: int) -> bool:
        """Return whether a block of cases belongs to this shard."""
        return (block + turn) % self.of == self.number - 1
