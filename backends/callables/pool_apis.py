"""The pools of torch, torchvision, keras, flax and tinygrad, as `--like` can name them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from operator import attrgetter

from ... import reference as ref
from ...reference.arrays import Shape
from .api_model import Api, Argument, per_axis, plain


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


def torch_pools(layout: str) -> Iterator[Api]:
    """Yield torch's pools for one layout, as modules and as functions, and tinygrad's copies."""
    rank = len(layout) - 2
    shapes = ((1, 2, *[6] * rank),)
    pool = ref.Pool(2, layout=layout)
    adaptive = ref.Adaptive(2, layout)

    window = {
        "kernel_size": per_axis("kernel"),
        "stride": per_axis("stride", None, none_means="kernel"),
    }
    padding = Argument(lambda p: tuple(before for before, _ in p.pads), default=0, per_axis=True)
    padded = {**window, "padding": padding, "ceil_mode": plain("ceil_mode", default=False)}
    average = {**padded, "count_include_pad": plain("count_include_pad", default=True)}
    maximum = {**padded, "dilation": per_axis("dilation", default=1)}
    norm = {"norm_type": plain("norm"), **window}
    size = {"output_size": per_axis("size")}

    indices = {"max_pool_indices": ("return_indices", lambda p: True)}
    adaptive_indices = {"adaptive_max_pool_indices": indices["max_pool_indices"]}
    divisor = {"sum_pool": ("divisor_override", _divisor)} if rank > 1 else {}
    for api in (
        Api("AvgPool", "avg_pool", average, pool, shapes, _fits_torch_average, variants=divisor),
        Api("MaxPool", "max_pool", maximum, pool, shapes, _fits_torch, variants=indices),
        Api("LPPool", "lp_pool", norm, pool, shapes, _fits_torch_norm),
        Api("AdaptiveAvgPool", "adaptive_avg_pool", size, adaptive, shapes),
        Api(
            "AdaptiveMaxPool",
            "adaptive_max_pool",
            size,
            adaptive,
            shapes,
            variants=adaptive_indices,
        ),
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


def channels_last_pools(layout: str) -> Iterator[Api]:
    """Yield the pools of keras and flax for one layout."""
    rank = len(layout) - 2
    shapes = ((1, *[6] * rank, 2),)
    pool = ref.Pool(2, layout=layout)
    keras = {
        "pool_size": per_axis("kernel"),
        "strides": per_axis("stride", None, none_means="kernel"),
        "padding": Argument(lambda p: "same" if p.auto_pad else "valid", default="valid"),
    }
    for op, function, layer, allows in (
        ("avg_pool", "average_pool", "AveragePooling", _fits_keras_average),
        ("max_pool", "max_pool", "MaxPooling", _is_same_or_valid),
    ):
        yield Api(f"keras.layers.{layer}{rank}D", op, keras, pool, shapes, allows)
        yield Api(f"keras.ops.{function}", op, keras, pool, shapes, allows)
    flax = {
        "window_shape": plain("kernel"),
        "strides": Argument(attrgetter("stride"), default=None, none_means=lambda p: (1,) * rank),
        "padding": Argument(lambda p: "SAME" if p.auto_pad else "VALID", default="VALID"),
    }
    counts = {"count_include_pad": plain("count_include_pad", default=True)}
    for op, extra_arguments in (("avg_pool", counts), ("max_pool", {})):
        yield Api(f"flax.linen.{op}", op, flax | extra_arguments, pool, shapes, _is_same_or_valid)


def torchvision_pools() -> Iterator[Api]:
    """Yield the pools over boxes, as functions and as modules."""
    bins = {"output_size": per_axis("size"), "spatial_scale": plain("scale", 1.0)}
    sampling = {
        "sampling_ratio": Argument(lambda p: p.samples or -1, default=-1),
        "aligned": plain("aligned", default=False),
    }
    sample = ref.Roi(2, aligned=False)
    shapes = ((2, 2, 6, 6), (1, 5))
    # torchvision's own maximum starts at -FLT_MAX and ignores NaN, and documents neither.
    maximum = Api(
        "", "roi_max_pool", bins, sample, shapes, conventions={"nan": "any", "max_start": "any"}
    )
    mean = Api("", "roi_align", bins | sampling, sample, shapes)
    for api, names in ((maximum, ("roi_pool", "RoIPool")), (mean, ("roi_align", "RoIAlign"))):
        yield from (replace(api, name=f"torchvision.ops.{name}") for name in names)
