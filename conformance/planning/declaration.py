"""What a backend's class declares (its ops, dtypes, layouts and profiles), and the user's filters.

Planning starts here: `declaration_of` reads the class, and `filtered` narrows the result to what
the user asked for. A profile is a set of answers to the questions on which correct systems differ.
A condition is a rule that picks cases, such as `padded and channels >= 8`.
"""

import inspect
import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ...backends import Backend
from ...backends.callables.adapter import Imitation
from ...backends.discovery import LoadError
from ...reference import InvalidParameter, Profile
from ...reference.arrays import ALL_DTYPES, LAYOUTS
from ...reference.errors import integer, one_of
from ...reference.profiles import PROFILES, as_profile
from ...reports.condition import Has
from ..ops.call_forms import PYTHON_SCALAR
from ..ops.case import Case
from ..ops.conditions import check_names
from ..ops.registry import import_installed, op_named
from ..ops.table import OPS
from ..ops.traits import FORMS, VIEWS
from .class_inspection import defined_ops, integers_in_supports, untested_warnings
from .selection import Conditions, Selection, as_flags, numbers_in, read_conditions, selection_for

# A user may give a filter as one value, as several, or not at all.
Names = str | Iterable[Any] | None


@dataclass(frozen=True)
class Filters:
    """The flags that narrow a run. An empty one leaves everything that the backend declares."""

    op: tuple[str, ...] = ()
    dtype: tuple[str, ...] = ()
    layout: tuple[str, ...] = ()
    profile: tuple[str, ...] = ()
    only: Conditions = ()
    skip: Conditions = ()

    def __post_init__(self) -> None:
        for name in self.op:
            op_named(name)
        for key, valid in (("dtype", ALL_DTYPES), ("layout", LAYOUTS)):
            for name in getattr(self, key):
                one_of(key, name, valid)

    @classmethod
    def of(cls, **names: Names) -> "Filters":
        """Build filters from what a user passed, with names for objects and no duplicates."""
        lists = {key: as_tuple(value) for key, value in names.items()}
        lists["dtype"] = tuple(map(dtype_name, lists.get("dtype", ())))
        lists["profile"] = tuple(
            getattr(profile, "name", profile) for profile in lists.get("profile", ())
        )
        for flag in ("only", "skip"):
            lists[flag] = read_conditions(flag, lists.get(flag, ()))
        return cls(**{key: tuple(dict.fromkeys(value)) for key, value in lists.items()})

    @property
    def chosen_dtypes(self) -> set[str]:
        """Return the dtypes that --dtype or --only asks for."""
        terms = (term for condition in self.only for term in condition.terms)
        traits = {trait for term in terms if isinstance(term, Has) for trait in term.traits}
        return traits.intersection(ALL_DTYPES).union(self.dtype)

    def as_text(self) -> dict[str, list[str]]:
        """Return the values of each flag that was given."""
        return {flag: list(map(str, values)) for flag, values in vars(self).items() if values}


