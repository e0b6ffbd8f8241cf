"""Implements Triton's block pointers (`tl.make_block_ptr`) for its interpreter.

Triton 3.9 has dropped them, and kernels still use them. Here each load or store through one becomes
an ordinary masked access, which the emulation checks like any other.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import triton.language as tl


@dataclass(frozen=True)
class BlockPointer:
    """What `tl.make_block_ptr` returns. The fields are that function's arguments."""

    base: Any
    shape: Sequence[Any]
    strides: Sequence[Any]
    offsets: Sequence[Any]
    block_shape: Sequence[Any]
    order: Sequence[Any]

    @property
    def type(self) -> Any:
        return self.base.type

    @property
    def dtype(self) -> Any:
        return self.base.dtype

    def advance(self, offsets: Any) -> "BlockPointer":
        steps = zip(_as_list(self.offsets), _as_list(offsets), strict=True)
        return replace(self, offsets=[offset + step for offset, step in steps])

    def load(self, **options: Any) -> Any:
        return tl.load(self, **options)

    def store(self, value: Any, **options: Any) -> None:
        tl.store(self, value, **options)

    def lanes(self, checked_axes: Any) -> tuple[Any, Any]:
        """Return a block of plain pointers, and a mask that keeps them inside on `checked_axes`."""
        sizes = [int(getattr(size, "value", size)) for size in _as_list(self.block_shape)]
        pointers, mask = self.base, tl.full(sizes, True, tl.int1)
        axes = zip(
            _as_list(self.shape), _as_list(self.strides), _as_list(self.offsets), strict=True
        )
        for axis, (length, stride, offset) in enumerate(axes):
            along = tuple(
                slice(None) if other_axis == axis else None for other_axis in range(len(sizes))
            )
            indices = (tl.arange(0, sizes[axis]).to(tl.int64) + offset)[along]
            pointers = pointers + indices * stride
            if axis in _as_list(checked_axes):
                mask = mask & (indices >= 0) & (indices < length)
        return pointers, mask


def _as_list(values: Any) -> list[Any]:
    """Return a kernel's tuple as a list. A single value stands for a tuple of one."""
    values = values.value if isinstance(values, tl.constexpr) else values
    return list(values) if isinstance(values, tuple | list | tl.tuple) else [values]


def replacements(load: Callable[..., Any], store: Callable[..., Any]) -> dict[str, Any]:
    """Return, by name, the functions to put into `tl` so that it knows block pointers.

    `load` and `store` are the interpreter's own, which take plain pointers.
    """

    def load_any(pointer: Any, *arguments: Any, **named: Any) -> Any:
        if not isinstance(pointer, BlockPointer):
            return load(pointer, *arguments, **named)
        pointers, mask = pointer.lanes(named.get("boundary_check") or ())
        return load(pointers, mask, math.nan if named.get("padding_option") == "nan" else 0)

    def store_any(pointer: Any, value: Any, *arguments: Any, **named: Any) -> Any:
        if not isinstance(pointer, BlockPointer):
            return store(pointer, value, *arguments, **named)
        pointers, mask = pointer.lanes(named.get("boundary_check") or ())
        return store(pointers, value, mask)

    return {
        "make_block_ptr": BlockPointer,
        "advance": lambda base, offsets: base.advance(offsets),
        "load": load_any,
        "store": store_any,
    }
