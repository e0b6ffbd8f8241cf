"""Keeps track of which tensors are on the emulated GPU, though all are really in the CPU's memory.

With that, code for a GPU gets the answers and the errors that torch would give on a real one, as
for mixing devices. "The host" is the CPU.

Memory counts as the GPU's unless its storage is marked as the host's. So a tensor that comes from
somewhere unseen, such as autograd's engine, is never blamed for being in the wrong place.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils import _device as default_device

from ..evidence import ledger
from ..lazy_memory import MOST_FILLED_BYTES, mapped
from . import legacy_types

GPU = torch.device("cuda", 0)
CPU = torch.device("cpu")

# The marks are attributes of a tensor's storage, so that its views share them.
_HOST_MARK = "poolcert_is_on_host"
_PINNED_MARK = "poolcert_is_pinned"
_Tensor = torch.Tensor
_UNINITIALIZED = (torch.empty, torch.empty_like, torch.empty_strided, _Tensor.new_empty)
_ZEROS = (torch.zeros, torch.zeros_like, _Tensor.new_zeros)
# For each function that asks where a tensor is: its answer, given whether that is the GPU.
_DEVICE_QUERIES: dict[Any, Callable[[bool], Any]] = {
    _Tensor.is_cuda.__get__: lambda on_gpu: on_gpu,
    _Tensor.is_cpu.__get__: lambda on_gpu: not on_gpu,
    _Tensor.device.__get__: lambda on_gpu: GPU if on_gpu else CPU,
    _Tensor.get_device: lambda on_gpu: 0 if on_gpu else -1,
    torch.get_device: lambda on_gpu: 0 if on_gpu else -1,
}
_MATRIX_PRODUCTS = (torch.matmul, torch.mm, torch.mv, torch.bmm, _Tensor.matmul, _Tensor.__matmul__)
# These ops, and the elementwise ones, refuse tensors on different devices. Others, such as indexing
# and copying, do take both.
_NEED_ONE_DEVICE = {"cat", "stack", "gather", "scatter", "scatter_add", "index_select", "matmul"}

# The reachable tensors whose `data_ptr` the current call has asked for. A Triton kernel may get at
# them through a table of addresses.
addressed: list[Any] = []


def is_on_host(tensor: Any) -> bool:
    return tensor.layout is torch.strided and hasattr(tensor.untyped_storage(), _HOST_MARK)


def mark_on_host(tensor: Any) -> Any:
    if tensor.layout is torch.strided:
        setattr(tensor.untyped_storage(), _HOST_MARK, True)
    return tensor


def is_reachable(tensor: Any) -> bool:
    """Return whether a kernel can touch a tensor: it is on the GPU, or in pinned host memory."""
    return not is_on_host(tensor) or hasattr(tensor.untyped_storage(), _PINNED_MARK)


def _mark_pinned(tensor: Any) -> Any:
    setattr(tensor.untyped_storage(), _PINNED_MARK, True)
    return mark_on_host(tensor)


def mark_on_gpu(tensor: Any) -> Any:
    vars(tensor.untyped_storage()).pop(_HOST_MARK, None)
    return tensor


def tensors_in(values: Any) -> Iterator[Any]:
    """Yield the tensors in a value, inside tuples and lists too, but skip lists of numbers."""
    if isinstance(values, _Tensor):
        yield values
    elif isinstance(values, tuple | list) and not (values and isinstance(values[0], int | float)):
        for value in values:
            yield from tensors_in(value)


def tensors_among(arguments: Sequence[Any], named: dict[str, Any]) -> list[Any]:
    """Return all tensors among a call's positional and keyword arguments."""
    return [tensor for value in (*arguments, *named.values()) for tensor in tensors_in(value)]


class Places(TorchFunctionMode):  # type: ignore[misc]
    """Intercepts each torch function, runs it on the CPU, and notes the device of its result.

    While `is_strict()` is true, each tensor is on one device, and a call that CUDA would refuse
    raises. Otherwise each tensor says that it is on the GPU, and works as a CPU tensor too.
    """

    def __init__(self, is_strict: Callable[[], bool], call: Callable[..., Any]) -> None:
        super().__init__()
        self.is_strict = is_strict
        self._call = call  # carries out a function, given its arguments

    def __torch_function__(
        self, function: Any, types: Any, arguments: Sequence[Any] = (), named: Any = None
    ) -> Any:
        named = named or {}
        # Answer questions about the device, and deal with the functions that are special.
        if function in _DEVICE_QUERIES:
            return _DEVICE_QUERIES[function](not (self.is_strict() and is_on_host(arguments[0])))
        if function is _Tensor.type and len(arguments) == 1 and not named:
            on_host = self.is_strict() and is_on_host(arguments[0])
            return function(*arguments).replace("torch.", "torch." if on_host else "torch.cuda.")
        if function is _Tensor.type and (legacy := legacy_types.named_by(arguments[-1])):
            function = _Tensor.to
            arguments = (arguments[0], GPU, legacy.on_cpu.dtype)
        if function is _Tensor.data_ptr and is_reachable(arguments[0]):
            addressed.append(arguments[0])
        if function is _Tensor.record_stream:
            return None
        if function is torch._C._nn._parse_to:
            return function(*arguments, **named)

        tensors = tensors_among(arguments, named)
        if self.is_strict():
            _raise_as_cuda_would(function, tensors, named)
        if function is _Tensor.pin_memory:
            return _mark_pinned(arguments[0].clone())
        wants_host = _result_is_on_host(function, arguments, named, tensors)

        # Make the call on the CPU, whichever device it names.
        if function is _Tensor.cuda:
            function = _Tensor.to
            arguments = arguments[:1]
            named = {}
        elif function is _Tensor.to:
            arguments = [CPU if _is_gpu(value) else value for value in arguments]
        if _is_gpu(named.get("device")) or (wants_host is False and _takes_a_device(function)):
            named = named | {"device": CPU}
        is_pinned = named.get("pin_memory")
        if is_pinned:
            named = named | {"pin_memory": False}
        result = _unfilled_if_huge(function, arguments, named)
        if result is None:
            result = self._call(function, arguments, named)
            if function in _UNINITIALIZED and result.is_floating_point():
                result.detach().fill_(math.nan)  # NaN shows an element that is never written.

        if is_pinned:
            return _mark_pinned(result)
        return result if wants_host is None else _placed(result, wants_host, tensors)


