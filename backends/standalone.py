"""Pieces of the short scripts that show a finding in a library's own terms, without poolcert."""

from collections.abc import Sequence
from pathlib import Path
from types import ModuleType

import numpy as np

from ..reference.arrays import Array
from .errors import is_in_a_project


def dtype_source(dtype: np.dtype[np.generic]) -> str:
    return "ml_dtypes.bfloat16" if dtype.name == "bfloat16" else f"np.{dtype.name}"


def array_source(array: Array) -> str:
    """Return an expression for an array's values, which is short if they follow a plain rule."""
    dtype = dtype_source(array.dtype)
    flat = array.ravel()
    if array.size > 16 and flat.tobytes() == flat[:1].tobytes() * flat.size:
        return f"np.full({array.shape}, {_values_source(flat[0])}, {dtype})"
    if array.size > 16 and (flat == np.arange(1, flat.size + 1).astype(array.dtype)).all():
        return f"np.arange(1, {flat.size + 1}).astype({dtype}).reshape({array.shape})"
    if not array.size:
        return f"np.zeros({array.shape}, {dtype})"
    return f"np.array({_values_source(array)}, {dtype})"


def _values_source(array: Array) -> str:
    """Return nested lists of the fewest digits that give these values in their dtype."""
    if array.ndim:
        return f"[{', '.join(map(_values_source, array))}]"
    text = str(np.float32(array) if array.dtype.name == "bfloat16" else array[()])
    return text.replace("nan", "np.nan").replace("inf", "np.inf")


def import_source(module: ModuleType) -> tuple[str, str]:
    """Return lines that import a module, and its name in them. A user's is found by its folder."""
    name = module.__name__
    file = Path(getattr(module, "__file__", None) or "")
    if not is_in_a_project(str(file)):
        return f"import {name}", name
    folder = file.parents[name.count(".") + (file.stem == "__init__")]
    finding = f"import sys\nsys.path.insert(0, {f'{folder}/.'!r})\n"
    if all(map(str.isidentifier, name.split("."))) and name.endswith((file.stem, file.parent.name)):
        return f"{finding}import {name}", name
    loading = f"kernel = types.SimpleNamespace(**runpy.run_path({str(file)!r}))"
    return f"{finding}import runpy, types\n{loading}", "kernel"


def tensor_source(name: str, array: Array) -> str:
    """Return an expression for one of numpy's arrays as a tensor of torch's, with its strides."""
    if array.dtype.name == "bfloat16":
        return f"torch.from_numpy({name}.view(np.int16)).view(torch.bfloat16)"
    return f"torch.from_numpy({name})"


def answer_source(call: str, inputs: Sequence[str], last: Array, moved: str = "") -> str:
    """Return lines that leave a torch call's result in `got`, or the gradients of these inputs.

    `last` is the op's last array, and `moved` is applied to each tensor first.
    """
    to_numpy = f"{moved}.numpy(force=True)"
    if last.dtype.name == "bfloat16":  # numpy cannot take it from torch.
        to_numpy = f"{moved}.double().numpy(force=True)"
    if not inputs:
        return f"got = {call}{to_numpy}"
    wanted = ", ".join(f"{name}.requires_grad_()" for name in inputs)
    gradients = f"inputs = [{wanted}]\ngradients = torch.autograd.grad({call}, inputs, dy)\n"
    if len(inputs) == 1:
        return f"{gradients}got = gradients[0]{to_numpy}"
    return f"{gradients}got = [gradient{to_numpy} for gradient in gradients]"
