"""Finds and fills the sizes that an ONNX model's inputs leave open, for `--size`.

The user names an open size as the model does, or by its place, as INPUT:AXIS.
"""

from collections.abc import Iterator, Mapping

import onnx

from ...reference.errors import invalid, one_of
from .layer import OPEN_BATCH

Dimension = onnx.TensorShapeProto.Dimension
_MOST_AXES = 8  # that --size can give to an input whose rank is open too


def is_fixed(axis: Dimension) -> bool:
    # Some exporters write -1 for an open size.
    return bool(axis.HasField("dim_value") and axis.dim_value >= 0)


def fill_sizes(graph: onnx.GraphProto, sizes: Mapping[str, int]) -> None:
    """Write the given sizes into the graph. Raises ValueError for a name that is no open size.

    An open first size of an input is taken as the batch, and gets a default if it is not given.
    """
    _add_missing_axes(graph, sizes)
    places = list(_open_axes(graph))
    names = dict.fromkeys(name for place, axis in places for name in (_name(axis), place) if name)
    for name in sizes:
        if not names:
            raise invalid("size", name, "the model leaves no size open")
        one_of("size", name, names)

    # A size given by name overrides one given by place, which overrides the default batch.
    by_name = {_name(axis): OPEN_BATCH for place, axis in places if place.endswith(":0")}
    by_name |= {_name(axis): sizes[place] for place, axis in places if place in sizes}
    by_name.update(sizes)
    by_name.pop("", None)
    for place, axis in places:
        if not _name(axis) and (place in sizes or place.endswith(":0")):
            axis.dim_value = sizes.get(place, OPEN_BATCH)
    # A named size is the same wherever the graph uses that name.
    for info in (*graph.input, *graph.value_info, *graph.output):
        for axis in info.type.tensor_type.shape.dim:
            if _name(axis) in by_name:
                axis.dim_value = by_name[_name(axis)]


def _add_missing_axes(graph: onnx.GraphProto, sizes: Mapping[str, int]) -> None:
    """Give each input that has no shape open axes, up to the last that `sizes` names."""
    for info in graph.input:
        if not info.type.tensor_type.HasField("shape"):
            given = [axis for axis in range(_MOST_AXES) if f"{info.name}:{axis}" in sizes]
            for _ in range(max(given, default=-1) + 1):
                info.type.tensor_type.shape.dim.add()


def open_sizes(graph: onnx.GraphProto) -> tuple[str, ...]:
    """Return the names of the sizes that are still open, as `--size` takes them."""
    names = [_name(axis) or place for place, axis in _open_axes(graph)]
    shapeless = (info for info in graph.input if not info.type.tensor_type.HasField("shape"))
    return tuple(dict.fromkeys([*names, *(f"{info.name}:AXIS" for info in shapeless)]))


def _open_axes(graph: onnx.GraphProto) -> Iterator[tuple[str, Dimension]]:
    """Yield each open axis of the graph's inputs, with its place as INPUT:AXIS."""
    for info in graph.input:
        for number, axis in enumerate(info.type.tensor_type.shape.dim):
            if not is_fixed(axis):
                yield f"{info.name}:{number}", axis


def _name(axis: Dimension) -> str:
    """Return the name of an open size, or "" if it has none.

    Some exporters call every open size "?", which does not mean that they are equal.
    """
    return "" if axis.dim_param == "?" else str(axis.dim_param)
