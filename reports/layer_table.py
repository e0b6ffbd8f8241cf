"""A model's layers in the terminal."""

from rich.table import Table
from rich.text import Text

from .record import LayerResult, Result
from .text import one_line, plural

_MOST_ROWS = 40  # about a screen
_COLOURS = {"passed": "green", "known": "cyan", "failed": "red"}


def layer_table(result: Result) -> Table:
    """Return a row for each layer. Of a long list, only the worst: the report has the rest."""
    layers = result.layers
    if len(layers) > _MOST_ROWS:
        layers = sorted(
            layers, key=lambda layer: (layer.status != "failed", layer.status == "passed")
        )
    table = Table(box=None, padding=(0, 0, 0, 2), header_style="dim")
    for name in ("layer", "kind", "input", "result"):
        table.add_column(name, overflow="fold")
    for layer in layers[:_MOST_ROWS]:
        texts = (layer.name, layer.kind, layer.shapes)
        table.add_row(*(Text(one_line(text)) for text in texts), _outcome(layer))
    if len(layers) > _MOST_ROWS:
        table.add_row(f"and {len(layers) - _MOST_ROWS:,} more", style="dim")
    return table


def _outcome(layer: LayerResult) -> Text:
    """Return a layer's status, with its counts, or with the reason why it has none."""
    counts = layer.counts
    detail = layer.reason
    if counts.judged:
        wrong = counts.failed or counts.known
        detail = (f"{wrong:,} of " if wrong else "") + plural(counts.judged, "case")
        detail += f", {counts.unsupported:,} refused" if counts.unsupported else ""
    status = (layer.status, _COLOURS.get(layer.status, "yellow"))
    return Text.assemble(status, one_line(f": {detail}"))
