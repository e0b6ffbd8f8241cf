"""Writes a finding as a short script in its library's own terms, to paste into a bug report.

The script does not import poolcert. It has literal inputs, makes the one call, and asserts the
expected values.
"""

import textwrap
from collections.abc import Sequence

import numpy as np

from ...backends.standalone import array_source, dtype_source
from ...reference.arrays import Array
from ...reference.expected import UNJUDGED, Expected
from ...reports.record import Finding
from ..execution.guarded_memory import Arena
from ..execution.session import Session
from ..generators.seed_bits import SeedBits
from ..ops.case import Case

_LONGEST = 1 << 20  # in characters
_MOST_ELEMENTS = 1 << 18


def standalone_script(session: Session, finding: Finding) -> str:
    """Return the script for a finding, or "" if one plain call on literal inputs cannot show it."""
    case = Case.from_id(finding.case_id)
    if case.invalid or case.form or case.needs_limits or case.largest_array > _MOST_ELEMENTS:
        return ""
    arrays = case.arrays()
    views = Arena(guard_pages=False).lay_out(case, arrays)
    names = [operand.name.replace("[", "").replace("]", "") for operand in case.operands]
    with session.timeout_for(case), session.backend._on_its_device():
        call = session.backend._standalone(
            case.op, names, views, case.p, case.seed >> SeedBits.USAGE
        )
    if not call:
        return ""
    parts = [
        "\n".join(map(_input_source, names, views)),
        call,
        _check_source(case.expected(arrays), finding),
    ]
    body = "\n\n".join(parts)
    imports = "import ml_dtypes\n" * ("ml_dtypes" in body) + "import numpy as np"
    about = textwrap.wrap(f"{case.op}: {finding.message}"[:400], 98)
    script = "".join(f"# {line}\n" for line in about) + f"{imports}\n\n{body}\n"
    return script if len(script) <= _LONGEST else ""


def _input_source(name: str, view: Array) -> str:
    """Return lines that make an input, with its strides and its offset in its storage."""
    values = array_source(view)
    base = view.base if isinstance(view.base, np.ndarray) else view
    offset = (view.ctypes.data - base.ctypes.data) // view.itemsize
    if view.flags.c_contiguous and not offset:
        return f"{name} = {values}"
    storage = f"np.zeros({base.size}, {dtype_source(view.dtype)})[{offset}:]"
    return (
        f"{name} = np.lib.stride_tricks.as_strided({storage}, {view.shape}, {view.strides})\n"
        f"{name}[...] = {values}"
    )


def _check_source(expected: Sequence[Expected], finding: Finding) -> str:
    """Return lines that print each output beside the right one, and then compare them."""
    seen = {array.name: array.values for array in finding.arrays}
    lines = []
    for number, right in enumerate(expected):
        got, suffix = (f"got[{number}]", f" {number}") if expected[1:] else ("got", "")
        answer = right.answer()
        lines.append(f"expected = {array_source(answer)}")
        if values := seen.get(f"got{suffix}"):
            lines.append(f"# what came back: {', '.join(values)}")
        lines.append(f"print('expected', expected, 'got', {got}, sep='\\n')")
        if finding.kind == "dtype":
            lines.append(f"assert {got}.dtype == expected.dtype, ({got}.dtype, expected.dtype)")
        lines.append(f"assert {got}.shape == expected.shape, ({got}.shape, expected.shape)")
        lines.append(_comparison_source(got, right))
    return "\n".join(lines)


def _comparison_source(got: str, right: Expected) -> str:
    """Return the line that asserts an output's values, within the bound where they have one."""
    bound = np.zeros(()) if right.bound is None else np.asarray(right.bound)
    if not bound.any():
        return f"assert np.array_equal({got}, expected, equal_nan=True)"
    with np.errstate(all="ignore"):
        # The script has the answer only as rounded to its dtype.
        rounding = np.nan_to_num(np.abs(right.answer().astype(np.float64) - right.value), posinf=0)
    bound = np.where(bound == UNJUDGED, UNJUDGED, (bound + rounding) * 1.01)
    digits = np.array([float(f"{value:.3g}") for value in bound.flat]).reshape(bound.shape)
    is_even = digits.max() <= 4 * digits.min()
    allowed = repr(float(digits.max())) if is_even else array_source(digits)
    return (
        f"assert np.isclose({got}.astype(float), expected.astype(float), 0, {allowed}, True).all()"
    )
