"""Makes the recipe of a `Library` from a project's own build.

The named files are compiled with their commands from compile_commands.json. The rest of the project
is linked from the object files that its build has left, which `project_objects.py` chooses.
"""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from ...reference.errors import nearest
from ..languages import CUDA
from ..paths import Location, locate, stamps, with_includes
from .compile_commands import HOW_TO_WRITE, Entry, read_entries
from .errors import LibraryError
from .project_objects import rest_of_project
from .recipe import Command, Recipe, compiled_as

_FILE_NAME = "compile_commands.json"
# Defines and include folders, which any compiler takes, and the emulation of CUDA too.
_FOR_THE_PREPROCESSOR = re.compile(r"-[DIU].*|-i[a-z]+.+")

# This process's recipes, each with the stamps of the files that it was made from.
_recent: dict[object, tuple[object, list[str], Recipe]] = {}


def find_database(path: Location, caller: str) -> str:
    """Return the absolute path of the database that `path` names, itself or by its folder."""
    try:
        found = locate(path, caller)
        return locate(Path(found, _FILE_NAME), caller) if os.path.isdir(found) else found
    except FileNotFoundError:
        problem = f"found no {_FILE_NAME} at {os.fspath(path)!r}"
        raise LibraryError(f"{problem}; to write one, {HOW_TO_WRITE}") from None


def with_project(
    recipe: Recipe, database: str, glue: Sequence[str], targets: Sequence[str]
) -> Recipe:
    """Return a recipe that builds as the project does, and links the rest of the project.

    `glue` are those of its sources that are not the project's, and so not in the database.
    """
    key = recipe, database, tuple(glue), tuple(targets)
    if key in _recent:
        stamp, files, whole = _recent[key]
        if stamp == stamps(files):
            return whole

    entries = read_entries(database)
    known = {entry.target_name for entry in entries}
    for target in targets:
        if target not in known:
            hint = f"did you mean {nearest(target, known)!r}?"
            raise LibraryError(f"target: {database} has no {target!r}; {hint}")
    sources = (path if path in glue else _compiled_in(path, entries) for path in recipe.sources)
    recipe = recipe._replace(sources=tuple(dict.fromkeys(sources)))
    named = {
        path: _entry_for(path, entries, database, targets)
        for path, _ in recipe.units
        if path not in glue
    }
    if not named:
        raise LibraryError(f"sources must name a file of the project in {database}")
    commands = {path: _command_of(entry) for path, entry in named.items()}
    for path, language in recipe.units:
        if path in glue:
            # Glue takes the flags of a named file, preferably one in its own language.
            model = max(named.values(), key=lambda entry: entry.language is language)
            is_alike = model.language is language
            commands[path] = _command_of(model) if is_alike else _preprocessor_flags_only(model)
    alone = recipe._replace(commands=tuple(commands.items()))

    whole = alone._replace(
        rest=rest_of_project(alone, list(named.values()), entries, database, targets)
    )
    files = [database, *recipe.sources, *whole.rest.files, *whole.rest.objects]
    _recent[key] = stamps(files), files, whole
    return whole


def _compiled_in(path: str, entries: Sequence[Entry]) -> str:
    """Return a source's path, or in a unity build that of the file which includes the source."""
    real_path = os.path.realpath(path)
    if compiled_as(path) and not any(entry.file == real_path for entry in entries):
        for entry in entries:
            if real_path in map(os.path.realpath, with_includes([entry.file], ())):
                return entry.file
    return path


def _entry_for(path: str, entries: Sequence[Entry], database: str, targets: Sequence[str]) -> Entry:
    """Return the one way in which the project compiles a named file."""
    name = os.path.basename(path)
    candidates = [entry for entry in entries if entry.file == os.path.realpath(path)]
    if not candidates:
        namesake = next((e.file for e in entries if os.path.basename(e.file) == name), None)
        advice = f"pass it as `glue`, or add it to the project and then {HOW_TO_WRITE}"
        if namesake:
            advice = f"it lists {namesake}. If the project has moved, {HOW_TO_WRITE}"
        raise LibraryError(f"{path} is not in {database}: {advice}")

    candidates = [entry for entry in candidates if entry.target_name in targets] or candidates
    if len({entry.code_identity for entry in candidates}) > 1:
        names = ", ".join(sorted({entry.target_name for entry in candidates}))
        raise LibraryError(f"{name} has different flags in {names}: choose one with `target`")
    return max(candidates, key=lambda entry: os.path.exists(entry.output))


def _command_of(entry: Entry) -> Command:
    """Return a named file's command. Its functions stay visible, so that Python can call them."""
    if entry.language is CUDA:
        return _preprocessor_flags_only(entry)
    flags = (flag for flag in entry.flags if not flag.startswith("-fvisibility"))
    return Command(entry.compiler, tuple(flags))


def _preprocessor_flags_only(entry: Entry) -> Command:
    """Return a command with an entry's defines and include folders, for the usual compiler."""
    return Command("", tuple(filter(_FOR_THE_PREPROCESSOR.fullmatch, entry.flags)))
