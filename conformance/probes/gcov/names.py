"""Turns a function's name as gcov prints it into the name that its author wrote, for the report."""

import re

_OPERATOR = re.compile(r"\boperator(\(\)|[^\w\s(]+| [^(]+)")
_BRACKETED = re.compile(r"<[^<>()]*>|\([^<>()]*\)( const)?|\[abi:\w+\]")
_IN_MODULE = re.compile(r"__(\w+?)(?:\.\w+)?_MOD_(\w+)")  # a submodule follows the dot


def plain_name(printed: str, language: str) -> str:
    """Return a name without types or decoration, so that a template's instances share it.

    For example, `void pool::run<float>(float*)` becomes `pool::run`.
    """
    if language == "fortran":
        if member := _IN_MODULE.fullmatch(printed):
            return "::".join(member.groups())
        return printed.partition(".")[0].removesuffix("_")
    printed = printed.replace("(anonymous namespace)::", "")
    # An operator's own brackets need not pair up, so "@" stands in for it meanwhile.
    operator = _OPERATOR.search(printed)
    name = _OPERATOR.sub("@", printed)
    changes = 1
    while changes:
        name, changes = _BRACKETED.subn("", name)
    words = name.rstrip(" &").split() or [printed]  # any before the last are the return type
    name = re.sub(r"\{lambda#\d+\}::@", "lambda", words[-1])
    return name.replace("@", operator[0] if operator else "@")
