"""The result of certifying one backend: all that result.json holds, and all that the pages show.

Stored results must open in every later version, so a new field needs a default.
"""

import re
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, get_args

from msgspec import Struct

from .condition import Condition

FORMAT = 1

Verdict = Literal["certified", "failed", "incomplete"]
EXIT_CODES = {"certified": 0, "failed": 1, "incomplete": 3}
Kind = Literal[
    "value", "shape", "dtype", "error", "crash", "timeout", "memory", "race", "state", "accepted"
]
# Where shards differ on a layer, the first of these holds.
LayerStatus = Literal[
    "failed", "known", "passed", "fell back", "refused", "not run", "out of scope", "not usable"
]
LAYER_STATUSES: tuple[LayerStatus, ...] = get_args(LayerStatus)
# The classes of known deviation.
NATURES = {
    "spec": "breaks its own specification",
    "crash": "crashes",
    "unspecified": "differs where nothing is specified",
}
# Keys of `Result.environment` that a reader must not miss.
TAKEN_FOR = "taken for"
NOT_TESTED = "not tested"  # the parts of a standard interface that no case has
RUNS_ON = "runs on"
EMULATION = "emulation"
REFUSED_OPS = "not tested, as it has no plain call of them"
NO_COVERAGE = "--no-coverage was given"  # a value of `Result.unmeasured`
# How bad a finding is, the worst first.
SEVERITIES = {
    "unsafe": "it crashes, hangs, races or touches memory that is not its own",
    "ordinary": "it fails on ordinary inputs",
    "unusual": "it needs an unusual setting or size",
    "extreme": "it needs special values, an empty window or an empty array",
}
JUDGED = ("passed", "failed", "known")  # the fields of Counts that are evidence


@dataclass
class Counts:
    """How many cases had each outcome. `known` ones failed, but a known deviation covers them."""

    passed: int = 0
    failed: int = 0
    unsupported: int = 0
    known: int = 0
    fell_back: int = 0  # something other than the kernel answered, and that is no failure
    over_limit: int = 0  # it met a limit of poolcert's or the driver's, and was not judged

    @property
    def judged(self) -> int:
        """The cases whose answer was compared with the reference."""
        return self.passed + self.failed + self.known

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(
            self.passed + other.passed,
            self.failed + other.failed,
            self.unsupported + other.unsupported,
            self.known + other.known,
            self.fell_back + other.fell_back,
            self.over_limit + other.over_limit,
        )


@dataclass
class Branch:
    """One way out of a line, with how often it was taken."""

    count: int
    label: str = ""  # such as "`width == 53` is true"
    case_id: str | None = None  # a case that took it


@dataclass
class Line:
    """A line that can run."""

    line: int
    count: int
    branches: list[Branch] = field(default_factory=list)
    excluded: bool = False
    waived: int = 0  # branches that a comment excludes; they are not in `branches`


@dataclass
class Function:
    """A function of a source file, with how often it was entered."""

    name: str  # with its class, namespace or module
    line: int  # where it is defined
    first: int  # of the lines that run when it is called
    last: int
    calls: int = 0
    required: bool = False  # `sources` names it, so it counts even if it is never entered
    is_callable: bool = False  # an entered function can call it, though none may have

    @property
    def counts(self) -> bool:
        """Whether its lines are in the coverage figures."""
        return bool(self.calls) or self.required or self.is_callable

    @property
    def short_name(self) -> str:
        """The name without its class, namespace or module."""
        return re.split(r"\.|::", self.name)[-1]

    @property
    def body(self) -> range:
        return range(self.first, self.last + 1)


@dataclass
class SourceFile:
    """A file of the code under test, with its counts."""

    path: str  # relative to the adapter's folder, with forward slashes
    lines: list[Line] = field(default_factory=list)
    language: str = "python"  # a Pygments alias: python, glsl, c, cpp, fortran
    text: str = ""
    sha256: str = ""
    location: str = ""  # relative to the project's folder, which is where the run started
    unmeasured: str | None = None  # why there are no counts
    note: str | None = None  # what the counts leave out
    functions: list[Function] = field(default_factory=list)


