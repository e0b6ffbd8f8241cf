"""The command line: its grammar, and how errors become exit codes."""

import argparse
import math
import signal
import sys
import time
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

from ...backends import Unavailable
from ...backends.discovery import LoadError
from ...reference.errors import nearest
from ...reports.errors import ReportError
from ..execution.worker_main import infrequent_gc
from ..planning.settings import flags_of
from . import commands
from .init_command import STARTERS
from .output import forgiving_output

_BACKEND = "the kernel: file.py, file.py:Name, module:Name, or a name that `poolcert list` shows"
_EXEC = "test a program in place of BACKEND, as in 'qemu-aarch64 ./kernel'"
# A flag that is in none of these groups is listed under "options".
_HELP_GROUPS = {
    "which calls to test": ("op", "dtype", "layout", "profile", "only", "skip", "model", "size"),
    "how long to test": ("level", "time", "max_cases", "max_work", "repeats", "fail_fast", "shard"),
    "what fails the run": ("baseline", "known", "fail_on", "fail_under", "detect_profile"),
}
_EXIT_CODES = """exit status:
  0  certified
  1  failed: a bug was found, a known bug no longer shows, or coverage is below --fail-under
  2  a bad command line, or a kernel that does not load
  3  incomplete: no bug was found, but not everything could be tested"""


# A launcher such as nox passes on a signal that the terminal has sent here already.
_ECHO_SECONDS = 0.5


@forgiving_output()
def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status. No error of poolcert's own may give 1."""
    parsed = parser().parse_args(arguments)
    try:
        with _interruptible(), infrequent_gc():
            status: int = parsed.run(parsed)
    except (LoadError, ReportError, ValueError) as error:
        print(f"poolcert: {error}", file=sys.stderr)
        return 2
    except MemoryError as error:
        print(f"poolcert: this machine has too little memory: {error}", file=sys.stderr)
        return 2
    except Unavailable as error:
        print(f"poolcert: unavailable: {error}", file=sys.stderr)
        return 3
    except KeyboardInterrupt:
        return 3
    except Exception:
        # Left to Python this would exit 1, which says that the kernel is wrong.
        traceback.print_exc()
        print("poolcert: the error above ended the run without a verdict", file=sys.stderr)
        return 3
    return status


class _Parser(argparse.ArgumentParser):
    """A parser whose errors are one line, and suggest the nearest flag or name."""

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}\n")

    def parse_known_args(self, args=None, namespace=None):  # type: ignore[no-untyped-def]
        """Reject an unknown flag, and let backends and case ids follow the flags too."""
        parsed, unknown = super().parse_known_args(args, namespace)
        for word in unknown:
            if word.startswith("-"):
                flag = nearest(word.partition("=")[0], self._option_string_actions)
                self.error(f"unknown option {word}; did you mean {flag}?")
        for name in ("backends", "case_ids", "folders"):
            if unknown and getattr(parsed, name, None) is not None:
                setattr(parsed, name, [*getattr(parsed, name), *unknown])
                unknown = []
        return parsed, unknown

    def _check_value(self, action: argparse.Action, value: Any) -> None:
        if action.choices is not None and value not in action.choices:
            choices = list(map(str, action.choices))
            hint = f"did you mean {nearest(str(value), choices)!r}?"
            message = f"unknown name {value!r}; {hint} Choose from {', '.join(choices)}."
            raise argparse.ArgumentError(action, message)


