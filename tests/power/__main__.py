"""Prints what the suite catches, and exits with 1 if it misses a fault or raises a false alarm."""

import argparse
import statistics
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from catalogue import CORRECT, FAULTS
from support.commands import POOLCERT, run

from poolcert.conformance.ops import OPS
from poolcert.conformance.planning.settings import Settings

from .first_failure import (
    first_failure,
    first_failure_among_all_ops,
    first_source,
    input_size,
    ops_of,
)
from .grouping import findings_of, seconds_to_first_finding, unrelated_pairs, with_both
from .mutants import judge_mutants, limit_memory
from .node_tests import onnx_catches
from .shared_plans import scope_of

_ROW = "{:40}{:>8}{:>10}{:>8}{:>9}"
_ONNX_VERDICTS = {True: "caught", False: "missed", None: "no test"}
_LEAST_SHARE = 0.95
_CHUNK = 4
_BY_SCOPE = sorted(FAULTS, key=lambda name: scope_of(FAULTS[name]))


def each(function, items, options):
    """Pairs of an item and its result, worked out on all cores."""
    with ProcessPoolExecutor(Settings().workers, initializer=limit_memory) as pool:
        results = pool.map(partial(function, options=options), items, chunksize=_CHUNK)
        yield from zip(items, results, strict=True)


def _caught(name, options):
    backend, seed = FAULTS[name], options.seed
    runs = first_failure(backend, "quick", seed), first_failure_among_all_ops(backend, seed)
    catch = runs[0].findings or runs[1].findings
    judged = [run.counts.judged if run.findings else None for run in runs]
    return *judged, input_size(catch[0]) if catch else None, onnx_catches(backend)


def show_faults(options):
    print(_ROW.format("Cases judged when it stopped", "quick", "standard", "shrunk", "ONNX"))
    rows = []
    for name, (*numbers, onnx) in each(_caught, _BY_SCOPE, options):
        rows.append((*numbers, onnx))
        print(
            _ROW.format(
                name, *("missed" if n is None else n for n in numbers), _ONNX_VERDICTS[onnx]
            )
        )
    quick, standard, sizes, onnx = zip(*rows, strict=True)
    print(f"Of {len(rows)} faults, quick catches {_count(quick)} and standard {_count(standard)}.")
    print(f"ONNX's node tests catch {_count(onnx)}, and have no test for {onnx.count(None)}.")
    median = statistics.median(size for size in sizes if size is not None)
    print(f"The median shrunk input has {median:g} elements.")
    return all(standard)


def _source(name, options):
    return first_source(FAULTS[name], options.seed)


def show_sources(options):
    for source, count in Counter(one for _, one in each(_source, _BY_SCOPE, options)).most_common():
        print(f"{source or 'none':12} is the first to catch {count}")
    return True


def _of_one(name, options):
    return findings_of(FAULTS[name], options.seed), seconds_to_first_finding(
        FAULTS[name], options.seed
    )


def _of_two(pair, options):
    return findings_of(with_both(*pair), options.seed, faults=2)


def show_findings(options):
    singles = dict(each(_of_one, _BY_SCOPE[:: options.every], options))
    counts = {name: len(findings) for name, (findings, _) in singles.items()}
    pairs = list(unrelated_pairs({name: found[0] for name, (found, _) in singles.items() if found}))
    both = {" + ".join(pair[:2]): len(found) for pair, found in each(_of_two, pairs, options)}
    shares = []
    for what, wanted, numbers in (("faults", 1, counts), ("pairs of unrelated faults", 2, both)):
        others = {name: number for name, number in numbers.items() if number != wanted}
        print(*(f"{name}: {number} findings" for name, number in others.items()), sep="\n")
        shares.append(1 - len(others) / max(len(numbers), 1))
        right = len(numbers) - len(others)
        print(f"Of {len(numbers)} {what}, {right} give {wanted} ({shares[-1]:.1%}).")
    seconds = [seconds for _, seconds in singles.values()]
    median, longest = statistics.median(seconds), max(seconds)
    print(f"To the first finding: {median:.1f} s at the median, and {longest:.1f} s at most.")
    return min(shares) >= _LEAST_SHARE


def show_correct(options):
    """Through the command line, with workers, counting and the search, as users run it."""
    passes = []
    for name, backend in CORRECT.items():
        command = [*POOLCERT, "certify", f"{backend.__module__}:{name}", "--level", options.level]
        command += ["--seed", options.seed]
        command += ["--max-cases", options.max_cases] if options.max_cases else []
        if options.gradients and not any(OPS[op].backward for op in ops_of(backend)):
            continue
        with TemporaryDirectory() as folder:
            done = run(*command, "--out", folder, cwd=Path(__file__).parents[1])
        passes.append(done.returncode == 0)
        print(done.stdout.partition("\n")[0] if passes[-1] else done.stdout + done.stderr)
    print(f"Of {len(passes)} correct variants, {_count(passes)} are certified.")
    return all(passes)


def show_mutants(options):
    mutants = []
    for mutant in judge_mutants(options.every):
        mutants.append(mutant)
        if not mutant.killed and not mutant.drops_a_check:
            fate = "survived" if mutant.reached else "not reached"
            print(f"{fate:12}{mutant.place:20}{mutant.change}".replace("\n", " ")[:160])
    killed = _count(mutant.killed for mutant in mutants)
    checks = _count(mutant.drops_a_check and not mutant.killed for mutant in mutants)
    print(f"Of {len(mutants)} mutants, {killed} are killed ({killed / len(mutants):.1%}).")
    print(f"{checks} survivors, not listed, only drop a check that valid calls always pass.")
    return True


def _count(values):
    return sum(map(bool, values))


def main():
    parts = {"faults": show_faults, "sources": show_sources, "findings": show_findings}
    parts |= {"correct": show_correct, "mutants": show_mutants}
    parser = argparse.ArgumentParser(prog="nox -s power --", description=__doc__)
    parser.add_argument("--only", choices=parts, action="append")
    parser.add_argument("--seed", type=int, default=0, help="for the catalogue")
    parser.add_argument("--max-cases", type=int, help="for the correct variants")
    parser.add_argument("--level", default="standard", help="for the correct variants")
    parser.add_argument("--gradients", action="store_true", help="only those with a gradient")
    parser.add_argument(
        "--every", type=int, default=1, metavar="N", help="each Nth mutant, or fault"
    )
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    outcomes = [parts[name](options) for name in options.only or parts]
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
