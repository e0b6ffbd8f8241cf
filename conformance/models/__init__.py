"""Reads the layers of a user's network, so that `--model` can test the calls that it makes."""

from .athena import Card, read_cards, write_cards
from .layer import Layer, Model
from .reading import read_model

__all__ = ["Card", "Layer", "Model", "read_cards", "read_model", "write_cards"]
