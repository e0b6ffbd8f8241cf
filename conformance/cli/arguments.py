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
from ..execution.worker_main import collecting_seldom
from ..planning.settings import flags_of
from . import commands
from .init_command import STARTERS
from .output import forgiving_output

_BACKEND = "a registered name, file.py, file.py:Name or module:Name"
_EXIT_CODES = """exit status:
  0  certified
  1  failed: a finding, a stale known deviation, or coverage below --fail-under
  2  a wrong call, or an adapter that does not load
  3  incomplete: no finding, but not everything was judged"""


# A launcher such as nox passes on a signal that the terminal has sent here already.
_ECHO_SECONDS = 0.5


@forgiving_output()
def main(arguments: Sequence[str] | None = None) -> int:
    parsed = parser().parse_args(arguments)
    try:
        with _interruptible(), collecting_seldom():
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
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}\n")

    def parse_known_args(self, args=None, namespace=None):  # type: ignore[no-untyped-def]
        parsed, unknown = super().parse_known_args(args, namespace)
        for word in unknown:
            if word.startswith("-"):
                flag = nearest(word.partition("=")[0], self._option_string_actions)
                self.error(f"unknown option {word}; did you mean {flag}?")
        for name in ("backends", "case_ids"):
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
    parser = _Parser(prog="poolcert", description="A conformance suite for pooling kernels.")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, summary: str, epilog: str = "", **defaults: Any) -> Any:
        raw = argparse.RawDescriptionHelpFormatter
        sub = subparsers.add_parser(
            name, help=summary, description=summary, epilog=epilog, formatter_class=raw
        )
        sub.set_defaults(run=getattr(commands, f"run_{name}"), command=name)
        for flag, field in flags_of(name).items():
            how = {"default": field.default, **field.metadata["how"], **_ON_THE_LINE.get(flag, {})}
            how["default"] = defaults.get(flag, how["default"])
            how["help"] += f" (default: {how['default']})" if how["default"] else ""
            sub.add_argument(f"--{flag.replace('_', '-')}", **how)
        return sub

    certify = command("certify", "judge backends, and write a report", _EXIT_CODES)
    backends = f"{_BACKEND} (default: numpy numba gl)"
    certify.add_argument("backends", nargs="*", metavar="BACKEND", help=backends)

    report = command("report", "merge shards and backends into one site", _EXIT_CODES)
    add = report.add_argument
    add("folders", nargs="+", metavar="DIR", help="a report, a backend's folder or a result.json")

    replay = command("replay", "run cases in order, in this process, so that a debugger works")
    replay.add_argument("backend", metavar="BACKEND", help=_BACKEND)
    replay.add_argument("case_ids", nargs="*", metavar="CASE_ID")

    bench = command("bench", "time backends beside numba, numpy and three runtimes")
    add = bench.add_argument
    own_options = "its own options may follow, as in gl,tuned=false"
    add("backends", nargs="*", metavar="BACKEND", help=f"{_BACKEND}; {own_options}")
    add("--cpu-time", action="store_true", help="count processor time, for a busy machine")
    add("--seconds", type=float, default=0.3, help="for each timing (default: %(default)s)")

    summary = "write cases with their right answers, as .npy and ONNX files or C headers"
    epilog = f"By default, the first {commands.EXPORTED_CASES:,} cases of quick."
    export = command("export", summary, epilog, level=None)
    add = export.add_argument
    add("--out", required=True, metavar="DIR")
    add("--format", choices=("npy", "c"), default="npy", help="c: headers for a board")
    add("--max-bytes", type=int, metavar="N", help="the most telling cases that fit in this")

    for one in (certify, replay, export):
        what = (
            "only the cases that this program takes"
            if one is export
            else "a program in place of BACKEND"
        )
        one.add_argument("--exec", metavar="COMMAND", help=f"{what}, as in 'qemu-aarch64 ./kernel'")

    command("init", "write a small kernel with its adapter").add_argument("kind", choices=STARTERS)

    command("list", "show the backends, ops, profiles, traits and measures")
    return parser


def _option(text: str) -> tuple[str, str]:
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
    """Turns Ctrl-C, a CI runner's SIGTERM and a closed terminal into one KeyboardInterrupt."""
    last = -math.inf

    def interrupt(*details: object) -> None:
        nonlocal last
        if time.monotonic() - last > _ECHO_SECONDS:
            last = time.monotonic()
            raise KeyboardInterrupt

    # A shell makes its background jobs ignore Ctrl-C.
    heeded = [
        one
        for one in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
        if signal.getsignal(one) != signal.SIG_IGN
    ]
    before = {number: signal.signal(number, interrupt) for number in heeded}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