@dataclass(frozen=True)
class Declaration:
    """What a backend offers, checked and filtered. It holds none of the backend's code."""

    name: str
    ops: tuple[str, ...]
    dtypes: tuple[str, ...]
    layouts: tuple[str, ...]
    profiles: tuple[Profile, ...]
    # By op, the conventions that its standard fixes. `profiles_of` applies them.
    settled: Mapping[str, Mapping[str, str]] = field(default_factory=dict, hash=False)
    views: tuple[str, ...] = ()  # the keys of VIEWS that it takes
    forms: dict[str, tuple[str, ...]] = field(default_factory=dict, hash=False)  # of FORMS, by op
    validates: bool = False  # whether it promises to refuse invalid calls
    max_cases: int | None = None
    max_work: int | None = None  # the run's limit on the elements that a case touches
    exclusive: bool = False  # whether only one worker may run it at a time
    hints: tuple[int, ...] = ()  # the numbers that `supports` and the conditions mention
    is_choosy: bool = False  # whether the backend overrides `supports`
    has_other_ops: bool = False  # whether the filters leave out some of the backend's ops
    # The "ops", "dtypes", "layouts" and "views" that the backend does not declare.
    absent: dict[str, list[str]] = field(default_factory=dict, hash=False)
    # For a backend that is made of plain callables, the name, op and layout of each.
    callables: tuple[tuple[str, str, str | None], ...] = ()
    untested: tuple[str, ...] = ()  # why code that looks like an op cannot be judged
    only: Conditions = ()
    skip: Conditions = ()

    @property
    def flags(self) -> str:
        """Return --only and --skip as they would be typed, or "" if there is neither."""
        return as_flags(self.only, self.skip)

    def selection(self, op: str) -> Selection:
        """Return --only and --skip as they apply to this op."""
        return selection_for(self.only, self.skip, op)

    def possible_choices(self, op: str) -> Iterator[tuple[str, str | None, str]]:
        """Yield each dtype, layout and profile that the conditions do not plainly rule out."""
        layouts = self.layouts_of(op) if OPS[op].family.has_layout else (None,)
        profiles = [profile.name for profile in self.profiles]
        for choice in itertools.product(self.dtypes_of(op), layouts, profiles):
            if not self.selection(op).rules_out(*choice, {*PROFILES, *profiles}):
                yield choice

    def is_selected(self, case: Case) -> bool:
        """Return whether the case meets every --only, and no --skip."""
        return not (self.only or self.skip) or self.selection(case.op).has(case)

    def dtypes_of(self, op: str) -> tuple[str, ...]:
        return tuple(dtype for dtype in self.dtypes if dtype in OPS[op].dtypes)

    def profiles_of(self, op: str) -> tuple[Profile, ...]:
        """Return the profiles, with each open choice settled where the op's standard settles it."""
        if not (settled := self.settled.get(op)):
            return self.profiles
        return tuple(
            replace(
                profile, **{key: settled[key] for key in settled if getattr(profile, key) == "any"}
            )
            for profile in self.profiles
        )

    def layouts_of(self, op: str) -> tuple[str, ...]:
        """Return the declared layouts that the op takes, which are none if it has no layout."""
        family = OPS[op].family
        return tuple(
            layout for layout in self.layouts if family.has_layout and layout in family.layouts
        )

    def without(self, lacked: Collection[tuple[str, str]]) -> "Declaration":
        """Return what is left if each op lacks the dtypes and layouts that are paired with it.

        If nothing would be left, all stays, so that the run shows the refusals.
        """

        def has(op: str, names: Sequence[str]) -> set[str]:
            return {name for name in names if (op, name) not in lacked}

        ops = tuple(op for op in self.ops if has(op, self.dtypes_of(op)))
        if not (lacked and ops):
            return self
        kept = set().union(*(has(op, self.dtypes_of(op) + self.layouts_of(op)) for op in ops))
        dtypes = tuple(dtype for dtype in self.dtypes if dtype in kept)
        layouts = tuple(layout for layout in self.layouts if layout in kept)
        absent = dict(self.absent)
        for key, left in (("ops", ops), ("dtypes", dtypes)):
            absent[key] = [*absent[key], *(name for name in getattr(self, key) if name not in left)]
        return replace(self, ops=ops, dtypes=dtypes, layouts=layouts, absent=absent, is_choosy=True)

    def case_limit(self, asked: int | None) -> int | None:
        """Return the lower of the backend's and the user's limit on cases, if there is any."""
        return min(filter(None, (self.max_cases, asked)), default=None)

    def plainest_traits(self, op: str) -> set[str]:
        """Return the names of the simplest dtype, layout, rank and profile that are declared.

        Shrinking moves any case towards these, so they say nothing about why a case fails.
        """
        simplest_profile = min(self.profiles, key=lambda profile: len(profile.differences()))
        layouts = self.layouts_of(op)[:1]
        ranks = (f"{len(layout) - 2}d" for layout in layouts)
        return {*self.dtypes_of(op)[:1], *layouts, *ranks, simplest_profile.name}

    def covers(self, case: Case) -> bool:
        """Return whether the case is declared and passes the filters. `supports` is not asked."""
        return (
            case.op in self.ops
            and case.dtype in self.dtypes
            and case.dtype in case.dtypes
            and case.layout in (None, *self.layouts)
            and case.p.profile in self.profiles_of(case.op)
            and (case.view is None or case.view.kind in self.views)
            and (case.form is None or case.form in self.forms.get(case.op, ()))
            and (self.validates or case.invalid is None)
            and (self.max_work is None or case.work <= self.max_work or case.has_huge_array)
            and self.is_selected(case)
        )


def as_tuple(value: Any) -> tuple[Any, ...]:
    """Return no value (None), one value or several as a tuple. A string is one value."""
    if value is None:
        return ()
    return tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)


def dtype_name(dtype: Any) -> str:
    return dtype if isinstance(dtype, str) else np.dtype(dtype).name


