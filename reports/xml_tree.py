"""Building XML that stays well formed whatever text goes in."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from .text import visible


def add(
    parent: Element, tag: str, attributes: dict[str, str] | None = None, text: str = ""
) -> Element:
    """Add a child element, and return it."""
    child = SubElement(parent, tag, attributes or {})
    child.text = text
    return child


def document(root: Element) -> bytes:
    """Return a tree as an XML file."""
    indent(root)
    # ElementTree escapes markup but lets through control characters, which XML 1.0 forbids.
    body = visible(tostring(root, encoding="unicode"))
    return f'<?xml version="1.0" encoding="utf-8"?>\n{body}\n'.encode()
