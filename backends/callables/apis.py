"""The APIs that `--like` can name: what each argument means, and which calls each API has.

With this table a case's parameters, `p`, become the arguments of a callable that imitates torch,
keras, flax, tinygrad, jax or numpy. A trial call is one that is made as the callable loads, to see
what it can do.
"""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import Any, NamedTuple

from ... import reference as ref
from ...reference.arrays import Shape

REQUIRED: Any = object()  # stands for the default of an argument that has none
_CHANNELS_FIRST = ("BCW", "BCHW", "BCDHW")
_CHANNELS_LAST = ("BWC", "BHWC", "BDHWC")

# Says whether an API can express the call with these parameters and input shapes.
Rule = Callable[[Any, Sequence[Shape]], bool]


class Sample(NamedTuple):
    """The parameters and the shapes of a trial call."""

    p: Any
    shapes: Sequence[Shape]


class Argument(NamedTuple):
    """One argument of an API, after its arrays."""

    value: Callable[[Any], Any]  # gets its value from a case's parameters
    default: Any = REQUIRED
    per_axis: bool = False  # one number may stand for the same on every axis
    none_means: Callable[[Any], Any] | None = None  # gets the value that a default of None implies
    real_name: str = ""  # the keyword that the library takes, if its documents have another

    def is_default(self, p: Any) -> bool:
        """Return whether leaving out this argument gives the call that `p` describes."""
        value = self.value(p)
        if self.default is None and self.none_means:
            return bool(value == self.none_means(p))
        return set(value) == {self.default} if self.per_axis else bool(value == self.default)


