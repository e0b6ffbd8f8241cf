"""The class that every backend derives from."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, ClassVar

import numpy as np
from numpy.typing import DTypeLike

from ..reference import Profile
from ..reference.arrays import Array, Shape, as_dtype
from . import hooks
from .emulation.surroundings import around_adapter
from .evidence.holdings import kinds_of_op
from .evidence.kinds import Kind


class Backend:
    """Implements the ops whose methods it defines. docs/backends.md describes each attribute."""

    name: ClassVar[str] = "backend"
    dtypes: ClassVar[Sequence[str]] = ("float32",)
    layouts: ClassVar[Sequence[str]] = ("BCHW",)
    profiles: ClassVar[Sequence[str | Profile]] = ("canonical",)
    strided: ClassVar[bool] = False
    validates: ClassVar[bool] = False
    sources: ClassVar[Sequence[str] | None] = None
    max_cases: ClassVar[int | None] = None
    exclusive: ClassVar[bool] = False

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "name" not in vars(cls):
            cls.name = cls.__name__.lower()

    def __init__(self, **options: Any) -> None:
        if options:
            raise TypeError(f"{self.name} has no option {next(iter(options))!r}")

    @classmethod
    def supports(cls, op: str, p: Any, shapes: tuple[Shape, ...], dtype: str) -> bool:
        """Whether a case is in scope. `shapes` are those of the forward op's arrays."""
        return True

    def empty(self, shape: int | Sequence[int], dtype: DTypeLike) -> Array:
        """An output buffer. Under test it is poisoned, and lies between guards."""
        kind = as_dtype(dtype) if isinstance(dtype, str) else np.dtype(dtype)
        return (hooks.arena() or np).empty(shape, kind)

    def environment(self) -> dict[str, str]:
        """The versions and the device, for the certificate."""
        return {}

    def close(self) -> None:
        """Release what `__init__` acquired."""

    @classmethod
    def _on_its_device(cls) -> AbstractContextManager[Any]:
        """Surrounds each call of a method, and shows code for a GPU an emulated one if need be."""
        return around_adapter(cls.__module__)

    @classmethod
    def _kernel_kinds(cls, op: str, p: Any, shapes: Sequence[Shape]) -> tuple[Kind, ...]:
        """The kinds of kernel that this call has to show a launch of. Empty for plain code."""
        return kinds_of_op(cls.__mro__[:-1], op)
