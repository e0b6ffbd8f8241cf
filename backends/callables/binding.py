"""One callable, held against the API that it imitates: its arguments, and what it can do."""

import inspect
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ...reference.arrays import Shape
from ..base import LoadError, Unavailable, Unsupported
from ..native_runtime.errors import LibraryError
from .apis import REQUIRED, Api
from .array_kinds import KINDS

_INDICES = "max_pool_indices"
_ANY_NUMBER = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
_INTEGER = re.compile(r"(<class ')?int('>)?|.*Optional\[int\]|int \| None")
_SEVERAL = re.compile(r"(typing\.)?(tuple|list|sequence)\b[^|]*(\| None)?", re.IGNORECASE)


class Binding:
    """Raises LoadError if the signature does not fit. Making one calls the callable a few times."""

    def __init__(self, target: Callable[..., Any], api: Api) -> None:
        self.target, self.api, self.kind = target, api, KINDS[api.library]
        self.name: str = getattr(target, "__name__", type(target).__name__)
        self._parameters = self._named_parameters()
        annotations = {name: str(one.annotation) for name, one in self._parameters.items()}
        per_axis = [
            name for name, one in api.arguments.items() if one.per_axis and name in annotations
        ]
        self._integers = {name for name in per_axis if _INTEGER.fullmatch(annotations[name])}
        self._tuples = {name for name in per_axis if _SEVERAL.fullmatch(annotations[name])}
        self._find_out_forms(set(per_axis) - self._integers - self._tuples)
        self.ops = [api.op, *filter(self._has_variant, api.variants)]
        if self._works(f"{api.op}_backward"):
            self.ops += [f"{op}_backward" for op in self.ops if op != _INDICES]
        self.dtypes = ["float32", *["float16"] * self._works(dtype="float16")]

    def allows(self, op: str, p: Any, shapes: Sequence[Shape], dtype: str) -> bool:
        if dtype not in self.dtypes or not self.api.allows(p, shapes):
            return False
        return all(
            one.is_default(p)
            if name not in self._parameters
            else name not in self._integers or len(set(one.value(p))) == 1
            for name, one in self.api.arguments.items()
        )

    def call(self, op: str, arrays: Sequence[Any], p: Any) -> Any:
        forward, is_list = op.removesuffix("_backward"), self.api.op == "concat"
        flat = [*arrays[0], *arrays[1:]] if is_list else list(arrays)
        named = self.arguments(forward, p, flat[0].shape)

        def function(*inputs: Any) -> Any:
            given = [list(inputs)] if is_list else inputs
            is_class = inspect.isclass(self.target)
            result = self.target(**named)(*given) if is_class else self.target(*given, **named)
            return result[forward == _INDICES] if isinstance(result, tuple | list) else result

        try:
            with self.kind.running():
                if op == forward:
                    y = self.kind.unwrap(function(*map(self.kind.wrap, flat)))
                    return y.astype(np.int64) if op == _INDICES and y.dtype == np.int32 else y
                gradients = tuple(
                    map(self.kind.unwrap, self.kind.gradients(function, flat[:-1], flat[-1]))
                )
                return gradients[0] if len(gradients) == 1 and not is_list else gradients
        except NotImplementedError as error:
            raise Unsupported(str(error)) from error

    def arguments(self, op: str, p: Any, shape: Shape) -> dict[str, Any]:
        """Half of the calls leave out what has its default, as most callers do."""
        named = {}
        for name, one in self.api.arguments.items():
            own = self._parameters.get(name)
            is_spare = own and own.default == one.default and one.is_default(p) and sum(shape) % 2
            if own and not is_spare:
                value = one.value(p)
                is_one_number = one.per_axis and len(set(value)) == 1 and name not in self._tuples
                named[name] = value[0] if is_one_number else value
        for variant, (name, value) in self.api.variants.items():
            own = self._parameters.get(name)
            if own and (variant == op or own.default is own.empty):
                named[name] = value(p) if variant == op else None
        return named

    def spelled(self, op: str, p: Any, shapes: Sequence[Shape]) -> str:
        named = [
            f"{key}={one!r}"
            for key, one in self.arguments(op.removesuffix("_backward"), p, shapes[0]).items()
        ]
        arrays = (
            "xs" if self.api.op == "concat" else ["x", "a, b", "condition, a, b"][len(shapes) - 1]
        )
        if inspect.isclass(self.target):
            return f"{self.name}({', '.join(named)})({arrays})"
        return f"{self.name}({', '.join([arrays, *named])})"

    def left_out(self) -> Iterator[str]:
        if lacking := [name for name in self.api.arguments if name not in self._parameters]:
            yield f"it has no {' or '.join(lacking)}, so only the default"
        if self._integers and len(self.api.layout or "") > 3:
            yield f"one integer for all axes in {', '.join(sorted(self._integers))}"
        if f"{self.api.op}_backward" not in self.ops:
            yield "no gradient reaches its input"
        if _INDICES in self.api.variants and _INDICES not in self.ops:
            yield "it returns no indices"
        if "float16" not in self.dtypes:
            yield "it takes no float16"

    def _named_parameters(self) -> dict[str, inspect.Parameter]:
        """Those after the arrays. A builtin without a signature is taken to have the API's."""
        names = [*self.api.arguments, *(name for name, _ in self.api.variants.values())]
        theirs = {
            name: inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=object())
            for name in names
        }
        try:
            every = list(inspect.signature(self.target).parameters.values())
        except ValueError:
            return theirs
        arrays = 0 if inspect.isclass(self.target) else len(self.api.shapes)
        named = {one.name: one for one in every[arrays:] if one.kind not in _ANY_NUMBER}
        if not named and any(one.kind is one.VAR_KEYWORD for one in every):
            return theirs
        for name, one in named.items():
            if name not in names and one.default is one.empty:
                rule = f"{self.api.name} has only {', '.join(names) or 'its arrays'}"
                raise LoadError(f"{self.name} needs the argument {name!r}, and {rule}")
        for name, argument in self.api.arguments.items():
            if argument.default is REQUIRED and name not in named:
                raise LoadError(
                    f"{self.name} has no argument {name!r}, which {self.api.name} needs"
                )
        return named

    def _find_out_forms(self, unannotated: set[str]) -> None:
        """Code without annotations may take only integers, or only tuples."""
        if not unannotated:
            return
        as_integers = self._works()
        self._tuples |= unannotated
        as_tuples = self._works()
        if as_integers or not as_tuples:
            self._tuples -= unannotated
        if as_integers and not as_tuples:
            self._integers |= unannotated

    def _has_variant(self, op: str) -> bool:
        """Some take return_indices and ignore it, and some always return a pair."""
        if op == _INDICES:
            return self._works(op)
        return self.api.variants[op][0] in self._parameters

    def _works(self, op: str = "", dtype: str = "float32") -> bool:
        """Whether a plain call gives arrays of its dtype. The cases judge their values."""
        api = self.api
        arrays: list[Any] = [np.ones(shape, dtype) for shape in api.shapes]
        several = len(arrays) > 1 or api.op == "concat"
        dy = np.ones(api.sample.output_shape(api.shapes if several else api.shapes[0]), dtype)
        if api.op == "broadcast_where":
            arrays[0] = arrays[0] > 0
        arrays = [arrays] if api.op == "concat" else arrays
        try:
            got = self.call(op or api.op, [*arrays, dy] if "backward" in op else arrays, api.sample)
        except (Unavailable, LibraryError):
            raise
        except Exception:
            return False
        outputs = got if isinstance(got, tuple) else (got,)
        wanted = "int64" if op == _INDICES else dtype
        return bool(outputs) and all(str(getattr(one, "dtype", "")) == wanted for one in outputs)