def parser() -> argparse.ArgumentParser:
    """Return the parser of all commands. Most of their flags come from the fields of `Settings`."""
    description = "Tests pooling and broadcast kernels against a reference, and explains each bug."
    parser = _Parser(prog="poolcert", description=description)
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(
        name: str, summary: str, epilog: str = "", **defaults: Any
    ) -> argparse.ArgumentParser:
        subparser: argparse.ArgumentParser = subparsers.add_parser(
            name,
            help=summary,
            description=summary,
            epilog=epilog,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        subparser.set_defaults(run=getattr(commands, f"run_{name}"), command=name)
        _add_settings(subparser, name, defaults)
        return subparser

    certify = command("certify", "test a kernel, and write a report", _EXIT_CODES)
    certify.usage = "%(prog)s [BACKEND ...] [options]"
    certify.add_argument(
        "backends",
        nargs="*",
        metavar="BACKEND",
        help=f"{_BACKEND}; or a folder of such files (default: numpy numba gl)",
    )
    certify.add_argument("--exec", metavar="COMMAND", help=_EXEC)
    certify.add_argument(
        "--json",
        action="store_true",
        help="print one line of JSON for each kernel, and nothing else",
    )

    query = command("query", "say from a report how each backend fared on some kind of case")
    query.add_argument(
        "condition",
        metavar="CONDITION",
        help="traits, as in 'float16 and ceil_mode and not padded'",
    )
    query.add_argument(
        "folders",
        nargs="*",
        metavar="DIR",
        help="a report or a result.json (default: poolcert-report)",
    )
    query.add_argument(
        "--op", action="append", metavar="NAME", help="only this op; may be repeated"
    )

    report = command("report", "merge the reports of several runs into one site", _EXIT_CODES)
    report.add_argument(
        "folders", nargs="+", metavar="DIR", help="a report, a backend's folder or a result.json"
    )

    replay = command("replay", "run given cases again, in this process, so that a debugger works")
    replay.add_argument("backend", metavar="BACKEND", help=_BACKEND)
    replay.add_argument("case_ids", nargs="*", metavar="CASE_ID", help="as a finding prints it")
    replay.add_argument("--exec", metavar="COMMAND", help=_EXEC)

    bench = command("bench", "time a kernel beside numba, numpy and three runtimes")
    own_options = "its own options may follow, as in gl,tuned=false"
    bench.add_argument("backends", nargs="*", metavar="BACKEND", help=f"{_BACKEND}; {own_options}")
    bench.add_argument(
        "--cpu-time", action="store_true", help="count processor time, for a busy machine"
    )
    bench.add_argument(
        "--seconds",
        type=float,
        default=0.3,
        help="how long to time each layer (default: %(default)s)",
    )

    summary = "write cases with their right answers, as .npy and ONNX files or C headers"
    epilog = f"By default, it writes the first {commands.EXPORTED_CASES:,} cases of --level quick."
    export = command("export", summary, epilog, level=None)
    export.add_argument("--out", required=True, metavar="DIR", help="the folder to write")
    export.add_argument(
        "--format",
        choices=("npy", "c"),
        default="npy",
        help="c writes headers to compile for a board",
    )
    export.add_argument(
        "--max-bytes", type=int, metavar="N", help="write the most varied cases that fit in N bytes"
    )
    export.add_argument(
        "--exec", metavar="COMMAND", help="write only the cases that this program supports"
    )

    init = command("init", "write a small kernel that passes, to start from")
    init.add_argument("kind", choices=STARTERS)

    command("list", "show the backends, ops and profiles, and the names that conditions can use")
    return parser


def _add_settings(parser: argparse.ArgumentParser, command: str, defaults: dict[str, Any]) -> None:
    """Add the flags that a command takes. `certify` has so many that its help groups them."""
    group_of: dict[str, argparse._ActionsContainer] = {}
    if command == "certify":
        for heading, flags in _HELP_GROUPS.items():
            group_of |= dict.fromkeys(flags, parser.add_argument_group(heading))
    for flag, field in flags_of(command).items():
        parsing = {
            "default": field.default,
            **field.metadata["parsing"],
            **_ON_THE_LINE.get(flag, {}),
        }
        parsing["default"] = defaults.get(flag, parsing["default"])
        if parsing["default"]:
            parsing["help"] += f" (default: {parsing['default']})"
        group_of.get(flag, parser).add_argument(f"--{flag.replace('_', '-')}", **parsing)


def _option(text: str) -> tuple[str, str]:
    """Parse the KEY=VALUE of --set or --size."""
    key, equals, value = text.partition("=")
    if not (key and equals):
        raise argparse.ArgumentTypeError(f"{text!r} is not KEY=VALUE")
    return key, value


# Where the command line differs from the keywords.
_ON_THE_LINE: dict[str, dict[str, Any]] = {
    "out": {"default": "poolcert-report"},
    "set": {"action": "append", "type": _option},
    "size": {"action": "append", "type": _option},
}


@contextmanager
def _interruptible() -> Iterator[None]:
    """Turn Ctrl-C, a CI runner's SIGTERM and a closed terminal into one KeyboardInterrupt."""
    last = -math.inf

    def interrupt(*details: object) -> None:
        nonlocal last
        if time.monotonic() - last > _ECHO_SECONDS:
            last = time.monotonic()
            raise KeyboardInterrupt

    # A shell makes its background jobs ignore Ctrl-C.
    heeded = [
        number
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
        if signal.getsignal(number) != signal.SIG_IGN
    ]
    before = {number: signal.signal(number, interrupt) for number in heeded}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