@dataclass
class Shown:
    """An array of a finding. Values are text, because JSON has no NaN."""

    name: str  # an argument's name, "expected" or "got"
    shape: list[int]
    values: list[str]  # row-major; empty if the array is too large to show
    wrong: list[int] = field(default_factory=list)  # row-major positions


@dataclass
class Tile:
    """One square in the drawing of a window."""

    text: str
    kind: Literal["cell", "padding", "overhang", "cropped"]
    in_window: bool


@dataclass
class Drawing:
    """The plane behind the first wrong element."""

    caption: str
    rows: list[list[Tile]]
    subject: str = "window"  # or "operands", with a row for each
    labels: list[str] = field(default_factory=list)  # of each row, the name of its marked cell


class Damage(NamedTuple):
    """How wrong an answer is. A right one has none."""

    elements: int = 0
    largest_error: float = 0.0


class Symptom(Struct, frozen=True):
    """How a bug shows. What is left empty may be anything."""

    kinds: tuple[Kind, ...] = ()
    errors: tuple[str, ...] = ()  # an error's message has one of these, with # for each number
    signs: tuple[str, ...] = ()  # of a wrong answer, such as "zero", or an explanation's key


class Signature(Struct, frozen=True):
    """One bug in one op: what tells its failures from those of any other."""

    op: str
    when: Condition
    symptom: Symptom
    witness: str  # the id of a case that it fails
    place: str = ""  # the line of the error or crash. Edits move it, so no excuse depends on it
    # Cases inside and just outside `when`, by id. If one gets worse, the bug is no longer this one.
    cases: dict[str, Damage] = {}
    share: float | None = None  # of the judged cases inside `when` that failed, if there are enough
    is_only: bool = False  # no case of the op outside `when` failed
    is_rough: bool = False  # it comes from a result that had traits in place of a tested condition


@dataclass
class Witness:
    """What shows a finding in one op."""

    op: str
    case_id: str
    failing: int = 1
    traits: list[str] = field(default_factory=list)  # those that any of these failing cases has


@dataclass(frozen=True)
class Finding:
    """One cause of failures, described by its shrunk case."""

    op: str
    kind: Kind
    case_id: str
    shapes: list[list[int]]
    params: dict[str, Any]
    traits: list[str]
    explanation: str = ""  # empty unless one fits nearly all failing cases that were examined
    reproducer: str = ""  # where `script` is written, relative to result.json
    dtype: str = ""
    message: str = ""  # what went wrong, in a sentence
    call: str = ""  # the parameters, as Python
    conditions: str = ""  # when it happens, in words
    suspect: str = ""  # a branch of the source that only the failing cases were seen to take
    failing: int = 1  # how many cases it stands for
    arrays: list[Shown] = field(default_factory=list)
    drawing: Drawing | None = None
    history: list[str] = field(default_factory=list)  # the cases that must run first
    layers: list[str] = field(default_factory=list)  # the layers of a model that it affects
    replay: str = ""  # a command
    script: str = ""
    known_entry: str = ""  # the TOML that would list it as a known deviation
    explanation_key: str = ""  # a short name for the explanation, whatever its wording
    title: str = ""  # a short sentence about the cause
    severity: str = ""  # a key of SEVERITIES
    network: str = ""  # a well-known network, at the shape of one of whose layers it failed
    witnesses: list[Witness] = field(default_factory=list)  # one for each op, `op` first
    resembles: int = 0  # the number of an earlier finding that is probably the same
    backtrace: list[str] = field(default_factory=list)  # of a native crash, the innermost first
    against_baseline: Literal["", "new", "unchanged"] = ""
    signatures: list[Signature] = field(default_factory=list)  # at least one for each op
    network_case: str = ""  # the id of the case with that layer's shape
    profile: str = ""  # what declares a profile under which its cases passed
    scope_flags: str = ""  # those that leave it out, if it may be only a matter of scope
    standalone: str = ""  # a script that shows it in its library's own terms, without poolcert

    @property
    def is_wrong_on_ordinary_input(self) -> bool:
        """Whether it gives wrong values on an everyday call, which nothing would warn a user of."""
        return self.kind == "value" and self.severity == "ordinary"

    @property
    def standalone_file(self) -> str:
        """Where `standalone` is written, relative to result.json, if there is one."""
        return self.standalone and self.reproducer.replace(".py", "-standalone.py")

    @property
    def kinds(self) -> set[str]:
        """The kinds of all its failures. `kind` is only that of the shrunk case."""
        return {self.kind}.union(*(signature.symptom.kinds for signature in self.signatures))

    @property
    def ops(self) -> list[str]:
        return [witness.op for witness in self.witnesses] or [self.op]


