"""What a backend's class declares, narrowed by the user's filters."""

import inspect
import itertools
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ...backends import Backend
from ...backends.callables.adapter import Imitation
from ...backends.discovery import LoadError
from ...reference import InvalidParameter, Profile
from ...reference.arrays import ALL_DTYPES, LAYOUTS
from ...reference.errors import integer, nearest, one_of
from ...reference.profiles import PROFILES, as_profile
from ...reports.condition import Has
from ..ops.case import Case
from ..ops.conditions import check_names
from ..ops.registry import import_installed, op_named
from ..ops.table import OPS
from ..ops.traits import VIEWS
from .selection import Conditions, Selection, as_flags, numbers_in, read_conditions, selection_for

Names = str | Iterable[Any] | None

_AFFIXES = re.compile(r"[123]d|forward|_")  # as in max_pool2d_forward
_GRADIENT = re.compile(r"(.*pool.*_)?(backward|bwd|grad|gradient)")


@dataclass(frozen=True)
class Filters:
    """Empty means everything that the backend declares."""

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
        lists = {key: as_tuple(value) for key, value in names.items()}
        lists["dtype"] = tuple(map(dtype_name, lists.get("dtype", ())))
        lists["profile"] = tuple(getattr(one, "name", one) for one in lists.get("profile", ()))
        for flag in ("only", "skip"):
            lists[flag] = read_conditions(flag, lists.get(flag, ()))
        return cls(**{key: tuple(dict.fromkeys(value)) for key, value in lists.items()})

    @property
    def chosen_dtypes(self) -> set[str]:
        """Those that --dtype or --only asks for."""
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
    strided: bool = False
    validates: bool = False
    max_cases: int | None = None
    max_work: int | None = None  # the run's limit, and not the backend's
    exclusive: bool = False
    hints: tuple[int, ...] = ()  # the numbers that `supports` and the conditions mention
    is_choosy: bool = False  # it has a `supports` of its own
    has_other_ops: bool = False  # which the filters leave out
    absent: dict[str, list[str]] = field(default_factory=dict, hash=False)  # as in a Result
    callables: tuple[tuple[str, str, str | None], ...] = ()  # each one's name, op and layout
    untested: tuple[str, ...] = ()  # why code that looks like an op cannot be judged
    only: Conditions = ()
    skip: Conditions = ()

    @property
    def flags(self) -> str:
        """--only and --skip as they would be typed. Empty if there is neither."""
        return as_flags(self.only, self.skip)

    def selection(self, op: str) -> Selection:
        return selection_for(self.only, self.skip, op)

    def possible_choices(self, op: str) -> Iterator[tuple[str, str | None, str]]:
        """Yield each dtype, layout and profile that the conditions do not plainly rule out."""
        layouts = self.layouts if OPS[op].family.has_layout else (None,)
        profiles = [profile.name for profile in self.profiles]
        for choice in itertools.product(self.dtypes_of(op), layouts, profiles):
            if not self.selection(op).rules_out(*choice, {*PROFILES, *profiles}):
                yield choice

    def is_selected(self, case: Case) -> bool:
        """Whether the case meets every --only, and no --skip."""
        return not (self.only or self.skip) or self.selection(case.op).has(case)

    def dtypes_of(self, op: str) -> tuple[str, ...]:
        return tuple(dtype for dtype in self.dtypes if dtype in OPS[op].dtypes)

    def case_limit(self, asked: int | None) -> int | None:
        return min(filter(None, (self.max_cases, asked)), default=None)

    def plainest_traits(self, op: str) -> set[str]:
        """Those of the simplest case. Any case may have them, so they tell no cases apart."""
        profile = min(self.profiles, key=lambda one: len(one.differences()))
        ranks = (f"{len(layout) - 2}d" for layout in self.layouts[:1])
        return {*self.dtypes_of(op)[:1], *self.layouts[:1], *ranks, profile.name}

    def covers(self, case: Case) -> bool:
        return (
            case.op in self.ops
            and case.dtype in self.dtypes
            and case.dtype in case.dtypes
            and case.layout in (None, *self.layouts)
            and case.p.profile in self.profiles
            and (self.strided or case.view is None)
            and (self.validates or case.invalid is None)
            and (self.max_work is None or case.work <= self.max_work)
            and self.is_selected(case)
        )


def as_tuple(value: Any) -> tuple[Any, ...]:
    if value is None:
        return ()
    return tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)


def dtype_name(dtype: Any) -> str:
    return dtype if isinstance(dtype, str) else np.dtype(dtype).name


def declaration_of(backend: type[Backend]) -> Declaration:
    if inspect.isfunction(inspect.getattr_static(backend, "supports")):
        raise LoadError(f"{backend.name}: supports() must be a @classmethod")
    try:
        dtypes = [one_of("dtypes", dtype_name(one), ALL_DTYPES) for one in as_tuple(backend.dtypes)]
        layouts = [one_of("layouts", one, LAYOUTS) for one in as_tuple(backend.layouts)]
        profiles = _uniquely_named(map(as_profile, as_tuple(backend.profiles)))
        limit = None if backend.max_cases is None else integer("max_cases", backend.max_cases, 1)
    except (InvalidParameter, TypeError) as error:
        raise LoadError(f"{backend.name}: {error}") from None
    import_installed()
    ops = _methods(backend)
    known = {"ops": (OPS, ops), "dtypes": (ALL_DTYPES, dtypes), "layouts": (LAYOUTS, layouts)}
    known["views"] = (VIEWS, list(VIEWS) if backend.strided else [])
    return Declaration(
        name=str(backend.name),
        ops=ops,
        absent={
            key: [one for one in every if one not in own] for key, (every, own) in known.items()
        },
        dtypes=tuple(dtype for dtype in ALL_DTYPES if dtype in dtypes),
        layouts=tuple(layout for layout in LAYOUTS if layout in layouts),
        profiles=profiles,
        strided=bool(backend.strided),
        validates=bool(backend.validates),
        max_cases=limit,
        exclusive=bool(backend.exclusive),
        is_choosy=any("supports" in vars(base) for base in backend.__mro__ if base is not Backend),
        hints=_integers_in_supports(backend),
        callables=tuple(
            (binding.caller.name, binding.api.op, binding.api.layout)
            for binding in (backend.bindings if issubclass(backend, Imitation) else ())
        ),
        untested=tuple(_untested(backend)),
    )