def _unfilled_if_huge(function: Any, arguments: Sequence[Any], named: dict[str, Any]) -> Any:
    """Return a new huge tensor of zeros without touching its memory, or None for any other call."""
    if function not in (*_UNINITIALIZED, *_ZEROS) or not ledger.may_skip_blocks():
        return None
    outline = function(*arguments, **named | {"device": "meta"})
    size = outline.untyped_storage().nbytes()
    if size <= MOST_FILLED_BYTES:
        return None
    flat = torch.frombuffer(mapped(size), dtype=outline.dtype)
    return flat.as_strided(outline.shape, outline.stride()).detach()


def _is_gpu(value: object) -> bool:
    """Return whether a `device` argument names a GPU, as a bare number does too."""
    is_named = isinstance(value, str | torch.device) and str(value).startswith("cuda")
    return is_named or type(value) is int


def _takes_a_device(function: Any) -> bool:
    """Return whether a function makes a tensor on the default device, as `torch.zeros` does."""
    return function in default_device._device_constructors()


def _result_is_on_host(
    function: Any, arguments: Sequence[Any], named: dict[str, Any], tensors: list[Any]
) -> bool | None:
    """Return whether a call's result belongs on the host, or None to leave it as it comes.

    A new tensor that is left alone counts as the GPU's, and a view stays with its base.
    """
    if function in (_Tensor.cuda, _Tensor.cpu):
        return function is _Tensor.cpu
    asked_device = named.get("device")
    if function in (_Tensor.to, _Tensor.type_as) and len(arguments) > 1:
        if isinstance(arguments[1], _Tensor):
            return is_on_host(arguments[1])
        if not isinstance(arguments[1], torch.dtype):
            asked_device = arguments[1]
    if asked_device is None and _takes_a_device(function):
        asked_device = default_device.CURRENT_DEVICE
    if asked_device is not None:
        return not _is_gpu(asked_device)
    on_host = all(map(is_on_host, tensors)) and (tensors or _takes_a_device(function))
    is_property = getattr(function, "__name__", "") == "__get__"
    return True if on_host and not is_property else None


def _placed(result: Any, on_host: bool, inputs: list[Any]) -> Any:
    """Return a call's result, marked as being on the host or on the GPU."""
    if not isinstance(result, _Tensor):
        if on_host:
            for tensor in tensors_in(result):
                mark_on_host(tensor)
        return result
    if is_on_host(result) == on_host or result.layout is not torch.strided:
        return result
    storage = result.untyped_storage()
    if any(tensor.untyped_storage() is storage for tensor in inputs):
        result = result.clone()  # A move between the devices is a copy.
    return mark_on_host(result) if on_host else result


def _raise_as_cuda_would(function: Any, tensors: list[Any], named: dict[str, Any]) -> None:
    """Raise the error that torch gives for this call on a real GPU, if it gives one."""
    if function in (_Tensor.numpy, _Tensor.__array__):
        if not (is_on_host(tensors[0]) or named.get("force")):
            raise TypeError("can't convert cuda:0 device type tensor to numpy; use .cpu() first")
    elif function is _Tensor.pin_memory and not is_on_host(tensors[0]):
        raise RuntimeError("cannot pin a tensor on the GPU; only dense CPU tensors can be pinned")
    elif function in _MATRIX_PRODUCTS and not (
        tensors[0].is_floating_point() or is_on_host(tensors[0])
    ):
        raise RuntimeError(f"CUDA has no matrix product for {tensors[0].dtype}")
    elif len(tensors) > 1 and _needs_one_device(getattr(function, "__name__", "")):
        # A single number on the host goes with anything.
        places = {
            is_on_host(tensor) for tensor in tensors if tensor.dim() or not is_on_host(tensor)
        }
        if len(places) > 1:
            raise RuntimeError(
                "Expected all tensors to be on the same device, but found cuda:0 and cpu"
            )


@cache
def _needs_one_device(name: str) -> bool:
    """Return whether the torch op of this name refuses tensors on different devices."""
    name = name.strip("_")
    packet = getattr(torch.ops.aten, name, None) if name.isidentifier() else None
    if not isinstance(packet, torch._ops.OpOverloadPacket) or name == "copy":
        return False
    tags = (tag for overload in packet.overloads() for tag in getattr(packet, overload).tags)
    return name in _NEED_ONE_DEVICE or torch.Tag.pointwise in tags