@dataclass
class OpResult:
    """What a run saw of one op."""

    op: str
    counts: Counts = field(default_factory=Counts)
    traits: list[str] = field(default_factory=list)
    # For each field of Counts that is not 0, a symmetric matrix over `traits`: the number of cases
    # that had both. The diagonal counts single traits.
    pairs: dict[str, list[list[int]]] = field(default_factory=dict)
    out_of_scope: list[str] = field(default_factory=list)  # traits that `supports` rules out
    refusals: dict[str, int] = field(default_factory=dict)  # by the reason given to Unsupported
    limits: list[str] = field(default_factory=list)  # only in older results: `left_out` as words
    fallbacks: dict[str, int] = field(default_factory=dict)  # the cases that fell back, by reason
    fallback_case: str = ""  # the id of the smallest of them
    launched: int = 0  # the passed cases, with elements, in which a kernel was seen to run
    cut_short: bool = False  # it was given up before its budget was spent
    most_blocks: int = 0  # in one launch; 0 if no launch had a grid
    why_cut_short: str = ""
    left_out: list[Condition] = field(default_factory=list)  # `supports` refuses what meets one
    leaves_out_more: bool = False  # it also refused cases that meet none of those
    not_judged: dict[str, int] = field(default_factory=dict)  # the cases not judged, by reason
    cases: dict[str, str] = field(default_factory=dict)  # each one's traits, as in `case_sets.py`


@dataclass
class Deviation:
    """An entry of a known-deviations file, and what it covered."""

    op: str
    reason: str
    conditions: str
    witness: str
    cases: int = 0
    stale: bool = False
    nature: str = ""  # a key of NATURES, if the entry has a class
    source: str = ""  # what the runtime's own documents say, and where
    signature: Signature | None = None
    worse_in: str = ""  # a case that is more wrong than the entry allows, which voids the entry


@dataclass
class Incident:
    """A hang or a death that could not be brought about again."""

    op: str
    message: str
    calls: list[str]  # the ids of the last cases that the process ran; it ended on the last


@dataclass
class LayerResult:
    """A pooling or shape layer of the user's model. Layers that are alike share their cases."""

    name: str
    kind: str  # as the model's file calls it
    status: LayerStatus
    reason: str = ""  # why it was not judged, or why some of its cases were refused
    shapes: str = ""  # of its inputs, as in a case's id
    ops: list[str] = field(default_factory=list)  # those that were judged on it
    counts: Counts = field(default_factory=Counts)


@dataclass
class Comparison:
    """How a run differs from the report given to --baseline. Each finding says if it is new."""

    fixed: list[str] = field(default_factory=list)  # the headlines of findings that are gone
    unchecked: list[str] = field(default_factory=list)  # of those whose witnesses were not run
    gained: list[str] = field(default_factory=list)  # branches, each with its file and line
    lost: list[str] = field(default_factory=list)
    worse: dict[str, str] = field(default_factory=dict)  # a case that shows it, by headline
    is_rough: bool = False  # the baseline's findings have traits in place of tested conditions


