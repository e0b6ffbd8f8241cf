"""Filling in the templates, so that what a user wrote stays text."""

from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from . import claims, finding_text, layout, planes, text, totals

_TEMPLATES = Path(__file__).with_name("templates")


def render(template: str, **values: object) -> bytes:
    return text.visible(_environment().get_template(template).render(values)).encode()


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        optimized=False,  # most templates are used once, so optimizing costs more than it saves
    )
    environment.globals.update(
        asset=_asset,
        claims=claims,
        finding_text=finding_text,
        layout=layout,
        planes=planes,
        totals=totals,
    )
    environment.filters.update(number="{:,}".format, plural=text.plural)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment


@cache
def _asset(name: str) -> Markup:
    """A style sheet or script to inline: each page then stands alone, in a mail or an artifact."""
    return Markup((_TEMPLATES / name).read_text(encoding="utf-8"))
