"""Profiles, which say which answer is right where real systems differ on purpose.

A *convention* is one such question, as in which cell of a tie wins, and a profile makes one
*choice* for each. `conventions.py` describes the choices. The first of each convention is
*canonical*.
"""

from dataclasses import dataclass, field

from .conventions import CONVENTIONS
from .errors import invalid, one_of

CHOICES = {convention: tuple(choices) for convention, choices in CONVENTIONS.items()}
# A loose choice admits other answers besides the canonical ones, where a strict one replaces them.
LOOSE = frozenset(
    name for choices in CONVENTIONS.values() for name, choice in choices.items() if choice.is_loose
)
# These choices describe a kernel that sets `best = -inf` and then uses `if (cell > best)` or
# `fmaxf`. Neither choice gives its answers alone, so a search that changes one convention at a time
# has to try them as a pair too.
GPU_MAXIMUM = {"nan": "ignore", "max_start": "neg_inf"}


@dataclass(frozen=True)
class Profile:
    """One choice for each convention. Profiles that choose alike are equal, whatever the name."""

    name: str = field(default="custom", compare=False)
    last_window: str = "drop"
    overhang: str = "ignore"
    short_input: str = "formula"
    nan: str = "propagate"
    ties: str = "first"
    empty_window: str = "identity"
    duplicates: str = "add"
    half_sums: str = "float32"
    subnormals: str = "keep"
    max_start: str = "identity"
    nan_sums: str = "propagate"
    precision: str = "standard"
    operand_ties: str = "split"
    rounding: str = "away"
    integer_mean: str = "exact"
    infinities: str = "keep"

    def __post_init__(self) -> None:
        for convention, choices in CHOICES.items():
            one_of(convention, getattr(self, convention), choices)

    def differences(self) -> dict[str, str]:
        """Return the choices that are not canonical, by convention."""
        chosen = {convention: getattr(self, convention) for convention in CHOICES}
        return {key: choice for key, choice in chosen.items() if choice != CHOICES[key][0]}

    def admits_canonical(self) -> bool:
        """Return whether every answer of the canonical profile is right under this one too."""
        return LOOSE.issuperset(self.differences().values())

    def accepted(self, convention: str) -> tuple[str, ...]:
        """Return the choices that are right for a convention, with `any` spelled out."""
        choice: str = getattr(self, convention)
        if choice != "any":
            return (choice,)
        return tuple(option for option in CHOICES[convention] if option not in LOOSE)

    def require(self, convention: str, implemented: tuple[str, ...]) -> None:
        """Raise InvalidParameter unless this profile accepts one of the `implemented` choices.

        A kernel that implements only some of a convention's choices calls this to refuse the
        others.
        """
        choice = getattr(self, convention)
        canonical = CHOICES[convention][:1] if choice in LOOSE else ()
        if {choice, *canonical, *self.accepted(convention)}.isdisjoint(implemented):
            rule = f"is not implemented; use one of {', '.join(implemented)}"
            raise invalid(f"profile.{convention}", choice, rule)


# Adapters declare these by name, so a profile may come to admit more, but never less.
PROFILES = {
    profile.name: profile
    for profile in (
        Profile("canonical"),
        Profile("athena", nan="any"),
        Profile(
            "caffe",
            last_window="drop_if_padded",
            nan="any",
            empty_window="nan_mean",
            max_start="any",
        ),
        Profile("genix", last_window="keep", overhang="count", short_input="one_window"),
        Profile(
            "acl",
            nan="ignore",
            empty_window="nan_mean",
            half_sums="native",
            subnormals="flush",
            max_start="any",
            nan_sums="any",
            precision="glsl",
        ),
        Profile("mshadow", nan="any", ties="all", half_sums="native", max_start="any"),
        Profile("diffstruc", duplicates="last"),
        Profile("darknet", nan="ignore", empty_window="nan_mean", max_start="lowest"),
        Profile(
            "cmsis",
            nan="any",
            half_sums="native",
            subnormals="flush",
            max_start="any",
            nan_sums="unspecified",
        ),
        Profile(
            "tinygrad", last_window="drop_all", nan="any", ties="split", empty_window="unspecified"
        ),
        Profile("litert", nan="any", subnormals="flush", max_start="any", infinities="clamp"),
        Profile("tosa", rounding="away_from_zero_point"),
        Profile("gpu", subnormals="flush", **GPU_MAXIMUM),
        Profile("keras", nan="any", half_sums="native", subnormals="flush", max_start="any"),
    )
}


# These profiles are for a backend with IEEE arithmetic. Each isolates a strict choice that the
# named profiles have only beside loose ones.
STRICT = (Profile("ignore_nan", nan="ignore"), Profile("all_ties", ties="all"))


def as_profile(profile: str | Profile) -> Profile:
    """Return the built-in profile that has this name. A Profile is returned as it is."""
    if isinstance(profile, Profile):
        return profile
    return PROFILES[one_of("profile", profile, PROFILES)]
