"""A finding as plain text: for the terminal, JUnit and a failed test."""

import itertools
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path

from .layout import KNOWN
from .planes import planes, why_not_shown
from .record import SEVERITIES, Drawing, Finding, Result, Shown, Tile
from .text import one_line, plural, visible

_LABEL_WIDTH = 12  # the longest label, "expected 0" or "parameters", and a gap
_MOST_OPS = 4  # in a headline; the lines below it name the rest
_LEGEND = {"padding": ". padding", "overhang": "~ overhang", "cropped": "( ) cropped"}


def finding_text(
    finding: Finding, folder: str | Path | None = None, result: Result | None = None
) -> str:
    """Return a whole finding. It begins with what is wrong, on which input, where, and what to run.

    `folder` is that of result.json, to which the finding's script is relative. The `result`
    that it belongs to explains the names in its condition.
    """
    script = finding.reproducer
    if script and folder is not None:
        script = str(Path(folder, script))
    glosses = _glosses(finding, result.meanings) if result else []
    # A known.toml that the user gave to --known is not written again, so it lacks this finding.
    has_known_file = folder is not None and not (result and result.known_as_given)
    summary = _labelled(
        ("what", finding.message.strip() if finding.title else ""),
        ("input", f"{finding.dtype} {shapes(finding)}".strip()),
        ("parameters", parameters(finding)),
        ("run after", history(finding)),
        ("when", "\n".join([finding.conditions, *glosses]).strip()),
        ("where", finding.suspect),
        ("backtrace", "\n".join(finding.backtrace)),
        ("why", finding.explanation),
        ("replay", finding.replay) if finding.replay else ("case", finding.case_id),
    )
    arrays = _labelled(*((array.name, _array_text(array)) for array in finding.arrays))
    drawing = ""
    if finding.drawing:
        drawing = _labelled((finding.drawing.subject, _drawing_text(finding.drawing)))
    extent = _labelled(
        ("severity", severity(finding)),
        ("seen in", plural(finding.failing, "case") if finding.failing > 1 else ""),
        ("also", "\n".join(witness.case_id for witness in finding.witnesses[1:])),
        ("layers", ", ".join(finding.layers)),
        ("network", network(finding)),
        ("script", script),
        (
            "standalone",
            str(Path(folder, finding.standalone_file)) if folder and finding.standalone else "",
        ),
    )
    if_intended = _labelled(
        ("profile", profile(finding)),
        ("scope", scope(finding)),
        ("known bug", _how_to_accept(finding, folder if has_known_file else None)),
    )
    paragraphs = [_headline(finding), summary, arrays, drawing, extent, if_intended]
    return visible("\n\n".join(filter(None, paragraphs)))


def finding_line(finding: Finding) -> str:
    """Return the headline alone, for a list of findings."""
    return one_line(_headline(finding).splitlines()[0])


def parameters(finding: Finding) -> str:
    """Return the call's parameters, as Python if the finding has that form."""
    return finding.call or ", ".join(f"{name}={value!r}" for name, value in finding.params.items())


def history(finding: Finding) -> str:
    """Return the ids of the cases that must run first for the bug to show, with repeats counted."""
    runs = ((case_id, len(list(same))) for case_id, same in itertools.groupby(finding.history))
    return "\n".join(
        case_id + (f" ({count:,} times)" if count > 1 else "") for case_id, count in runs
    )


def shapes(finding: Finding) -> str:
    return ", ".join(str(tuple(shape)) for shape in finding.shapes)


def title(finding: Finding) -> str:
    """Return the title. A stored result may have only the message."""
    return finding.title or finding.message.strip()


def severity(finding: Finding) -> str:
    if not finding.severity:
        return ""
    return f"{finding.severity}: {SEVERITIES.get(finding.severity, '')}"


def network(finding: Finding) -> str:
    """Return the sentence that names a well-known network whose layer the bug affects."""
    if not finding.network:
        return ""
    text = f"it fails at the shape of a layer of {finding.network}"
    return f"{text}: {finding.network_case}" if finding.network_case else text


def profile(finding: Finding) -> str:
    """Return the offer of a profile (a set of conventions) under which the kernel has passed."""
    return (
        finding.profile and f"if this is your convention, the kernel passes with: {finding.profile}"
    )


def scope(finding: Finding) -> str:
    """Return the offer of the flags that leave out the failing calls."""
    flags = finding.scope_flags
    return flags and f"if the kernel is not meant for such calls, leave them out with: {flags}"


def remarks(finding: Finding) -> list[str]:
    """Return the notes for a finding's headline.

    They say which of its ops fail in another way, whether the baseline has it, and which earlier
    finding it resembles.
    """
    kinds_by_op: dict[str, list[str]] = {}
    for signature in finding.signatures:
        kinds_by_op.setdefault(signature.op, []).extend(signature.symptom.kinds)
    others = [
        f"{kinds[0]} in {op}"
        for op, kinds in kinds_by_op.items()
        if kinds and finding.kind not in kinds and op != finding.op
    ]
    twin = finding.resembles and f"probably the same as finding {finding.resembles}"
    return [remark for remark in (*others[:_MOST_OPS], finding.against_baseline, twin) if remark]


def _headline(finding: Finding) -> str:
    ops = finding.ops
    if len(ops) > _MOST_OPS:
        ops = [*ops[: _MOST_OPS - 1], f"{len(ops) - _MOST_OPS + 1} more"]
    label = f"{', '.join(ops)} ({'; '.join([finding.kind, *remarks(finding)])})"
    return ": ".join(filter(None, (label, title(finding))))


def _labelled(*parts: tuple[str, str]) -> str:
    """Return a two-column block of labels and texts. A label without a text is left out."""
    lines = []
    for label, text in parts:
        for number, line in enumerate(text.splitlines()):
            lines.append(f"  {'' if number else label:{_LABEL_WIDTH - 1}} {line}".rstrip())
    return "\n".join(lines)


def _array_text(array: Shown) -> str:
    """Return an array as rows of numbers, with its wrong elements marked."""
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
    """Return the window or the operands behind the first wrong element, as a grid of text."""
    tiles = [tile for row in drawing.rows for tile in row]
    if not tiles:
        return drawing.caption
    kinds = {tile.kind for tile in tiles}
    legend = ["[ ] in the window"] if drawing.subject == "window" else []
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
    """Yield the tiles of one row, with brackets around those that are in the window."""
    for tile in row:
        text = _tile_text(tile).rjust(width)
        yield f"[{text}] " if tile.in_window else f" {text}  "


def _tile_text(tile: Tile) -> str:
    symbols = {"padding": ".", "overhang": "~", "cropped": f"({tile.text})"}
    return symbols.get(tile.kind, tile.text)


def _glosses(finding: Finding, meanings: Mapping[str, str]) -> list[str]:
    """Return a line for each name in the finding's condition that is no plain setting."""
    names = dict.fromkeys(name for signature in finding.signatures for name in signature.when.names)
    shown = (name for name in names if name in meanings and name in finding.conditions)
    return [f"  {name}: {meanings[name]}" for name in shown]


def _how_to_accept(finding: Finding, folder: str | Path | None) -> str:
    """Return how to keep this bug from failing the run. `folder` holds a known.toml with it."""
    if not finding.known_entry or finding.against_baseline == "unchanged" or finding.op == "close":
        return ""
    if folder is None:
        entry = finding.known_entry.strip()
        return f"to accept it for now, add this to a file given to --known:\n{entry}"
    known_file = shlex.quote(str(Path(folder, KNOWN)))
    return f"to accept this run's findings for now, run with: --known {known_file}"
