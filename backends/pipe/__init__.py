"""A backend that is another program, spoken to over its standard streams: docs/protocol.md."""

from pathlib import Path

INCLUDE = Path(__file__).with_name("include")