@dataclass(frozen=True)
class Api:
    """One function or class of a well-known library, and the op that it does."""

    name: str
    op: str
    arguments: Mapping[str, Argument]
    sample: Any  # the parameters of a plain call
    shapes: Sequence[Shape] = ((2, 3),)  # the input shapes of that call
    allows: Rule = lambda p, shapes: True
    # Other ops that it does through one more argument, as `return_indices` gives max_pool_indices.
    # Each has that argument's name, and a function that gets its value from the parameters.
    variants: Mapping[str, tuple[str, Callable[[Any], Any]]] = field(default_factory=dict)
    has_out: bool = False  # whether the caller may pass the output, as `out`
    takes_a_number: bool = False  # whether its last operand may be a Python number
    is_in_place: bool = False  # whether it writes the result into its first operand

    @property
    def library(self) -> str:
        return self.name.partition(".")[0]

    @property
    def layout(self) -> str | None:
        return getattr(self.sample, "layout", None)

    def named_for(self, target: Callable[..., Any]) -> "Api":
        """Return this API with the keywords by which `target` takes its arguments.

        Those are the library's real keywords, unless `target` has the documented ones.
        """
        try:
            parameters = set(inspect.signature(target).parameters)
        except ValueError:  # A builtin may have no signature.
            parameters = set()
        arguments = {
            name if name in parameters else argument.real_name or name: argument
            for name, argument in self.arguments.items()
        }
        return replace(self, arguments=arguments)

    @property
    def samples(self) -> Iterator[Sample]:
        """Yield the calls to try: the plain call first, and then larger or different ones.

        The others are for a callable that refuses the plain call, or answers it without its kernel.
        """
        yield Sample(self.sample, self.shapes)
        if not (layout := self.layout):
            if len(self.shapes) > 1:  # a broadcast
                yield Sample(self.sample, [(64, 64)] * len(self.shapes))
            return
        rank = len(layout) - 2
        for channels, cells in ((2, 8**rank), (16, 1024)):
            sizes = {"B": 1, "C": channels}
            shape = tuple(sizes.get(axis, round(cells ** (1 / rank))) for axis in layout)
            for kernel in (2, 3, 4, 5, 7):
                if isinstance(self.sample, ref.Adaptive):
                    yield Sample(ref.Adaptive(kernel - 1, layout), (shape,))
                    continue
                for stride, pads in ((kernel, 0), (1, 0), (kernel - 1, kernel // 2)):
                    yield Sample(ref.Pool(kernel, stride, pads, layout=layout), (shape,))


def _per_axis(name: str, default: Any = REQUIRED, none_means: str = "") -> Argument:
    """Return an argument that takes the parameter `name`, as a tuple or as one number for all axes.

    `none_means` names the parameter whose value a default of None stands for.
    """
    implied = attrgetter(none_means) if none_means else None
    return Argument(attrgetter(name), default, per_axis=True, none_means=implied)


def _plain(name: str, default: Any = REQUIRED) -> Argument:
    """Return an argument that takes the parameter `name` as it is."""
    return Argument(attrgetter(name), default)


def _fits_torch(p: ref.Pool, shapes: Sequence[Shape]) -> bool:
    """Return whether torch takes these pads: equal on both sides, and at most half a kernel."""
    pairs = zip(p.pads, p.kernel, strict=True)
    return not p.auto_pad and all(0 <= before == after <= k // 2 for (before, after), k in pairs)


def _fits_torch_average(p: ref.Pool, shapes: Sequence[Shape]) -> bool:
    """Return whether torch's average takes the call.

    It has no dilation, and with three axes it refuses a kernel that is larger than the input.
    """
    fits = len(p.kernel) < 3 or all(map(int.__le__, p.kernel, shapes[0][2:]))
    return fits and max(p.dilation) == 1 and _fits_torch(p, shapes)


def _fits_torch_norm(p: ref.Pool, shapes: Sequence[Shape]) -> bool:
    """Return whether torch's lp_pool computes this call.

    It has no padding, and ceil mode is left out because it scales up a window that overhangs.
    """
    is_plain = not (p.ceil_mode or any(map(any, p.pads)))
    return is_plain and _fits_torch_average(p, shapes)


def _divisor(p: ref.Pool) -> int:
    """Return the value of `divisor_override` for a sum pool.

    A trial call has the parameters of an average, which has no divisor of its own, and so gets 1.
    """
    return p.divisor if isinstance(p, ref.SumPool) else 1


def _torch_pools(layout: str) -> Iterator[Api]:
    """Yield torch's pools for one layout, as modules and as functions, and tinygrad's copies."""
    rank = len(layout) - 2
    shapes = ((1, 2, *[6] * rank),)
    pool = ref.Pool(2, layout=layout)
    adaptive = ref.Adaptive(2, layout)

    window = {
        "kernel_size": _per_axis("kernel"),
        "stride": _per_axis("stride", None, none_means="kernel"),
    }
    padding = Argument(lambda p: tuple(before for before, _ in p.pads), default=0, per_axis=True)
    padded = {**window, "padding": padding, "ceil_mode": _plain("ceil_mode", default=False)}
    average = {**padded, "count_include_pad": _plain("count_include_pad", default=True)}
    maximum = {**padded, "dilation": _per_axis("dilation", default=1)}
    norm = {"norm_type": _plain("norm"), **window}
    size = {"output_size": _per_axis("size")}

    indices = {"max_pool_indices": ("return_indices", lambda p: True)}
    divisor = {"sum_pool": ("divisor_override", _divisor)} if rank > 1 else {}
    for api in (
        Api("AvgPool", "avg_pool", average, pool, shapes, _fits_torch_average, variants=divisor),
        Api("MaxPool", "max_pool", maximum, pool, shapes, _fits_torch, variants=indices),
        Api("LPPool", "lp_pool", norm, pool, shapes, _fits_torch_norm),
        Api("AdaptiveAvgPool", "adaptive_avg_pool", size, adaptive, shapes),
        Api("AdaptiveMaxPool", "adaptive_max_pool", size, adaptive, shapes),
    ):
        yield replace(api, name=f"torch.nn.{api.name}{rank}d")
        yield replace(api, name=f"torch.nn.functional.{api.op}{rank}d")
        if rank == 2 and api.op in ("avg_pool", "max_pool"):
            yield replace(api, name=f"tinygrad.Tensor.{api.op}2d")


def _is_same_or_valid(p: ref.Pool, shapes: Sequence[Shape]) -> bool:
    """Return whether the padding "same" or "valid" of keras and flax describes the window."""
    is_plain = not p.ceil_mode and max(p.dilation) == 1
    return is_plain and (p.auto_pad == "same_upper" or not (p.auto_pad or any(map(any, p.pads))))


def _fits_keras_average(p: ref.Pool, shapes: Sequence[Shape]) -> bool:
    """Return whether keras's average takes the call. It never counts the padding."""
    return _is_same_or_valid(p, shapes) and not (p.auto_pad and p.count_include_pad)


def _channels_last_pools(layout: str) -> Iterator[Api]:
    """Yield the pools of keras and flax for one layout."""
    rank = len(layout) - 2
    shapes = ((1, *[6] * rank, 2),)
    pool = ref.Pool(2, layout=layout)
    keras = {
        "pool_size": _per_axis("kernel"),
        "strides": _per_axis("stride", None, none_means="kernel"),
        "padding": Argument(lambda p: "same" if p.auto_pad else "valid", default="valid"),
    }
    for op, function, layer, allows in (
        ("avg_pool", "average_pool", "AveragePooling", _fits_keras_average),
        ("max_pool", "max_pool", "MaxPooling", _is_same_or_valid),
    ):
        yield Api(f"keras.layers.{layer}{rank}D", op, keras, pool, shapes, allows)
        yield Api(f"keras.ops.{function}", op, keras, pool, shapes, allows)
    flax = {
        "window_shape": _plain("kernel"),
        "strides": Argument(attrgetter("stride"), default=None, none_means=lambda p: (1,) * rank),
        "padding": Argument(lambda p: "SAME" if p.auto_pad else "VALID", default="VALID"),
    }
    counts = {"count_include_pad": _plain("count_include_pad", default=True)}
    for op, extra_arguments in (("avg_pool", counts), ("max_pool", {})):
        yield Api(f"flax.linen.{op}", op, flax | extra_arguments, pool, shapes, _is_same_or_valid)


def _array_functions(library: str) -> Iterator[Api]:
    """Yield the broadcasts and the moves of numpy, jax.numpy or torch."""
    is_torch = library == "torch"
    long_names = {"add": "add", "sub": "subtract", "mul": "multiply", "div": "divide"}
    for op in (*long_names, "maximum", "minimum", "where"):
        shapes = ((2, 3),) * (3 if op == "where" else 2)
        spellings = {long_names.get(op, op)}
        if is_torch:  # torch has both `sub` and `subtract`.
            spellings.add(op)
        api = Api("", f"broadcast_{op}", {}, ref.Elementwise(), shapes)
        api = replace(api, takes_a_number=not (is_torch and op in ("maximum", "minimum")))
        # numpy's `where` is no ufunc.
        has_out = is_torch or (library == "numpy" and op != "where")
        for name in spellings:
            yield replace(api, name=f"{library}.{name}", has_out=has_out)
        if op in long_names and library != "jax.numpy":
            method = f"Tensor.{op}_" if is_torch else f"ndarray.__i{op.replace('div', 'truediv')}__"
            yield replace(api, name=f"{library}.{method}", allows=_keeps_shape, is_in_place=True)
    axis = {"dim" if is_torch else "axis": _plain("axis", 0)}
    order = {"dims" if is_torch else "axes": _plain("order")}
    yield Api(
        f"{library}.{'permute' if is_torch else 'transpose'}",
        "permute_axes",
        order,
        ref.Permute((1, 0)),
    )
    yield Api(
        f"{library}.tile",
        "tile_axes",
        {"dims" if is_torch else "reps": _plain("repeats")},
        ref.Tile((1, 2)),
    )
    join = f"{library}.{'cat' if is_torch else 'concatenate'}"
    yield Api(join, "concat", axis, ref.Concat(), has_out=library != "jax.numpy")
    size = {"shape": Argument(attrgetter("shape"), real_name="size" if is_torch else "")}
    yield Api(f"{library}.broadcast_to", "broadcast_to", size, ref.Broadcast((2, 2, 3)))
    shape = {"shape": _plain("shape")}
    yield Api(
        f"{library}.reshape", "reshape", shape, ref.Reshape(6), allows=lambda p, _: p.order == "C"
    )
    if not is_torch:
        pad = {"pad_width": _plain("pads"), "mode": _plain("mode", "constant")}
        yield Api(f"{library}.pad", "pad_axes", pad, ref.Pad([(0, 1), (1, 0)]), allows=_fits_pad)


def _keeps_shape(p: ref.Elementwise, shapes: Sequence[Shape]) -> bool:
    """Return whether the result has the first operand's shape, and so can be written into it."""
    return p.output_shape(shapes) == shapes[0]


def _fits_pad(p: ref.Pad, shapes: Sequence[Shape]) -> bool:
    """Return whether `pad` takes the call with no further argument: zeros, and no cropping."""
    return not p.value and min(map(min, p.pads), default=0) >= 0


# APIs that share a name, such as those of `keras.ops.max_pool`, differ in their rank.
APIS = (
    *(api for layout in _CHANNELS_FIRST for api in _torch_pools(layout)),
    *(api for layout in _CHANNELS_LAST for api in _channels_last_pools(layout)),
    *(api for library in ("numpy", "jax.numpy", "torch") for api in _array_functions(library)),
)
