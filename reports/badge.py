"""A backend's badge, for a README."""

from markupsafe import escape

from . import claims
from .record import Result
from .text import one_line

_COLOURS = {"certified": "#1f7a4d", "failed": "#b8322c", "incomplete": "#8a6100"}
_LETTER_WIDTH = 6.0  # in pixels: about the mean for Verdana at size 11
_MARGIN = 7
_LONGEST_PART = 36  # characters, so that the badge fits on one line of a README


def badge(result: Result) -> str:
    """Return the SVG of a badge, with the backend's name, its verdict and the verdict's scope."""
    claim = [result.verdict, *claims.scope(result)]
    title = escape(one_line(f"poolcert {result.backend}: {', '.join(claim)}"))
    left = f"poolcert {_shortened(result.backend)}"
    right = " · ".join(map(_shortened, [result.verdict, *claims.scope(result, _LONGEST_PART)]))
    width = _width(left) + _width(right)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="20" role="img"'
        f' aria-label="{title}" font-family="Verdana,DejaVu Sans,sans-serif" font-size="11">'
        f'<title>{title}</title><clipPath id="round"><rect width="{width}" height="20" rx="3"/>'
        f'</clipPath><g clip-path="url(#round)">{_half(left, 0, "#454c56")}'
        f"{_half(right, _width(left), _COLOURS[result.verdict])}</g></svg>\n"
    )


def _half(text: str, start: int, colour: str) -> str:
    """Return the SVG of one coloured half of the badge."""
    # textLength makes the text fit whatever font the viewer has.
    return (
        f'<rect x="{start}" width="{_width(text)}" height="20" fill="{colour}"/>'
        f'<text x="{start + _MARGIN}" y="14" fill="#fff" lengthAdjust="spacingAndGlyphs"'
        f' textLength="{_width(text) - 2 * _MARGIN}">{escape(text)}</text>'
    )


def _width(text: str) -> int:
    return round(len(text) * _LETTER_WIDTH) + 2 * _MARGIN


def _shortened(text: str) -> str:
    text = one_line(text)
    return text if len(text) <= _LONGEST_PART else text[: _LONGEST_PART - 1] + "…"
