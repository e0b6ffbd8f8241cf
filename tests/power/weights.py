"""Fits the weights of diagnosis/resemblance.py to pairs of causes whose faults are known."""

import itertools
import zlib
from typing import NamedTuple
from unittest import mock

import numpy as np
from catalogue import FAULTS

from poolcert.conformance.diagnosis import merging
from poolcert.conformance.diagnosis.resemblance import Profiled, Signs, signs_of
from poolcert.conformance.runner import engine

from .first_failure import certify_here
from .grouping import passes

_MOST_CASES = 1_500
_FOLDS = 5
_RIDGE = 0.3
_LEAST_USE = 0.002  # a sign that saves less than this of the loss, in nats a pair, adds nothing


class Pair(NamedTuple):
    run: str
    signs: Signs
    is_one_bug: bool


def causes_of(backend, seed):
    """Those of a run at quick, which ends before they are merged."""
    causes = []

    def keep(pool, results):
        causes.extend(cause for own in results.traced.values() for cause in own)
        results.bugs = []

    with mock.patch.object(engine, "examine_bugs", keep):
        certify_here(backend, level="quick", seed=seed, max_cases=_MOST_CASES)
    return causes


def labelled_pairs(causes, faults):
    """The pairs that no certain rule decides. A cause is of the fault that fails its case."""

    def fault_of(cause):
        own = [name for name in faults if hasattr(FAULTS[name], cause.case.op)] or faults
        failing = [name for name in own if not (own[1:] and passes(FAULTS[name], cause.case))]
        return failing[0] if len(failing) == 1 else None

    known = [(Profiled.of(cause), fault) for cause in causes if (fault := fault_of(cause))]
    for (first, ours), (second, theirs) in itertools.combinations(known, 2):
        pair = first.cause, second.cause
        if merging.certain_evidence(*pair) is None and merging.are_comparable(*pair):
            yield Pair("+".join(faults), signs_of(first, second), ours == theirs)


def show_fit(pairs):
    signs = np.array([(1, *pair.signs) for pair in pairs], float)
    labels = np.array([pair.is_one_bug for pair in pairs], float)
    runs = [(pair.run, pair.is_one_bug) for pair in pairs]
    # A run with twelve causes has 66 pairs, and must not outweigh 66 runs with two.
    weights = np.array([runs.count(run) ** -0.5 for run in runs])
    weights *= 2 - labels  # a bug that is hidden costs more than one that is shown twice
    folds = np.array([zlib.crc32(pair.run.encode()) % _FOLDS for pair in pairs])

    def held_out_loss(columns):
        odds = np.zeros(len(labels))
        for fold in range(_FOLDS):
            held = folds == fold
            fitted = _fit(signs[~held][:, columns], labels[~held], weights[~held])
            odds[held] = signs[held][:, columns] @ fitted
        return np.average(np.logaddexp(0, odds) - labels * odds, weights=weights)

    every = list(range(signs.shape[1]))
    prior, *fitted = _fit(signs, labels, weights)
    print(f"{len(pairs)} pairs of causes, {labels.sum():.0f} of one fault. PRIOR = {prior:.1f}")
    whole = held_out_loss(every)
    for column, (name, weight) in enumerate(zip(Signs._fields, fitted, strict=True), 1):
        use = held_out_loss([other for other in every if other != column]) - whole
        remark = ", and so it adds nothing" if use < _LEAST_USE else ""
        print(f"    {name}={weight:.1f},  # the held-out loss is {use:+.4f} without it{remark}")
    print(f"The held-out loss is {whole:.4f}.")


def _fit(signs, labels, weights):
    """Logistic regression by Newton's method."""
    fitted = np.zeros(signs.shape[1])
    ridge = _RIDGE * np.eye(len(fitted))
    for _ in range(25):
        chances = 1 / (1 + np.exp(-signs @ fitted))
        slope = signs.T @ (weights * (chances - labels)) + ridge @ fitted
        curve = (signs.T * weights * chances * (1 - chances)) @ signs + ridge
        fitted -= np.linalg.solve(curve, slope)
    return fitted
