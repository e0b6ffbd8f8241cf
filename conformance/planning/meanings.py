"""What the names in a result mean. The record holds this, since a page is made from it alone."""

from ...reference.conventions import CONVENTIONS
from ...reference.profiles import PROFILES, Profile
from ..ops import invalid_calls
from ..ops.measures import DERIVED
from ..ops.table import OPS
from ..ops.traits import SHARED_TRAITS
from .declaration import Declaration

_AXES = {"B": "batch", "C": "channels", "D": "depth", "H": "height", "W": "width"}


def meanings(declared: Declaration) -> dict[str, str]:
    """Return an explanation of each trait, measure, layout, profile and convention, by name.

    These depend only on what was declared, so all the shards of a run have the same.
    """
    words = {name: text for op in declared.ops for name, text in OPS[op].family.traits.items()}
    words |= DERIVED | SHARED_TRAITS
    if declared.validates:
        words |= invalid_calls.TRAITS
    for layout in (*declared.layouts, *declared.absent.get("layouts", ())):
        order = "channels last" if layout.endswith("C") else "channels first"
        words[layout] = f"{order}: the axes are {', '.join(_AXES[axis] for axis in layout)}"
    for profile in (*PROFILES.values(), *declared.profiles):
        words[f"{profile.name} profile"] = _describe_profile(profile)
    words |= {profile.name: _describe_profile(profile) for profile in declared.profiles}
    return words | {
        f'{convention}="{name}"': choice.meaning
        for convention, choices in CONVENTIONS.items()
        for name, choice in choices.items()
    }


def _describe_profile(profile: Profile) -> str:
    choices = (CONVENTIONS[key][name] for key, name in profile.differences().items())
    rules = "; ".join(choice.meaning for choice in choices)
    opening = "a set of answers to the questions on which correct systems differ"
    return f"{opening}. In this one, {rules}" if rules else f"{opening}. These are poolcert's own"
