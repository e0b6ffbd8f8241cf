"""Filling in the templates, so that what a user wrote stays text."""

from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemBytecodeCache, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from . import (
    claims,
    coverage_claims,
    deviations,
    fallbacks,
    finding_text,
    layout,
    not_tested,
    planes,
    text,
    totals,
)
from .record import SEVERITIES
from .words import Words

_TEMPLATES = Path(__file__).with_name("templates")


def render(template: str, **values: object) -> bytes:
    """Return a page of the site as bytes, from its template and the values that it shows."""
    page = _environment().get_template(template).render(values, words=Words())
    return text.visible(page).encode()


@cache
def _environment() -> Environment:
    """Return the Jinja environment, in which templates can call the modules that word a result."""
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
        coverage_claims=coverage_claims,
        deviations=deviations,
        fallbacks=fallbacks,
        finding_text=finding_text,
        layout=layout,
        not_tested=not_tested,
        planes=planes,
        totals=totals,
    )
    environment.filters.update(number="{:,}".format, plural=text.plural, brief=text.brief)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment


def _bytecode_cache() -> FileSystemBytecodeCache | None:
    """Return a cache on disk, as compiling the templates takes longer than filling them in."""
    try:
        return FileSystemBytecodeCache(pattern="poolcert-%s.cache")
    except (OSError, RuntimeError):  # there is no temporary folder that only this user can write
        return None


@cache
def _asset(name: str) -> Markup:
    """Return a style sheet or script to inline, so that a page stands alone in a mail or in CI."""
    return Markup((_TEMPLATES / name).read_text(encoding="utf-8"))
