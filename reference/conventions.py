"""The conventions: questions that real systems answer differently on purpose, and the answers.

Each answer is a *choice*. A profile makes one choice for every convention, and the reference
follows it. This table holds the words for each choice, which findings and reports show.
"""

from typing import NamedTuple


class Choice(NamedTuple):
    """One answer to a convention."""

    meaning: str  # as docs/semantics.md defines it
    # A finding's headline uses this to say what a kernel did, if its answers fit this choice. It is
    # empty for a choice that admits several behaviours, since a fit does not show which one it was.
    observed: str = ""
    is_loose: bool = False  # it admits the canonical behaviour too, and does not replace it


def _strict(meaning: str, observed: str = "") -> Choice:
    """Return a choice that replaces the canonical behaviour, or is that behaviour."""
    return Choice(meaning, observed or meaning)


def _loose(meaning: str, observed: str = "") -> Choice:
    """Return a choice that admits more answers besides the canonical ones."""
    return Choice(meaning, observed, is_loose=True)


# Each convention is a field of Profile, and its canonical choice comes first.
CONVENTIONS = {
    "last_window": {
        "drop": _strict("ceil mode drops a last window that starts after the last real cell"),
        "drop_if_padded": _strict("ceil mode drops a last window only if some axis is padded"),
        "keep": _strict(
            "ceil mode drops no window", "ceil mode keeps a last window that starts past the input"
        ),
        "drop_all": _strict("ceil mode drops every window that starts after the last real cell"),
    },
    "overhang": {
        "ignore": _strict("the divisor leaves out the taps that hang over the padding"),
        "count": _strict(
            "with count_include_pad, the divisor is the kernel's size",
            "the divisor counts the taps that hang over the edge in ceil mode",
        ),
    },
    "short_input": {
        "formula": _strict("the output size's formula holds for an input shorter than the kernel"),
        "one_window": _strict("an input shorter than the kernel has one window"),
    },
    "nan": {
        "propagate": _strict("NaN wins a maximum"),
        "ignore": _strict(
            "NaN wins a maximum only if the window holds nothing else", "the maximum ignores NaN"
        ),
        "any": _loose("a maximum may propagate NaN or ignore it"),
    },
    "ties": {
        "first": _strict("the first of tied cells wins"),
        "last": _strict("the last of tied cells wins"),
        "all": _strict("each tied cell gets the whole gradient"),
        "split": _strict("tied cells share the gradient equally"),
        "any": _loose(
            "the gradient may go to the first, the last or all of tied cells, or be split"
        ),
    },
    "empty_window": {
        "identity": _strict("a window with no real cell gives the op's identity"),
        "nan_mean": _loose(
            "the average of a window with no real cell may be NaN",
            "the average of a window with no real cell is NaN",
        ),
        "unspecified": _loose("the value of a window with no real cell is not judged"),
    },
    "duplicates": {
        "add": _strict("a scatter adds the values of duplicate indices"),
        "last": _strict("a scatter overwrites where it would add"),
    },
    "half_sums": {
        "float32": _strict("float16 and bfloat16 are summed in float32"),
        "native": _loose(
            "float16 and bfloat16 may be their own accumulator",
            "sums lose precision, as with a 16-bit accumulator",
        ),
    },
    "subnormals": {
        "keep": _strict("subnormal values are kept"),
        "flush": _loose("zero may stand for a subnormal value", "subnormal values become zero"),
    },
    "max_start": {
        "identity": _strict("what a maximum starts at never shows in a window with a real cell"),
        "lowest": _strict("a maximum starts at the lowest finite value"),
        "neg_inf": _strict("a maximum starts at -inf, which an ignored NaN never displaces"),
        "any": _loose(
            "a maximum may start at its first cell, at -inf or at the lowest finite value"
        ),
    },
    "nan_sums": {
        "propagate": _strict("a sum with a NaN is NaN"),
        "zero": _strict("a sum takes NaN for 0"),
        "any": _loose("a sum may propagate NaN or take it for 0"),
        "unspecified": _loose("a sum is not judged where it would be NaN"),
    },
    "precision": {
        "standard": _strict("powers, roots and division are as exact as IEEE arithmetic's"),
        "glsl": _loose(
            "powers, roots and division may have the error that GLSL allows",
            "the result is slightly off, as with an approximate power, root or division",
        ),
    },
    "operand_ties": {
        "split": _strict("two equal operands share the gradient equally"),
        "first": _strict("of two equal operands, a gets the gradient"),
        "last": _strict("of two equal operands, b gets the gradient"),
        "all": _strict("two equal operands each get the whole gradient"),
        "any": _loose("the gradient may go to either or both of two equal operands, or be split"),
    },
    "rounding": {
        "away": _strict("a quantised half is rounded away from 0"),
        "away_from_zero_point": _strict("a quantised half is rounded away from the zero point"),
        "even": _strict("a quantised half is rounded to the even value"),
        "up": _strict("a quantised half is rounded up"),
        "any": _loose("a quantised half may be rounded either way"),
    },
    "integer_mean": {
        "exact": _strict("a quantised mean is rounded from its exact value"),
        "float_scale": _loose(
            "a quantised sum may be scaled in float32",
            "a mean near a half is rounded the wrong way, as when it is scaled in float32",
        ),
        "float_sum": _loose(
            "a quantised mean may be summed and scaled in float32",
            "a mean is rounded the wrong way, as when it is summed in float32",
        ),
    },
    "infinities": {
        "keep": _strict("an infinite result is infinite"),
        "clamp": _loose(
            "the largest finite value may stand for an infinite result",
            "an infinite result becomes the largest finite value",
        ),
    },
}
