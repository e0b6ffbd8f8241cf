"""One callable, held against the API that it imitates: which calls it gets, and why no others."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from ...reference.arrays import Shape
from ..evidence.kinds import EXTENSION, TRITON, Kind
from .apis import REQUIRED, Sample
from .calls import INDICES, Call, Caller
from .promises import declared_forms
from .trials import Showed, Trial, try_out
from .usage import PLAIN, Usage


class Binding:
    """Making one gives the callable a few trial calls."""

    def __init__(self, caller: Caller) -> None:
        self.caller = caller
        self.api = api = caller.api
        self._left_out: dict[str, str] = {}  # a remark for each feature
        self._integers: set[str] = set()  # the sizes that must be one number for all axes
        self._tuples: set[str] = set()  # those that must be a tuple
        self._either: set[str] = set()  # those that it promises to take in both forms
        for kind in (*caller.promises.kernels, *caller.promises.backward_kernels):
            kind.is_required()  # so that the trials are watched
        self._usage = PLAIN  # that of the trials
        self._has_cpu_path = self._find_cpu_path()
        self._samples = self._find_out_forms()
        self._has_cpu_backward = self._has_cpu_path and self._find_cpu_backward()
        self.ops = [api.op, *filter(self._has_variant, api.variants)]
        if self._gets("the gradient", caller.promises.has_backward, f"{api.op}_backward"):
            self.ops += [f"{op}_backward" for op in self.ops if op != INDICES]
        self.dtypes = ["float32"]
        for dtype in sorted({"float16", *caller.promises.dtypes}):
            if self._gets(dtype, dtype in caller.promises.dtypes, api.op, dtype):
                self.dtypes.append(dtype)

    def allows(self, p: Any, shapes: Sequence[Shape], dtype: str) -> bool:
        return dtype in self.dtypes and self._can_express(p, shapes)

    def kernels(self, op: str) -> tuple[Kind, ...]:
        """A `backward` in plain code is reached through the forward kernel, if there is one."""
        promises = self.caller.promises
        if not op.endswith("_backward"):
            return promises.kernels
        return (promises.backward_kernels or promises.kernels) if promises.has_backward else ()

    def call_for(self, op: str, p: Any, shape: Shape, usage: Usage) -> Call:
        # torch's own lp_pool1d takes no tuple, whatever its annotation says.
        is_spelled_out = usage.with_options and (self.api.op, self.api.layout) != ("lp_pool", "BCW")
        tuples = self._tuples | self._either if is_spelled_out else self._tuples
        # The maxima that come beside the indices are judged too.
        with_indices = usage.with_options and INDICES in self.ops
        named = self.caller.arguments(INDICES if with_indices else op, p, tuples)
        # Half of the calls leave out what has its default, as most callers do.
        if sum(shape) % 2:
            for name, argument in self.api.arguments.items():
                if self._has_the_default(name) and argument.is_default(p):
                    del named[name]
        has_cpu_path = self._has_cpu_backward if op.endswith("_backward") else self._has_cpu_path
        return Call(named, usage._replace(on_the_cpu=usage.on_the_cpu and has_cpu_path))

    def remarks(self, chosen_dtypes: Collection[str] = ()) -> Iterator[str]:
        """Yield what the run will not try, each with its reason."""
        parameters, api = self.caller.parameters, self.api
        if lacking := [name for name in api.arguments if name not in parameters]:
            yield f"it has no {' or '.join(lacking)}, so only the default"
        if self.caller.through_kwargs:
            yield f"its **kwargs gets {', '.join(self.caller.through_kwargs)}"
        known = {*api.arguments, *(name for name, _ in api.variants.values())}
        if own := [name for name in parameters if name not in known]:
            yield f"{', '.join(own)} is never passed"
        if self._integers and len(api.layout or "") > 3:
            yield f"one integer for all axes in {', '.join(sorted(self._integers))}"
        if self._has_cpu_path:
            yield "half of its calls get tensors on the CPU, and the others on an emulated GPU"
        yield from (text for name, text in self._left_out.items() if name not in chosen_dtypes)

    def _find_cpu_path(self) -> bool:
        """Whether code that looks at the device also works, kernel and all, without a GPU."""
        caller = self.caller
        if not (caller.promises.asks_for_the_device and caller.kind.emulates()):
            return False
        # These run only on the emulated GPU, so their path for the CPU is a fallback.
        if {TRITON, EXTENSION}.intersection(
            caller.promises.kernels + caller.promises.backward_kernels
        ):
            return False
        samples = [sample for sample in self.api.samples if self._can_express(*sample)]
        on_the_cpu = Usage(on_the_cpu=True)
        trial = try_out(caller, samples, self.api.op, is_plain=True, usage=on_the_cpu)
        if trial.showed is Showed.WORKS:
            self._usage = on_the_cpu
        return trial.showed is Showed.WORKS

    def _find_cpu_backward(self) -> bool:
        """A `backward` may insist on the GPU where its `forward` does not."""
        trial = self._try(self._samples, f"{self.api.op}_backward")
        if trial.is_assertion:
            self._left_out["cpu"] = f"the gradient is not tested on the CPU: {trial.remark}"
        return not trial.is_assertion

    def _has_the_default(self, name: str) -> bool:
        default, own = self.api.arguments[name].default, self.caller.parameters.get(name)
        return own is not None and default is not REQUIRED and own.default == default

    def _can_express(self, p: Any, shapes: Sequence[Shape]) -> bool:
        return self.api.allows(p, shapes) and all(
            argument.is_default(p)
            if name not in self.caller.parameters
            else name not in self._integers or len(set(argument.value(p))) == 1
            for name, argument in self.api.arguments.items()
        )

    def _find_out_forms(self) -> list[Sample]:
        """Settle which sizes are integers and which tuples. Return the samples for other trials.

        The first of those is one on which a plain call works. If there is none, the list is empty.
        """
        undeclared = []
        for name, parameter in self.caller.parameters.items():
            if name in self.api.arguments and self.api.arguments[name].per_axis:
                forms = declared_forms(parameter)
                if len(forms) == 2 or (not forms and name in self.caller.promises.tuples):
                    self._either.add(name)
                elif forms:
                    (self._tuples if "tuple" in forms else self._integers).add(name)
                else:
                    undeclared.append(name)
        samples = [sample for sample in self.api.samples if self._can_express(*sample)]
        plain = self._try(samples, self.api.op, is_plain=True)
        if plain.showed is not Showed.WORKS and undeclared:
            plain = self._try(samples, self.api.op, tuples=undeclared, is_plain=True)
            if plain.showed is Showed.WORKS:
                self._tuples.update(undeclared)
                undeclared = []
        samples = samples[plain.sample :] if plain.showed is Showed.WORKS else []
        if len(self.api.layout or "") > 3:  # with one axis, a tuple would add no case
            self._try_tuples(samples, undeclared)
        return samples

    def _try_tuples(self, samples: list[Sample], names: list[str]) -> None:
        for name in names:
            trial = self._try(samples, self.api.op, tuples=[name])
            if trial.showed in (Showed.REFUSES, Showed.FAILS):
                self._left_out[name] = f"a tuple for {name} is not tested: {trial.remark}"
                # Code that takes no tuple for its kernel was written for integers throughout.
                if name == next(iter(self.api.arguments)):
                    self._integers.update(names)
                    return
                self._integers.add(name)

    def _has_variant(self, op: str) -> bool:
        name = self.api.variants[op][0]
        if name in self.caller.parameters:
            return self._gets(name, True, op)
        # Without the argument, some always return a pair.
        return op == INDICES and self._try(self._samples, op).showed is Showed.WORKS

    def _gets(self, feature: str, is_promised: bool, op: str, dtype: str = "float32") -> bool:
        """Whether the cases are to test a feature. They report a broken promise, and a crash."""
        trial = self._try(self._samples, op, dtype)
        if trial.showed is Showed.REFUSES or (trial.showed is Showed.FAILS and not is_promised):
            self._left_out[feature] = f"{feature} is not tested: {trial.remark}"
            return False
        return True

    def _try(
        self,
        samples: list[Sample],
        op: str,
        dtype: str = "float32",
        tuples: Sequence[str] = (),
        is_plain: bool = False,
    ) -> Trial:
        return try_out(
            self.caller, samples, op, dtype, {*self._tuples, *tuples}, is_plain, self._usage
        )
