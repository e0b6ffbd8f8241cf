"""The choices on which real systems differ on purpose."""

from dataclasses import dataclass, field

from .errors import invalid, one_of

# The canonical choice comes first.
CHOICES = {
    "last_window": ("drop", "drop_if_padded", "keep"),
    "overhang": ("ignore", "count"),
    "short_input": ("formula", "one_window"),
    "nan": ("propagate", "ignore", "any"),
    "ties": ("first", "last", "all", "split", "any"),
    "empty_window": ("identity", "unspecified"),
    "duplicates": ("add", "last"),
    "half_sums": ("float32", "native"),
    "subnormals": ("keep", "flush"),
}


@dataclass(frozen=True)
class Profile:
    """A set of conventions. Profiles that make the same choices are equal, whatever their names."""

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

    def __post_init__(self) -> None:
        for convention, choices in CHOICES.items():
            one_of(convention, getattr(self, convention), choices)

    def differences(self) -> dict[str, str]:
        """The choices that are not canonical."""
        chosen = {convention: getattr(self, convention) for convention in CHOICES}
        return {key: choice for key, choice in chosen.items() if choice != CHOICES[key][0]}

    def accepted(self, convention: str) -> tuple[str, ...]:
        """The choices that are right for a convention, with `any` spelled out."""
        choice: str = getattr(self, convention)
        return CHOICES[convention][:-1] if choice == "any" else (choice,)

    def require(self, convention: str, implemented: tuple[str, ...]) -> None:
        """For a kernel that implements only some of a convention's choices."""
        if (choice := getattr(self, convention)) not in implemented:
            rule = f"is not implemented; use one of {', '.join(implemented)}"
            raise invalid(f"profile.{convention}", choice, rule)


PROFILES = {
    profile.name: profile
    for profile in (
        Profile("canonical"),
        Profile("athena"),
        Profile("caffe", last_window="drop_if_padded"),
        Profile("genix", last_window="keep", overhang="count", short_input="one_window"),
        Profile("acl", nan="ignore", half_sums="native", subnormals="flush"),
        Profile("mshadow", ties="all"),
        Profile("diffstruc", duplicates="last"),
    )
}


def as_profile(profile: str | Profile) -> Profile:
    if isinstance(profile, Profile):
        return profile
    return PROFILES[one_of("profile", profile, PROFILES)]
