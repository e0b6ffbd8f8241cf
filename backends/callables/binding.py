"""Settles which calls a callable under test gets, given the API that it imitates.

Two sources decide. Its "promises" are what its source declares, such as a `backward` or a dtype.
Trial calls show what else works. The "form" of a size is how it is passed: as one integer for all
axes, or as a tuple. A usage is a way to call, such as under `no_grad`, which a case's seed picks.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from ... import reference
from ...reference.arrays import Shape
from ..evidence.kinds import EXTENSION, TRITON, Kind
from . import features
from .api_model import REQUIRED, Sample
from .calls import Call, Caller
from .promises import declared_forms, may_be_a_number
from .trials import Outcome, Trial, try_out
from .usage import PLAIN, Usage

# Trials of several dtypes often fail with one message, but for the dtype's name in it.
_DTYPE_NAME = re.compile(
    r"\b(b?f(loat|p)?\d+|u?i(nt)?\d+|bool|half|double|char|byte|int|long)\b", re.I
)


class Binding:
    """A callable paired with an API: the ops and dtypes that it gets, and why it gets no others.

    Making a Binding gives the callable a few trial calls.
    """

    def __init__(self, caller: Caller) -> None:
        self.caller = caller
        self.api = api = caller.api
        self._left_out: dict[str, str] = {}  # for each untested feature, a remark on why
        self._integers: set[str] = set()  # the sizes that must be one number for all axes
        self._tuples: set[str] = set()  # the sizes that must be a tuple
        self._both_forms: set[str] = set()  # the sizes that it promises to take either way
        for kind in (*caller.promises.kernels, *caller.promises.backward_kernels):
            kind.is_required()  # This starts the watcher, so the trials' launches are seen.
        # For each argument that it lacks, what it does instead, where an API has several readings.
        self._readings: dict[str, str] = {}
        self._first_dtype, *other_dtypes = features.dtypes_of(api)
        self._usage = PLAIN  # how the trial calls are made
        self._has_cpu_path = self._works_on_the_cpu()
        self._settle_readings()
        self._samples = self._settle_forms()
        self._has_cpu_backward = self._has_cpu_path and self._backward_accepts_the_cpu()
        self.ops = [api.op, *filter(self._has_variant, api.variants)]
        has_backward = caller.promises.has_backward
        # Autograd does not let a call overwrite an input whose gradient is wanted.
        may_have_gradient = hasattr(reference, f"{api.op}_backward") and not api.is_in_place
        if may_have_gradient and self._should_test(
            "the gradient", self._try(self._samples, f"{api.op}_backward"), has_backward
        ):
            self.ops += [f"{op}_backward" for op in self.ops if op != api.indices]
        dtypes = sorted({*other_dtypes, *caller.promises.dtypes})
        self.dtypes = [self._first_dtype, *filter(self._takes_dtype, dtypes)]
        self.forms = list(features.OUT_FORMS if caller.has_out else ())
        if api.takes_a_number and self._takes_a_number():
            self.forms.append(features.PYTHON_SCALAR)

    def allows(self, p: Any, shapes: Sequence[Shape], dtype: str) -> bool:
        """Return whether the callable can be given a case."""
        return dtype in self.dtypes and self._can_express(p, shapes)

    def kernels(self, op: str) -> tuple[Kind, ...]:
        """Return the kinds of kernel of which a call of `op` has to show a launch.

        A `backward` without a kernel of its own is reached through the forward kernel, if there is
        one. A gradient that autograd derives has no kernel to show.
        """
        promises = self.caller.promises
        if not op.endswith("_backward"):
            return promises.kernels
        return (promises.backward_kernels or promises.kernels) if promises.has_backward else ()

    def call_for(self, op: str, p: Any, shape: Shape, usage: Usage) -> Call:
        """Return the arguments and the usage with which to call the callable for a case."""
        # torch's own lp_pool1d takes no tuple, whatever its annotation says.
        prefers_tuples = usage.with_options and (self.api.op, self.api.layout) != ("lp_pool", "BCW")
        tuples = self._tuples | self._both_forms if prefers_tuples else self._tuples
        # The maxima that come beside the indices are judged too.
        indices = self.api.indices if usage.with_options else None
        named = self.caller.arguments(indices if indices and indices in self.ops else op, p, tuples)
        # Half of the calls leave out what has its default, as most callers do.
        if sum(shape) % 2:
            for name, argument in self.api.arguments.items():
                if self._has_the_default(name) and argument.is_default(p, [shape]):
                    del named[name]
        has_cpu_path = self._has_cpu_backward if op.endswith("_backward") else self._has_cpu_path
        return Call(named, usage._replace(on_the_cpu=usage.on_the_cpu and has_cpu_path))

    def remarks(self, chosen_dtypes: Collection[str] = ()) -> Iterator[str]:
        """Yield a phrase for each thing that limits or shapes the run's calls, with its reason.

        `chosen_dtypes` are those that the user asked for, which are tested whatever the trials
        showed.
        """
        parameters = self.caller.parameters
        api = self.api
        if lacking := [
            name for name in api.arguments if name not in (*parameters, *self._readings)
        ]:
            yield f"it has no {' or '.join(lacking)}, so only the default"
        for name, reading in self._readings.items():
            yield f"it has no {name}, and {reading}"
        if self.caller.through_kwargs:
            yield f"its **kwargs gets {', '.join(self.caller.through_kwargs)}"
        known = {"out"} if self.caller.has_out else set()
        known |= {*api.arguments, *(name for name, _ in api.variants.values())}
        if unknown := [name for name in parameters if name not in known]:
            yield f"{', '.join(unknown)} is never passed"
        if self._integers and self._has_several_window_axes():
            how = "one integer for all axes" if api.layout else "one axis at a time"
            yield f"{how} in {', '.join(sorted(self._integers))}"
        if self._has_cpu_path:
            yield "half of its calls get tensors on the CPU, and the others on an emulated GPU"
        by_reason: dict[str, list[str]] = {}
        for feature, reason in self._left_out.items():
            if feature not in chosen_dtypes:
                by_reason.setdefault(_DTYPE_NAME.sub("#", reason), []).append(feature)
        for untested in by_reason.values():
            verb = "are" if untested[1:] else "is"
            yield f"{', '.join(untested)} {verb} not tested: {self._left_out[untested[0]]}"

    def _has_several_window_axes(self) -> bool:
        return len(self.api.layout or "") > len("BCW") or isinstance(
            self.api.sample, reference.Reduce
        )

    def _settle_readings(self) -> None:
        """Settle what the callable does for each argument that it lacks, by its answer's shape."""
        arguments = self.api.arguments
        lacking = [
            name
            for name in arguments
            if arguments[name].readings and name not in self.caller.parameters
        ]
        if not lacking:
            return
        samples = list(self.api.samples)
        trial = self._try(samples, self.api.op, until_it_works=True)
        shapes = samples[trial.sample].shapes
        passed = self.caller.arguments(self.api.op, samples[trial.sample].p, ())
        # These calls look alike to the callable, and have the shape that it gave.
        fitting = [
            p
            for p, other_shapes in samples
            if other_shapes == shapes and p.output_shape_for(shapes) == trial.shape
            if self.caller.arguments(self.api.op, p, ()) == passed
        ]
        for name in lacking:
            readings = arguments[name].readings
            held = (
                words for words, holds in readings.items() for p in fitting[:1] if holds(p, shapes)
            )
            if trial.outcome is Outcome.WORKS and (reading := next(held, None)):
                self._readings[name] = reading

    def _works_on_the_cpu(self) -> bool:
        """Return whether code that looks at the device also runs, kernel and all, without a GPU.

        If so, the later trial calls are made on the CPU too.
        """
        caller = self.caller
        if not (caller.promises.asks_for_the_device and caller.kind.emulates()):
            return False
        # These kernels run only on the emulated GPU, so any path for the CPU is a fallback.
        kernels = caller.promises.kernels + caller.promises.backward_kernels
        if {TRITON, EXTENSION}.intersection(kernels):
            return False
        samples = [sample for sample in self.api.samples if self._can_express(*sample)]
        on_the_cpu = Usage(on_the_cpu=True)
        trial = try_out(
            caller, samples, self.api.op, self._first_dtype, until_it_works=True, usage=on_the_cpu
        )
        if trial.outcome is Outcome.WORKS:
            self._usage = on_the_cpu
        return trial.outcome is Outcome.WORKS

    def _backward_accepts_the_cpu(self) -> bool:
        """Return False if the `backward` fails an `assert` on the CPU, where `forward` works."""
        trial = self._try(self._samples, f"{self.api.op}_backward")
        if trial.is_assertion:
            self._left_out["the gradient on the CPU"] = trial.remark
        return not trial.is_assertion

    def _has_the_default(self, name: str) -> bool:
        """Return whether the callable gives an argument the same default as the API does."""
        default = self.api.arguments[name].default
        parameter = self.caller.parameters.get(name)
        if parameter is None or default is REQUIRED:
            return False
        # Where torch's functions have None, its aten ops have an empty list.
        is_empty_list = self.api.is_aten and parameter.default in ((), [])
        return bool(parameter.default == default or (default is None and is_empty_list))

    def _can_express(self, p: Any, shapes: Sequence[Shape]) -> bool:
        """Return whether the API has this call, and the callable's arguments can describe it."""
        if not self.api.allows(p, shapes):
            return False
        for name, argument in self.api.arguments.items():
            if name in self._readings:
                if not argument.readings[self._readings[name]](p, shapes):
                    return False
            elif name not in self.caller.parameters:
                if not argument.is_default(p, shapes):
                    return False
            elif name in self._integers and len(set(argument.value(p))) != 1:
                return False
        return True

    def _settle_forms(self) -> list[Sample]:
        """Settle which sizes are integers and which tuples, and return samples for later trials.

        The first sample returned is one on which a plain call works. If there is none, the list is
        empty.
        """
        undeclared = []
        for name, parameter in self.caller.parameters.items():
            if name in self.api.arguments and self.api.arguments[name].per_axis:
                is_one_number = self.api.arguments[name].is_one_number
                forms = {"tuple"} if self.api.is_aten else declared_forms(parameter)
                if is_one_number:
                    forms = {"integer"}
                if len(forms) == 2 or (not forms and name in self.caller.promises.tuples):
                    self._both_forms.add(name)
                elif "tuple" in forms:
                    self._tuples.add(name)
                elif "integer" in forms:
                    self._integers.add(name)
                else:
                    undeclared.append(name)
        samples = [sample for sample in self.api.samples if self._can_express(*sample)]
        plain = self._try(samples, self.api.op, until_it_works=True)
        if plain.outcome is not Outcome.WORKS and undeclared:
            plain = self._try(samples, self.api.op, tuples=undeclared, until_it_works=True)
            if plain.outcome is Outcome.WORKS:
                self._tuples.update(undeclared)
                undeclared = []
        samples = samples[plain.sample :] if plain.outcome is Outcome.WORKS else []
        if self._has_several_window_axes():  # With one axis, a tuple would add no case.
            self._try_tuples(samples, undeclared)
        return samples

    def _try_tuples(self, samples: list[Sample], names: list[str]) -> None:
        """Try a tuple for each named size, and note the sizes that take only an integer."""
        for name in names:
            trial = self._try(samples, self.api.op, tuples=[name])
            if trial.outcome in (Outcome.REFUSES, Outcome.FAILS):
                self._left_out[f"a tuple for {name}"] = trial.remark
                # Code that takes no tuple for its kernel was written for integers throughout.
                if name == next(iter(self.api.arguments)):
                    self._integers.update(names)
                    return
                self._integers.add(name)

    def _has_variant(self, op: str) -> bool:
        """Return whether to test an op that the API does through one more argument."""
        name = self.api.variants[op][0]
        if name in self.caller.parameters:
            return self._should_test(name, self._try(self._samples, op), is_promised=True)
        # Some callables have no `return_indices`, and always return the indices too.
        return op == self.api.indices and self._try(self._samples, op).outcome is Outcome.WORKS

    def _takes_dtype(self, dtype: str) -> bool:
        promises = self.caller.promises
        is_promised = dtype in promises.dtypes
        if (
            dtype in features.WIDER_THAN_FLOAT32
            and promises.computes_in_float32
            and not is_promised
        ):
            self._left_out[dtype] = "it says that it computes in float32"
            return False
        return self._should_test(dtype, self._try(self._samples, self.api.op, dtype), is_promised)

    def _takes_a_number(self) -> bool:
        """Return whether to pass the last operand as a Python number too."""
        operand = self.caller.last_operand
        is_promised = operand is not None and (
            operand.name in self.caller.promises.tested or may_be_a_number(operand)
        )
        samples = [Sample(p, [*shapes[:-1], ()]) for p, shapes in self._samples]
        return self._should_test("a Python number", self._try(samples, self.api.op), is_promised)

    def _should_test(self, feature: str, trial: Trial, is_promised: bool) -> bool:
        """Return whether the cases are to test a feature, given its trial call.

        A feature is left out if it is refused, or if it fails and was never promised. A broken
        promise and a crash stay in, so that the cases report them.
        """
        if trial.outcome is Outcome.REFUSES or (trial.outcome is Outcome.FAILS and not is_promised):
            self._left_out[feature] = trial.remark
            return False
        return True

    def _try(
        self,
        samples: list[Sample],
        op: str,
        dtype: str = "",
        tuples: Sequence[str] = (),
        until_it_works: bool = False,
    ) -> Trial:
        """Make trial calls with the forms that are settled so far, and with `tuples` as tuples."""
        return try_out(
            self.caller,
            samples,
            op,
            dtype or self._first_dtype,
            {*self._tuples, *tuples},
            until_it_works,
            self._usage,
        )