def _untested(backend: type[Backend]) -> Iterator[str]:
    if issubclass(backend, Imitation):
        for name in backend.passed_over:
            yield (
                f"{name} looks like a pool, and was not tested: certify each one by its name, "
                f"as in FILE:{name}"
            )
        return
    for plural, names in (("dtypes", ALL_DTYPES), ("layouts", LAYOUTS)):
        misnamed = getattr(backend, plural[:-1], None)
        is_unset = getattr(backend, plural) is getattr(Backend, plural)
        if (
            is_unset
            and isinstance(misnamed, tuple | list)
            and any(one in names for one in map(str, misnamed))
        ):
            yield f"its {plural[:-1]} list was not tested: the attribute is called {plural}"
    public = (name for name in dir(backend) if callable(getattr(backend, name, None)))
    inherited = (name for base in backend.__mro__ if _is_built_in(base) for name in dir(base))
    called = _called_by_methods(backend)
    unknown = sorted({name for name in public if name[0] != "_"}.difference(OPS, inherited, called))
    for name in filter(_GRADIENT.fullmatch, unknown):
        yield f"the method {name} was not tested: a gradient is named as in avg_pool_backward"
    if unknown:
        for failure in import_installed():
            yield f"{', '.join(unknown)} may be an op that was not tested, since {failure}"


def everything(profiles: Iterable[str | Profile]) -> Declaration:
    """That of a backend with every op, dtype and layout."""
    import_installed()
    named = _uniquely_named(map(as_profile, profiles))
    return Declaration("the reference", tuple(OPS), ALL_DTYPES, LAYOUTS, named)


def _uniquely_named(profiles: Iterable[Profile]) -> tuple[Profile, ...]:
    named: dict[str, Profile] = {}
    for profile in profiles:
        if named.setdefault(profile.name, profile) != profile:
            name = f"{profile.name}{len(named) + 1}"
            named[name] = replace(profile, name=name)
    return tuple(named.values())


def _methods(backend: type[Backend]) -> tuple[str, ...]:
    """The ops that the class defines. A method that misspells one would go untested."""
    members = {name: getattr(backend, name, None) for name in dir(backend)}
    methods = {name: member for name, member in members.items() if callable(member)}
    ops = tuple(op for op in OPS if op in methods)
    called = _called_by_methods(backend)
    missing = {op.replace("_", ""): op for op in OPS if op not in methods}
    for name in sorted(set(methods) - {*OPS, *called, *dir(Backend)}):
        meant = nearest(_AFFIXES.sub("", name), missing, cutoff=0.9 if ops else 0.5)
        if meant and not name.startswith("_"):
            raise LoadError(
                f"{backend.name}: the method {name!r} is no op; did you mean {missing[meant]!r}? "
                "(Start a helper's name with an underscore.)"
            )
    if not ops:
        causes = "".join(f"; {failure}" for failure in import_installed())
        raise LoadError(
            f"{backend.name} defines no op, such as avg_pool; see `poolcert list`{causes}"
        )
    return ops


def _called_by_methods(backend: type[Backend]) -> set[str]:
    """Return the names that its methods use. A method among them is a helper."""
    methods = (getattr(backend, name, None) for name in dir(backend))
    return {name for method in methods for name in _names_in(getattr(method, "__code__", None))}


def _is_built_in(backend: type) -> bool:
    return backend.__module__.startswith("poolcert.backends.")


def _names_in(code: Any) -> list[str]:
    if not inspect.iscode(code):
        return []
    return [*code.co_names, *(name for inner in code.co_consts for name in _names_in(inner))]


def filtered(declared: Declaration, filters: Filters) -> Declaration:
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
    return _narrowed(declared) if declared.flags else declared


def _narrowed(declared: Declaration) -> Declaration:
    """Return it without the dtypes, layouts and profiles that the conditions plainly rule out."""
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


def _integers_in_supports(backend: type[Backend]) -> tuple[int, ...]:
    """Those in its code, and in the constants and functions that it names."""

    def flatten(value: Any, names: dict[str, Any], depth: int) -> Iterator[int]:
        if inspect.isfunction(value := getattr(value, "__func__", value)) and depth:
            enclosed = inspect.getclosurevars(value).nonlocals
            yield from flatten(value.__code__, {**value.__globals__, **enclosed}, depth - 1)
        elif inspect.iscode(value):
            for name in (*value.co_names, *value.co_freevars):
                yield from flatten(members.get(name, names.get(name)), names, depth)
            yield from flatten(value.co_consts, names, depth)
        elif isinstance(value, tuple | list | set | frozenset):
            for item in value:
                yield from flatten(item, names, depth)
        elif type(value) is int and 1 < value <= 4096:
            yield value

    members = dict(inspect.getmembers(backend))
    return tuple(sorted(set(flatten(backend.supports, {}, depth=3))))
