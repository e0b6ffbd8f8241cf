"""The terms that some cases all meet: the raw material from which a condition is chosen.

Diagnosis describes when a bug shows by a condition, such as `padded and channels >= 8`. Each part
of it is a term, about a trait (a named fact of a case), a parameter or a measure (a named number).
"""

import math
from collections.abc import Iterator

import numpy as np

from ...reference.arrays import ALL_DTYPES, LAYOUTS
from ...reports.condition import Compares, Condition, Has, Lacks, Parameter, Term
from ..ops.case_id import as_json
from ..ops.conditions import Table, is_about_values
from ..ops.measures import is_derived, is_window_measure, measures_of
from ..ops.table import OPS
from ..ops.traits import FORMS, RANKS, VIEWS

_EXACT = 2**53  # A table holds floats, and the end of a slice may be any 64-bit integer.
_TILES = (2, 4, 8, 16, 32, 64)  # A bug may depend on a size's remainder by a tile or a vector.
# The traits of a group stand in for each other: one bug often shows with any of them.
_GROUPS = (
    ALL_DTYPES,
    tuple(RANKS),
    LAYOUTS,
    tuple(VIEWS),
    tuple(FORMS),
    ("negative", "neg_inf"),
    ("inf", "neg_inf"),
    ("nan", "inf", "neg_inf"),
    ("zero", "tiny_values", "subnormal", "empty_window"),
    ("fractions", "large_values"),
    ("large_values", "tiny_values"),
    ("padded", "cropped", "overhang"),
    ("padded", "overhang"),
    ("lowest_window", "empty_window"),
    ("neg_inf", "empty_window"),
    ("a_non_finite", "b_non_finite"),
    *((f"{name}_leading", f"{name}_middle", f"{name}_last") for name in ("a", "b", "condition")),
    *((f"a_{way}", f"b_{way}") for way in ("leading", "middle", "last", "lower_rank", "scalar")),
)
# A kernel is likely to depend on how the measures of each of these pairs compare.
_RELATED = (
    ("kernel", "stride"),
    ("kernel", "size"),
    ("output_size", "size"),
    ("pad_before", "pad_after"),
    ("height", "width"),
    ("window", "stride"),
    ("window", "channels"),
    ("index_count", "length"),
    ("output_elements", "elements"),
    ("a_elements", "b_elements"),
    ("output_height", "output_width"),
    ("pad_before", "kernel"),
    ("dilation_d", "dilation_h"),
    *((f"{name}_elements", "output_elements") for name in ("a", "b", "condition")),
    *((f"{name}_h", f"{name}_w") for name in ("kernel", "stride", "dilation", "pad_before")),
)


def shared_terms(table: Table) -> list[Term]:
    """Return terms that every case of the table meets. The cases are all of one op."""
    terms = [*_trait_terms(table), *_parameter_terms(table), *_measure_terms(table)]
    return [term for term in dict.fromkeys(terms) if table.marks(term).all()]


def oddness(term: Term) -> float:
    """Return the evidence, in nats, that a term needs beyond what a plain trait needs.

    There are many more bounds and remainders than traits, so one of them fits by chance sooner.
    """
    match term:
        case Has(traits):
            return float(len(traits) > 1)
        case Lacks() | Parameter():
            return 1
        case Compares(measure, relation, other, modulus):
            # On a tie, a term about all axes is likelier than one about a single axis.
            evidence = 1 + is_derived(measure) + measure.endswith(("_w", "_h", "_d")) / 2
            if modulus:
                return evidence + 3 - (modulus == 2) - (relation == "==" and other == 0)
            if isinstance(other, str):
                return evidence + 2
            return evidence + 3 if relation in ("<=", "!=") else evidence


def is_met_by_plain_cases(term: Term, op: str) -> bool:
    """Return whether a shrunk case meets the term anyway, by being small or plain."""
    match term:
        case Has(traits):
            plain = {ALL_DTYPES[0], *LAYOUTS, *RANKS}
            return any(trait in plain or trait not in OPS[op].traits for trait in traits)
        case Compares(_, relation, other):
            return relation != ">=" or isinstance(other, str) or other <= 0
        case _:
            return True


def needed_part(condition: Condition, op: str) -> Condition:
    """Return the condition without the terms that a shrunk case meets anyway."""
    return Condition.of(term for term in condition.terms if not is_met_by_plain_cases(term, op))


def _trait_terms(table: Table) -> Iterator[Term]:
    """Yield candidate terms for each trait of the op, and for each group of traits that occurs."""
    first = table.cases[0]
    present = frozenset[str]().union(*(case.traits for case in table.cases))
    for trait in (*OPS[first.op].traits, first.p.profile.name):
        if trait in present:
            yield Has((trait,))
        # A NaN, say, hides almost any bug, but only in the outputs that it reaches.
        elif not is_about_values(Lacks(trait), first.op):
            yield Lacks(trait)
    for group in _GROUPS:
        traits = tuple(trait for trait in group if trait in present)
        if len(traits) > 1:
            yield Has(traits)


def _parameter_terms(table: Table) -> Iterator[Term]:
    """Yield terms for the options that no trait tells apart, such as same_upper and same_lower."""
    first = table.cases[0]
    for name, value in as_json(first.p).items():
        if len(first.family.options.get(name, ())) > 2 and value not in (None, math.inf, -math.inf):
            yield Parameter.of(name, "==", value)


def _measure_terms(table: Table) -> Iterator[Term]:
    """Yield candidate bounds, values and remainders for each measure, and comparisons of two."""
    measures = measures_of(table.cases[0])
    for name, example in measures.items():
        column = table.column(name)
        if np.isnan(column).any():
            continue
        values = np.unique(column.clip(-_EXACT, _EXACT)).astype(np.int64).tolist()
        # `min_kernel >= 3` is `kernel >= 3`, which is plainer.
        is_redundant = name.startswith("min_") and name[4:] in measures
        # Hardly any bug shows where no window has a cell, so that says nothing of this one.
        is_trivial = "window" in name and values[0] == 1
        if not (is_redundant or is_trivial):
            yield Compares(name, ">=", values[0])
        # Other terms about the windows fit by chance far more often than they are true.
        if is_window_measure(name):
            continue
        if not (name.startswith("max_") and name[4:] in measures):
            yield Compares(name, "<=", values[-1])
        if name.startswith(("min_", "max_")):
            continue
        yield Compares(name, "==", values[0])
        for tile in sorted({*_TILES, math.gcd(*values)} - {0, 1}):
            yield Compares(name, "==", values[0] % tile, tile)
            if tile > 2 and not isinstance(example, tuple):
                yield Compares(name, "!=", 0, tile)
    for left, right in _RELATED:
        if left in measures and right in measures:
            yield from (
                Compares(left, relation, right) for relation in ("==", "!=", ">", "<", ">=", "<=")
            )