@dataclass
class Result:
    """The whole result for one backend."""

    backend: str
    verdict: Verdict
    format: int = FORMAT
    counts: Counts = field(default_factory=Counts)
    reasons: list[str] = field(default_factory=list)  # for a verdict other than "certified"
    findings: list[Finding] = field(default_factory=list)
    coverage: list[SourceFile] = field(default_factory=list)
    # Why `coverage` describes only a wrapper around code that was not measured, if it does.
    adapter_only: str | None = None
    unmeasured: str = ""  # why `coverage` is empty, if it is
    ops: list[OpResult] = field(default_factory=list)
    deviations: list[Deviation] = field(default_factory=list)
    model: str = ""  # the name of the file given to --model
    layers: list[LayerResult] = field(default_factory=list)
    spec: str = ""  # what names this backend on the command line
    level: str = "standard"
    seed: int = 0
    filters: dict[str, list[str]] = field(default_factory=dict)  # by flag, such as "op"
    max_cases: int | None = None  # from --max-cases, or the backend's own limit
    options: dict[str, str] = field(default_factory=dict)  # from --set
    dtypes: list[str] = field(default_factory=list)
    layouts: list[str] = field(default_factory=list)
    profiles: dict[str, dict[str, str]] = field(default_factory=dict)  # how each is not canonical
    environment: dict[str, str] = field(default_factory=dict)  # versions and the device
    meanings: dict[str, str] = field(default_factory=dict)  # of traits, profiles and their choices
    seconds: float = 0.0
    searched: int = 0  # how many of the cases the search made
    # What the verdict is decided from, besides the findings, counts and coverage.
    shortfalls: list[str] = field(default_factory=list)  # why the run did not go its whole way
    unjudged: list[str] = field(default_factory=list)  # what was selected and had no case
    fail_under: float | None = None
    shard: list[int] = field(default_factory=list)  # [I, N] for a part of a run
    unavailable: bool = False  # the backend could not run here
    unexplained: list[Incident] = field(default_factory=list)
    changed: list[str] = field(default_factory=list)  # the files that were edited during the run
    unfinished: bool = False  # it was written on the way
    # What the verdict is about.
    hashes: dict[str, str] = field(default_factory=dict)  # the SHA-256 of each file, by path
    commit: str = ""  # of the git repository that holds them
    sizes: dict[str, int] = field(default_factory=dict)  # from --size
    # The "ops", "dtypes", "layouts" and "views" that the backend does not declare.
    absent: dict[str, list[str]] = field(default_factory=dict)
    ops_passed: int = 0
    narrowed_by: list[str] = field(default_factory=list)  # such as "supports" and "refusals"
    baseline: Comparison | None = None
    detected: str = ""  # the line that declares the profile which --detect-profile chose
    uncounted: int = 0  # cases not run with counters, since others had taken every branch
    late_for_counting: int = 0  # cases not run with counters, since --time had run out
    is_cut_by_time: bool = False  # whether --time ran out while cases were being judged or sought
    timeout: float = 0.0  # from --timeout
    never_launched: list[str] = field(default_factory=list)  # kernels that its ops can reach
    flags: dict[str, str] = field(default_factory=dict)  # those that shards must agree on
    replay_flags: list[str] = field(default_factory=list)  # the words that a replay needs too
    fail_on: list[str] = field(default_factory=list)  # from --fail-on
    exit_code: int = 0  # the verdict's, but for what --baseline and --fail-on let pass
    interrupted: bool = False
    # The text of --known, if that is this report's own known.toml, which then stays as it is.
    known_as_given: str = ""
    # For a kernel of a folder, a digest of what the result depends on besides `hashes`.
    fingerprint: str = ""
    files_read: dict[str, str] = field(default_factory=dict)  # its other files, as in `hashes`
