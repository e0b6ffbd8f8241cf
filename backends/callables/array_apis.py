"""The broadcasts, reductions and moves of numpy, jax.numpy and torch, as `--like` can name them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from operator import attrgetter

from ... import reference as ref
from ...reference.arrays import Shape
from ..spellings import BROADCASTS, REDUCTIONS, is_per_channel
from .api_model import REQUIRED, Api, Argument, per_axis, plain

# The ops that work in place as numpy's operators, and as torch's methods with an underscore.
_IN_PLACE = {
    "broadcast_add": "add",
    "broadcast_sub": "sub",
    "broadcast_mul": "mul",
    "broadcast_div": "truediv",
}
# Many kernels reduce fixed axes, and have no argument for them.
_FIXED_AXES = {
    "reduces all axes": lambda p, shapes: len(p.axes) == len(shapes[0]),
    "reduces the last axis": lambda p, shapes: p.axes_in(shapes[0]) == (len(shapes[0]) - 1,),
    "reduces the first axis": lambda p, shapes: p.axes_in(shapes[0]) == (0,),
}
_FIXED_KEEPDIMS = {
    "drops what it reduces": lambda p, shapes: not p.keepdims,
    "keeps what it reduces, with a size of 1": lambda p, shapes: p.keepdims,
}


def broadcasts(library: str) -> Iterator[Api]:
    """Yield the elementwise functions of numpy, jax.numpy or torch."""
    is_torch = library == "torch"
    for op, spelling in BROADCASTS.items():
        is_where = op == "broadcast_where"
        names = (spelling.torch if is_torch else spelling.numpy).split()
        api = Api("", op, {}, ref.Elementwise(), ((2, 3),) * (3 if is_where else 2))
        api = replace(api, takes_a_number=not (is_torch and op.endswith("imum")))
        # numpy's `where` is no ufunc.
        has_out = is_torch or (library == "numpy" and not is_where)
        yield from (replace(api, name=f"{library}.{name}", has_out=has_out) for name in names)
        if op in _IN_PLACE and library != "jax.numpy":
            method = f"Tensor.{names[0]}_" if is_torch else f"ndarray.__i{_IN_PLACE[op]}__"
            yield replace(api, name=f"{library}.{method}", allows=_keeps_shape, is_in_place=True)
    if is_torch:
        prelu = Api(
            "",
            "broadcast_prelu",
            {},
            ref.Elementwise(),
            ((2, 3), (3,)),
            allows=lambda p, shapes: is_per_channel(*shapes),
            operands=lambda a, b: (a, b.reshape(-1)),
        )
        yield from (
            replace(prelu, name=name) for name in ("torch.prelu", "torch.nn.functional.prelu")
        )


def reductions(library: str) -> Iterator[Api]:
    """Yield the reductions of numpy, jax.numpy or torch."""
    is_torch = library == "torch"
    axis_name, axis_alias = ("dim", "axis") if is_torch else ("axis", "dim")
    keep_name, keep_alias = ("keepdim", "keepdims") if is_torch else ("keepdims", "keepdim")
    axes = per_axis("axes", None)._replace(alias=axis_alias, readings=_FIXED_AXES)
    one_axis = axes._replace(is_one_number=True)
    keepdims = plain("keepdims", False)._replace(alias=keep_alias, readings=_FIXED_KEEPDIMS)
    for op, spelling in REDUCTIONS.items():
        # Only numpy's sum may add in 16 bits. The gradient of an extreme splits a tie.
        conventions = {
            "half_sums": "native" if (library, op) == ("numpy", "sum_axes") else "float32"
        }
        if op in ("max_axes", "min_axes"):
            conventions["ties"] = "split"
        arguments = {axis_name: one_axis if op == "argmax_axis" else axes, keep_name: keepdims}
        api = Api(
            "",
            op,
            arguments,
            ref.Reduce(1),
            ((4, 8),),
            conventions=conventions,
            has_out=library != "jax.numpy",
        )
        names = (spelling.torch if is_torch else spelling.numpy).split()
        yield from (replace(api, name=f"{library}.{name}") for name in names)
    if is_torch:
        # With an axis, torch's max and min return the values and their positions.
        arguments = {axis_name: one_axis._replace(default=REQUIRED), keep_name: keepdims}
        api = Api("torch.min", "min_axes", arguments, ref.Reduce(1), ((4, 8),))
        yield api
        yield replace(api, name="torch.max", op="max_axes", variants={"argmax_axis": ("", bool)})


def moves(library: str) -> Iterator[Api]:
    """Yield the moves of numpy, jax.numpy or torch."""
    is_torch = library == "torch"
    axis = {"dim" if is_torch else "axis": plain("axis", 0)}
    order = {"dims" if is_torch else "axes": plain("order")}
    yield Api(
        f"{library}.{'permute' if is_torch else 'transpose'}",
        "permute_axes",
        order,
        ref.Permute((1, 0)),
    )
    yield Api(
        f"{library}.tile",
        "tile_axes",
        {"dims" if is_torch else "reps": plain("repeats")},
        ref.Tile((1, 2)),
    )
    join = f"{library}.{'cat' if is_torch else 'concatenate'}"
    yield Api(join, "concat", axis, ref.Concat(), has_out=library != "jax.numpy")
    size = {"shape": Argument(attrgetter("shape"), real_name="size" if is_torch else "")}
    yield Api(f"{library}.broadcast_to", "broadcast_to", size, ref.Broadcast((2, 2, 3)))
    shape = {"shape": plain("shape")}
    yield Api(
        f"{library}.reshape", "reshape", shape, ref.Reshape(6), allows=lambda p, _: p.order == "C"
    )
    if not is_torch:
        pad = {"pad_width": plain("pads"), "mode": plain("mode", "constant")}
        yield Api(f"{library}.pad", "pad_axes", pad, ref.Pad([(0, 1), (1, 0)]), allows=_fits_pad)


def _keeps_shape(p: ref.Elementwise, shapes: Sequence[Shape]) -> bool:
    """Return whether the result has the first operand's shape, and so can be written into it."""
    return p.output_shape(shapes) == shapes[0]


def _fits_pad(p: ref.Pad, shapes: Sequence[Shape]) -> bool:
    """Return whether `pad` takes the call with no further argument: zeros, and no cropping."""
    return not p.value and min(map(min, p.pads), default=0) >= 0
