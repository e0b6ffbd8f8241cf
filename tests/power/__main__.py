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

from .conditions import scores
from .excuses import verdicts
from .first_failure import (
    certify_here,
    first_failure,
    first_failure_among_all_ops,
    first_source,
    input_size,
    ops_of,
    without_sentences,
)
from .grouping import (
    in_more_ops,
    in_two_ops,
    related_ops,
    seconds_to_first_finding,
    unrelated_pairs,
    with_both,
)
from .mutants import judge_mutants, limit_memory
from .node_tests import onnx_catches
from .shared_plans import scope_of
from .weights import causes_of, labelled_pairs, show_fit

_ROW = "{:40}{:>8}{:>10}{:>8}{:>9}"
_ONNX_VERDICTS = {True: "caught", False: "missed", None: "no test"}
_PAIRS = 50
_EXCUSED = 115  # pairs; in some, the scope that both have leaves no case of the first fault
_SHARED_STEP = 4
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
    backend = FAULTS[name]
    findings = certify_here(backend, level=options.level or "quick", seed=options.seed).findings
    return findings, list(scores(backend, findings, options.seed))


def _count_findings(members, options):
    backend = in_more_ops(members) if isinstance(members, str) else with_both(*members)
    findings = certify_here(backend, level=options.level or "quick", seed=options.seed).findings
    return len(findings), len({op for finding in findings for op in finding.ops})


def _first_finding(name, options):
    with without_sentences():
        return next(iter(first_failure(FAULTS[name], "quick", options.seed).findings), None)


def _pairs(options):
    """The pairs of unrelated faults, and a finding of each fault."""
    found = {name: first for name, first in each(_first_finding, _BY_SCOPE, options) if first}
    return list(unrelated_pairs(found, options.seed))[:: options.every], found


def _show_share(what, wanted, counts):
    for name, count in counts.items():
        if count != wanted:
            print(f"{name}: {count} findings")
    right = list(counts.values()).count(wanted)
    print(f"Of {len(counts)} {what}, {right} give {wanted} ({right / max(len(counts), 1):.1%}).")
    return right / max(len(counts), 1)


def show_findings(options):
    """Each backend is run once, so a fault that the level misses is left out, and counted."""
    singles = dict(each(_of_one, _BY_SCOPE[:: options.every], options))
    caught = {name: findings for name, (findings, _) in singles.items() if findings}
    print(f"{len(caught)} of {len(singles)} faults are caught.")
    every = [(name, score) for name, (_, own) in singles.items() for score in own]
    for name, score in every:
        if score.refuted_by:
            print(f"{name}: `{score.when}` is refuted by {score.refuted_by}")
        elif not score.is_exact:
            print(f"{name}: {score.share:.0%} of the calls with `{score.when}` can fail")
    printed = [score for _, score in every if score.is_printed]
    holding = _count(not score.refuted_by for score in printed)
    exact = _count(score.is_exact for _, score in every)
    print(f"Of {len(printed)} `when` lines, {holding} hold ({holding / len(printed):.1%}).")
    print(f"Of {len(every)} findings, {exact} have an exact one ({exact / len(every):.1%}).")
    single = _show_share("faults", 1, {name: len(findings) for name, findings in caught.items()})

    firsts = {name: findings[0] for name, findings in caught.items()}
    pairs = list(unrelated_pairs(firsts, options.seed))[:_PAIRS]
    counts = {" + ".join(pair[:2]): n for pair, (n, _) in each(_count_findings, pairs, options)}
    _show_share("pairs of unrelated faults", 2, counts)
    shared = each(_count_findings, list(filter(in_more_ops, caught))[::_SHARED_STEP], options)
    _show_share(
        "faults that show in several ops", 1, {name: n for name, (n, ops) in shared if ops > 1}
    )
    return holding >= 0.99 * len(printed) and exact >= 0.8 * len(every) and single >= 0.95


def _verdicts(pair, options):
    return verdicts(*pair, options.seed)


def show_excuses(options):
    pairs, found = _pairs(options)
    pairs += [(second, first, op) for first, second, op in pairs]
    pairs = [(*pair, found[pair[1]].case_id) for pair in pairs[:_EXCUSED]]
    results = {}
    for (first, second, *_), codes in each(_verdicts, pairs, options):
        results |= {(first, second): codes} if codes else {}
        if codes and (any(codes.same) or codes.with_second not in (None, (1, 1))):
            print(f"{first} exits with {codes.same}, and beside {second} with {codes.with_second}")
    visible = [codes.with_second for codes in results.values() if codes.with_second]
    for way, flag in enumerate(("--baseline", "--known")):
        passing = _count(codes.same[way] == 0 for codes in results.values())
        failing = _count(codes[way] == 1 for codes in visible)
        print(f"{flag}: {passing} of {len(results)} faults pass at another seed.", end=" ")
        print(f"With a second fault outside the condition, {failing} of {len(visible)} fail.")
    return not any(any(codes.same) for codes in results.values()) and set(visible) == {(1, 1)}


def _causes(faults, options):
    match faults:
        case (name,):
            backend = FAULTS[name]
        case (name, "in more ops"):
            backend, faults = in_more_ops(name), faults[:1]
        case (first, second):
            backend = in_two_ops(first, second)
        case _:
            backend, faults = with_both(*faults), faults[:2]
    causes = causes_of(backend, options.seed)
    return list(labelled_pairs(causes, faults)), causes and causes[0].shrunk.finding


def show_weights(options):
    singles = dict(each(_causes, [(name,) for name in _BY_SCOPE[:: options.every]], options))
    found = {name: first for (name,), (_, first) in singles.items() if first}
    more = list(unrelated_pairs(found, options.seed))
    more += [(name, "in more ops") for name in filter(in_more_ops, found)][1::_SHARED_STEP]
    more += list(related_ops(found))[::2]
    results = [*singles.values(), *(result for _, result in each(_causes, more, options))]
    show_fit([pair for pairs, _ in results for pair in pairs])
    return True


def _seconds(name, options):
    return seconds_to_first_finding(FAULTS[name], options.seed)


def show_speed(options):
    seconds = [seconds for _, seconds in each(_seconds, _BY_SCOPE[:: options.every], options)]
    median, longest = statistics.median(seconds), max(seconds)
    print(f"To the first finding: {median:.1f} s at the median, and {longest:.1f} s at most.")
    return True


def show_correct(options):
    """Through the command line, with workers, counting and the search, as users run it."""
    passes, level = [], options.level or "standard"
    for name, backend in CORRECT.items():
        command = [*POOLCERT, "certify", f"{backend.__module__}:{name}", "--level", level]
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
    parts |= {"excuses": show_excuses, "weights": show_weights, "speed": show_speed}
    parts |= {"correct": show_correct, "mutants": show_mutants}
    parser = argparse.ArgumentParser(prog="nox -s power --", description=__doc__)
    parser.add_argument("--only", choices=parts, action="append")
    parser.add_argument("--seed", type=int, default=0, help="for the catalogue")
    parser.add_argument("--max-cases", type=int, help="for the correct variants")
    parser.add_argument(
        "--level", help="for the findings (quick) and the correct variants (standard)"
    )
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
