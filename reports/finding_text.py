"""A finding as plain text: for the terminal, JUnit and a failed test."""

import itertools
from collections.abc import Iterator
from pathlib import Path

from .layout import KNOWN
from .planes import planes, why_not_shown
from .record import SEVERITIES, Drawing, Finding, Shown, Tile
from .text import one_line, plural, visible

_LABEL_WIDTH = 12
_MOST_OPS = 4
_LEGEND = {"padding": ". padding", "overhang": "~ overhang", "cropped": "( ) cropped"}


def finding_text(finding: Finding, folder: str | Path | None = None) -> str:
    """The whole diagnosis. `folder` is that of result.json, to which the script is relative."""
    script, drawing = finding.reproducer, finding.drawing
    if script and folder is not None:
        script = str(Path(folder, script))
    paragraphs = [
        _labelled(
            ("what", finding.message.strip() if finding.title else ""),
            ("severity", severity(finding)),
            ("backtrace", "\n".join(finding.backtrace)),
            ("case", finding.case_id),
            ("also", "\n".join(witness.case_id for witness in finding.witnesses[1:])),
            ("run after", history(finding)),
            ("parameters", parameters(finding)),
            ("dtype", finding.dtype),
            ("shapes", "" if finding.arrays else shapes(finding)),
        ),
        _labelled(*((array.name, _array_text(array)) for array in finding.arrays)),
        _labelled((drawing.subject, _drawing_text(drawing))) if drawing else "",
        _labelled(
            ("when", finding.conditions),
            ("where", finding.suspect),
            ("why", finding.explanation),
            ("seen in", plural(finding.failing, "case") if finding.failing > 1 else ""),
            ("layers", ", ".join(finding.layers)),
            ("network", network(finding)),
        ),
        _labelled(("replay", finding.replay), ("script", script)),
        _labelled(("profile", profile(finding)), ("scope", scope(finding))),
        _known_entry(finding, folder),
    ]
    return visible("\n\n".join([_headline(finding), *filter(None, paragraphs)]))


def finding_line(finding: Finding) -> str:
    return one_line(_headline(finding).splitlines()[0])


def parameters(finding: Finding) -> str:
    return finding.call or ", ".join(f"{name}={value!r}" for name, value in finding.params.items())


def history(finding: Finding) -> str:
    runs = ((case_id, len(list(same))) for case_id, same in itertools.groupby(finding.history))
    return "\n".join(
        case_id + (f" ({count:,} times)" if count > 1 else "") for case_id, count in runs
    )


def shapes(finding: Finding) -> str:
    return ", ".join(str(tuple(shape)) for shape in finding.shapes)


def title(finding: Finding) -> str:
    """A stored result may have only the message."""
    return finding.title or finding.message.strip()


def severity(finding: Finding) -> str:
    if not finding.severity:
        return ""
    return f"{finding.severity}: {SEVERITIES.get(finding.severity, '')}"


def network(finding: Finding) -> str:
    if not finding.network:
        return ""
    text = f"it fails at the shape of a layer of {finding.network}"
    return f"{text}: {finding.network_case}" if finding.network_case else text


def profile(finding: Finding) -> str:
    return (
        finding.profile and f"if this is your convention, the kernel passes with: {finding.profile}"
    )


def scope(finding: Finding) -> str:
    flags = finding.scope_flags
    return flags and f"if the kernel is not meant for such calls, leave them out with: {flags}"


def remarks(finding: Finding) -> list[str]:
    twin = finding.resembles and f"probably the same as finding {finding.resembles}"
    return [one for one in (finding.against_baseline, twin) if one]


def _headline(finding: Finding) -> str:
    ops = finding.ops
    named = (
        ops
        if len(ops) <= _MOST_OPS
        else [*ops[: _MOST_OPS - 1], f"{len(ops) - _MOST_OPS + 1} more"]
    )
    label = f"{', '.join(named)} ({'; '.join([finding.kind, *remarks(finding)])})"
    return ": ".join(filter(None, (label, title(finding))))


def _labelled(*parts: tuple[str, str]) -> str:
    lines = []
    for label, text in parts:
        for number, line in enumerate(text.splitlines()):
            lines.append(f"  {'' if number else label:{_LABEL_WIDTH - 1}} {line}".rstrip())
    return "\n".join(lines)


def _array_text(array: Shown) -> str:
    heading = f"shape {tuple(array.shape)}"
    if not (parts := planes(array)):
        return f"{heading}, {why_not_shown(array)}"
    lines = [f"{heading}, * marks a difference" if array.wrong else heading]
    width = max(map(len, array.values))
    for plane in parts:
        if plane.label:
            lines.append(plane.label)
        for row in plane.rows:
            lines.append(
                " ".join(f" {text:>{width}}{'*' if wrong else ' '}" for text, wrong in row)
            )
    return "\n".join(lines)


def _drawing_text(drawing: Drawing) -> str:
    tiles = [tile for row in drawing.rows for tile in row]
    if not tiles:
        return drawing.caption
    kinds = {tile.kind for tile in tiles}
    legend = ["[ ] in the window"] * (drawing.subject == "window")
    legend += [text for kind, text in _LEGEND.items() if kind in kinds]
    width = max(len(_tile_text(tile)) for tile in tiles)
    rows = ["".join(_framed(row, width)) for row in drawing.rows]
    if drawing.labels:
        margin = max(map(len, drawing.labels))
        rows = [
            f"{label:{margin}}  {row}" for label, row in zip(drawing.labels, rows, strict=False)
        ]
    return "\n".join(filter(None, [drawing.caption, *rows, "   ".join(legend)]))


def _framed(row: list[Tile], width: int) -> Iterator[str]:
    for tile in row:
        text = _tile_text(tile).rjust(width)
        yield f"[{text}] " if tile.in_window else f" {text}  "


def _tile_text(tile: Tile) -> str:
    symbols = {"padding": ".", "overhang": "~", "cropped": f"({tile.text})"}
    return symbols.get(tile.kind, tile.text)


def _known_entry(finding: Finding, folder: str | Path | None) -> str:
    if not finding.known_entry or finding.against_baseline == "unchanged":
        return ""
    entry = [f"    {line}".rstrip() for line in finding.known_entry.strip().split("\n")]
    lines = ["  If this is intended, add it to a file given to --known:", *entry]
    if folder is not None and any(signature.cases for signature in finding.signatures):
        lines.append(f"  {Path(folder, KNOWN)} has it, with cases that catch it getting worse.")
    return "\n".join(lines)
