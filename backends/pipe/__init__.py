"""The protocol between poolcert and a backend that is a separate program: docs/protocol.md."""

from pathlib import Path

# The folder of the C headers that implement a program's side of the protocol.
INCLUDE = Path(__file__).with_name("include")
