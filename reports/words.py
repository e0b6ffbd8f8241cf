"""The words on a page that need explaining. Each links to its meaning, at the foot of the page."""

import re
from collections.abc import Mapping

from markupsafe import Markup, escape

_GCOV = "gcov's name for one branch of a condition"
OWN_WORDS = {
    "falls through": f"{_GCOV}: the next instruction runs. For a plain `if`, that enters the body",
    "jumps": f"{_GCOV}: control goes elsewhere. For a plain `if`, that skips the body",
    "never entered": "no case that survived called this code. It is in the figures only if "
    "an entered function can call it, or `sources` names it",
    "adapter only": "the counts cover only the adapter, and not the kernel that it calls",
    "Refused": "the backend raised Unsupported, which is neither a pass nor a failure",
    "Fell back": "something other than the kernel answered, so it is no pass",
}
# A name, with its value or the word "profile" if one follows. Quoted code is left alone.
_CANDIDATE = re.compile(rf'`[^`]*`|{"|".join(OWN_WORDS)}|\w+(="\w+"| profile\b)?')


class Words:
    """The words that one page has linked. Meanings come with each text, as results may differ."""

    def __init__(self) -> None:
        self._used: dict[tuple[str, str], int] = {}

    def link(self, text: str, meaning: str | None) -> Markup:
        """Return the text as a link to its meaning, or as plain text if it has none."""
        if not meaning:
            return escape(text)
        number = self._used.setdefault((text, meaning), len(self._used) + 1)
        link = Markup('<a class="word" href="#word-{}" title="{}">{}</a>')
        return link.format(number, meaning, text)

    def explain(self, text: str, meanings: Mapping[str, str] = {}, prose: bool = False) -> Markup:
        """Return the text as HTML in which each word that has a meaning is a link.

        In `prose`, a plain word such as "zero" is English, and not the trait of that name.
        """
        parts = []
        done = 0
        for match in _CANDIDATE.finditer(text):
            if not (prose and match[0].isalpha()):
                meaning = meanings.get(match[0]) or OWN_WORDS.get(match[0])
                parts += [text[done : match.start()], self.link(match[0], meaning)]
                done = match.end()
        return Markup().join([*parts, text[done:]])

    def used(self) -> list[tuple[int, str, str]]:
        """Return the number, word and meaning of each link so far, in alphabetical order."""
        return [(number, *pair) for pair, number in sorted(self._used.items())]
