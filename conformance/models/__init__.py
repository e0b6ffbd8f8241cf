"""The layers of a user's network, as cases.

reading      a file as a Model, from `athena` or from `onnx_file`, `onnx_tensors` and `onnx_nodes`
layer        Model and Layer
variations   a layer's cases, in what the backend declares
tally        those cases in a run, and their outcomes by layer
"""

from .athena import Card, read_cards, write_cards
from .layer import Layer, Model
from .reading import read_model

__all__ = ["Card", "Layer", "Model", "read_cards", "read_model", "write_cards"]
