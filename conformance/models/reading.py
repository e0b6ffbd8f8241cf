"""Reads a model file in either format: ONNX or ATHENA."""

from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path

from .athena import read_layers
from .layer import Model

# The tag of ir_version, which comes first in an ONNX file, and with which no text starts.
_ONNX_START = b"\x08"


def read_model(path: str | Path, sizes: Mapping[str, int] | None = None) -> Model:
    """Read an ONNX file or an ATHENA network file. Raises ValueError, which names the file.

    `sizes` fills the sizes that an ONNX model's inputs leave open, as `--size` does.
    """
    path = Path(path)
    try:
        if not _is_onnx(path):
            if sizes:
                raise ValueError(f"{path}: ATHENA cards have no open sizes for --size to fill")
            return Model(path.name, read_layers(path))
        if find_spec("onnx") is None:
            raise ValueError(f"{path}: reading it needs onnx: pip install 'poolcert[onnx]'")
        from . import onnx_file

        return onnx_file.read_model(path, sizes or {})
    except OSError as error:
        raise ValueError(f"{path}: {error.strerror}") from None


def _is_onnx(path: Path) -> bool:
    with path.open("rb") as file:
        return path.suffix.lower() == ".onnx" or file.read(1) == _ONNX_START
