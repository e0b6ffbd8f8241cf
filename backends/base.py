"""The class that every backend derives from.

A backend is the code under test, as a class with a method for each op. The suite reads the class's
attributes to decide which cases to send it.
"""

from collections.abc import Callable, Mapping, Sequence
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
    """The base class of all backends. docs/backends.md describes each attribute.

    A subclass implements an op by defining a method with the op's name.
    """

    name: ClassVar[str] = "backend"
    dtypes: ClassVar[Sequence[str]] = ("float32",)
    layouts: ClassVar[Sequence[str]] = ("BCHW",)
    profiles: ClassVar[Sequence[str | Profile]] = ("canonical",)
    strided: ClassVar[bool | Sequence[str]] = False
    call_forms: ClassVar[Sequence[str]] = ()
    validates: ClassVar[bool] = False
    sources: ClassVar[Sequence[str] | None] = None
    max_cases: ClassVar[int | None] = None
    exclusive: ClassVar[bool] = False
    # By op, the conventions that a standard settles there, though its profile leaves them open.
    _settled_choices: ClassVar[Mapping[str, Mapping[str, str]]] = {}

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "name" not in vars(cls):
            cls.name = cls.__name__.lower()

    def __init__(self, **options: Any) -> None:
        if options:
            raise TypeError(f"{self.name} has no option {next(iter(options))!r}")

    @classmethod
    def supports(cls, op: str, p: Any, shapes: tuple[Shape, ...], dtype: str) -> bool:
        """Return whether to test a case. `shapes` are those of the forward op's arrays."""
        return True

    def empty(self, shape: int | Sequence[int], dtype: DTypeLike) -> Array:
        """Return an uninitialised array for an op's output.

        Under test the array is filled with poison, which shows unwritten elements, and lies between
        guards, which show out-of-bounds accesses.
        """
        element_type = as_dtype(dtype) if isinstance(dtype, str) else np.dtype(dtype)
        allocator = hooks.arena() or np
        return allocator.empty(shape, element_type)

    def environment(self) -> dict[str, str]:
        """Return the library versions and the device, which the certificate shows."""
        return {}

    def close(self) -> None:
        """Release what `__init__` acquired."""

    @classmethod
    def _for_options(cls, options: Mapping[str, Any]) -> type["Backend"]:
        """Return the class to test, if these options for `__init__` change what it declares."""
        return cls

    @classmethod
    def _on_its_device(cls) -> AbstractContextManager[Any]:
        """Return the context that the suite enters around each call of an op.

        If the adapter's code needs a GPU and none is in use, the context provides an emulated one.
        """
        return around_adapter(cls.__module__)

    @classmethod
    def _kernel_kinds(cls, op: str, p: Any, shapes: Sequence[Shape]) -> tuple[Kind, ...]:
        """Return the kinds of kernel, such as Triton's, that this call must be seen to launch.

        A right answer without a launch is a fallback, and no pass. Plain Python has no kinds.
        """
        return kinds_of_op(cls.__mro__[:-1], op)

    def _can_state(self, op: str, p: Any, make_arrays: Callable[[], Sequence[Array]]) -> bool:
        """Return whether this instance's version of its standard has a call that `supports` takes.

        `make_arrays` returns zeros with the shapes and dtypes of the call's arrays.
        """
        return True

    def _may_lack(self, op: str) -> bool:
        """Return whether only a call can show which dtypes and layouts of an op it has, if any.

        That is so behind a standard interface, whose implementations each cover a part of it.
        """
        return False

    def _compiles_slowly(self) -> bool:
        """Return whether its calls so far, or its options, show that each new call is costly."""
        return False

    def _standalone(
        self, op: str, names: Sequence[str], arrays: Sequence[Array], p: Any, usage: int
    ) -> str:
        """Return Python that makes the call without poolcert, or "" if there is none.

        The code finds `np`, and the arrays under their `names`. It leaves the answer in `got`.
        """
        return ""