def declaration_of(backend: type[Backend]) -> Declaration:
    """Read what a backend's class declares. Raise LoadError if any of it is invalid."""
    if inspect.isfunction(inspect.getattr_static(backend, "supports")):
        raise LoadError(f"{backend.name}: supports() must be a @classmethod")
    try:
        dtypes = [
            one_of("dtypes", dtype_name(dtype), ALL_DTYPES) for dtype in as_tuple(backend.dtypes)
        ]
        layouts = [one_of("layouts", layout, LAYOUTS) for layout in as_tuple(backend.layouts)]
        profiles = _uniquely_named(map(as_profile, as_tuple(backend.profiles)))
        strided = backend.strided
        is_listed = isinstance(strided, Iterable)
        view_names = as_tuple(strided) if is_listed else VIEWS if strided else ()
        views = tuple(one_of("strided", name, VIEWS) for name in view_names)
        forms = [one_of("call_forms", name, FORMS) for name in as_tuple(backend.call_forms)]
        limit = None if backend.max_cases is None else integer("max_cases", backend.max_cases, 1)
    except (InvalidParameter, TypeError) as error:
        raise LoadError(f"{backend.name}: {error}") from None
    import_installed()
    ops = defined_ops(backend)
    return Declaration(
        name=str(backend.name),
        ops=ops,
        absent={
            "ops": [op for op in OPS if op not in ops],
            "dtypes": [dtype for dtype in ALL_DTYPES if dtype not in dtypes],
            "layouts": [layout for layout in LAYOUTS if layout not in layouts],
            "views": [name for name in VIEWS if name not in views],
        },
        dtypes=tuple(dtype for dtype in ALL_DTYPES if dtype in dtypes),
        layouts=tuple(layout for layout in LAYOUTS if layout in layouts),
        profiles=profiles,
        settled=backend._settled_choices,
        views=views,
        forms=_forms_by_op(backend, ops, forms),
        validates=bool(backend.validates),
        max_cases=limit,
        exclusive=bool(backend.exclusive),
        is_choosy=any("supports" in vars(base) for base in backend.__mro__ if base is not Backend),
        hints=integers_in_supports(backend),
        callables=_callables_of(backend),
        untested=tuple(untested_warnings(backend)),
    )


def _forms_by_op(
    backend: type[Backend], ops: Sequence[str], forms: Sequence[str]
) -> dict[str, tuple[str, ...]]:
    """Return each op's call forms. Those with an output need a method that has `out`."""
    if not forms:
        return {}
    with_out = [op for op in ops if "out" in inspect.signature(getattr(backend, op)).parameters]
    if set(forms) != {PYTHON_SCALAR} and not with_out:
        raise LoadError(f"{backend.name}: call_forms needs a method with the parameter `out`")
    return {
        op: tuple(form for form in forms if form == PYTHON_SCALAR or op in with_out)
        for op in ops
        if not OPS[op].backward
    }


def _callables_of(backend: type[Backend]) -> tuple[tuple[str, str, str | None], ...]:
    """Return the name, op and layout of each plain callable that the backend wraps."""
    if not issubclass(backend, Imitation):
        return ()
    return tuple(
        (binding.caller.name, binding.api.op, binding.api.layout) for binding in backend.bindings
    )


def everything(profiles: Iterable[str | Profile]) -> Declaration:
    """Return the declaration of a backend with these profiles and every op, dtype and layout."""
    import_installed()
    named = _uniquely_named(map(as_profile, profiles))
    return Declaration("the reference", tuple(OPS), ALL_DTYPES, LAYOUTS, named)


def _uniquely_named(profiles: Iterable[Profile]) -> tuple[Profile, ...]:
    """Return the profiles without repeats, adding a number where different ones share a name."""
    named: dict[str, Profile] = {}
    for profile in profiles:
        if named.setdefault(profile.name, profile) != profile:
            name = f"{profile.name}{len(named) + 1}"
            named[name] = replace(profile, name=name)
    return tuple(named.values())


def filtered(declared: Declaration, filters: Filters) -> Declaration:
    """Return the part of a declaration that the user's filters leave.

    Raise an error if a filter uses a name that means nothing for this backend.
    """

    def kept(names: Sequence[str], wanted: Collection[str]) -> tuple[str, ...]:
        return tuple(name for name in names if not wanted or name in wanted)

    profiles = {profile.name: profile for profile in declared.profiles}
    for name in filters.profile:
        one_of("profile", name, {**PROFILES, **profiles})
    for flag, conditions in (("--only", filters.only), ("--skip", filters.skip)):
        for condition in conditions:
            try:
                check_names(condition, declared.ops, {**PROFILES, **profiles})
            except ValueError as error:
                raise LoadError(f"{declared.name}: {flag}: {error}") from None
    numbers = numbers_in(filters.only + filters.skip)
    declared = replace(
        declared,
        ops=kept(declared.ops, filters.op),
        untested=() if filters.op else declared.untested,
        has_other_ops=kept(declared.ops, filters.op) != declared.ops,
        dtypes=kept(declared.dtypes, filters.dtype),
        layouts=kept(declared.layouts, filters.layout),
        profiles=tuple(profiles[name] for name in kept(list(profiles), filters.profile)),
        only=filters.only,
        skip=filters.skip,
        hints=tuple(sorted({*declared.hints, *(number for number in numbers if number > 0)})),
    )
    return _without_ruled_out_choices(declared) if declared.flags else declared


def _without_ruled_out_choices(declared: Declaration) -> Declaration:
    """Drop the dtypes, layouts and profiles that --only and --skip plainly rule out."""
    choices = (choice for op in declared.ops for choice in declared.possible_choices(op))
    possible = {name for choice in choices for name in choice}
    if not possible:
        return declared
    return replace(
        declared,
        dtypes=tuple(dtype for dtype in declared.dtypes if dtype in possible),
        layouts=tuple(layout for layout in declared.layouts if layout in possible),
        profiles=tuple(profile for profile in declared.profiles if profile.name in possible),
    )
