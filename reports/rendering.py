"""Filling in the templates, so that what a user wrote stays text."""

from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemBytecodeCache, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from . import claims, deviations, fallbacks, finding_text, layout, planes, text, totals
from .record import SEVERITIES
from .words import Words

_TEMPLATES = Path(__file__).with_name("templates")


def render(template: str, **values: object) -> bytes:
    page = _environment().get_template(template).render(values, words=Words())
    return text.visible(page).encode()


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        bytecode_cache=_bytecode_cache(),
    )
    environment.globals.update(
        SEVERITIES=SEVERITIES,
        asset=_asset,
        claims=claims,
        deviations=deviations,
        fallbacks=fallbacks,
        finding_text=finding_text,
        layout=layout,
        planes=planes,
        totals=totals,
    )
    environment.filters.update(number="{:,}".format, plural=text.plural, brief=text.brief)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment


def _bytecode_cache() -> FileSystemBytecodeCache | None:
    """Compiling the templates takes several times as long as filling them in."""
    try:
        return FileSystemBytecodeCache(pattern="poolcert-%s.cache")
    except (OSError, RuntimeError):  # there is no temporary folder that only this user can write
        return None


@cache
def _asset(name: str) -> Markup:
    """A style sheet or script to inline: each page then stands alone, in a mail or an artifact."""
    return Markup((_TEMPLATES / name).read_text(encoding="utf-8"))
