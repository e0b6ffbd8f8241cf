"""Reads from a callable's source what it claims to do: its "promises".

A promised feature, such as a gradient or float16, is tested even if a trial call of it fails, so
that the failure becomes a finding. Only a deliberate refusal leaves it out. A `Reach` is all the
code that the callable leads to by name.
"""

import ast
import inspect
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ..evidence.holdings import kinds_in
from ..evidence.kinds import Kind
from ..reading.files import Function, dotted
from ..reading.reach import Code, Reach, reach

# Maps an attribute, as in `torch.half`, to the dtype that it names.
_DTYPES = {"half": "float16", "double": "float64"}
_DTYPES |= {name: name for name in ("float16", "bfloat16", "float64")}
# Code gives a library its own gradient through one of these.
_AUTOGRAD = ("torch.autograd", "torch.library", "jax.custom_vjp")
# These two match the text of an annotation, as `int` and `tuple[int, int]` do.
_INTEGER = re.compile(r"\bint\b|Integral")
_SEQUENCE = re.compile(r"(tuple|list|sequence|iterable)(\[([^\[\]]|\[[^\[\]]*\])*\])?", re.I)
# Matches the name of a function that turns a number into a tuple, such as torch's `_pair`.
_MAKES_TUPLE = re.compile(r"single|pair|triple|tuple", re.IGNORECASE)
_TESTS_A_TYPE = re.compile(r"isinstance|isscalar|is_tensor")


class Promises(NamedTuple):
    """What a callable's source shows about it."""

    kernels: tuple[Kind, ...]  # the kinds of kernel that its forward pass can reach
    has_backward: bool  # whether it gives autograd a `backward` of its own
    backward_kernels: tuple[Kind, ...]  # the kinds that its `backward` can reach
    dtypes: frozenset[str]  # those that it handles besides float32
    tuples: frozenset[str]  # the variables that it checks for a tuple, or turns into one
    tested: frozenset[str]  # the variables whose type it tests, as for a Python number
    computes_in_float32: bool  # whether it converts to float32, whatever it is given
    asks_for_the_device: bool  # whether it may take different paths on the CPU and on a GPU


def promises_in(roots: Sequence[Code]) -> Promises:
    """Return the promises of the callable that the statements `roots` define."""
    forward = reach(roots, gradients=False)
    return Promises(
        kernels=kinds_in(forward),
        # A method that is merely called `backward` is nothing that autograd would run.
        has_backward=bool(forward.gradients)
        and any(name.startswith(_AUTOGRAD) for name in forward.outside),
        backward_kernels=kinds_in(reach(forward.gradients)),
        dtypes=frozenset((*_dtypes_tested_for(forward), *_dtypes_converted(forward))),
        tuples=frozenset(_variables_taken_as_tuples(forward)),
        tested=frozenset(_variables_tested(forward, _TESTS_A_TYPE)),
        computes_in_float32=any(_dtypes_converted(forward))
        or any(map(_is_tritons_float32, forward.nodes())),
        asks_for_the_device=any(map(_asks_for_the_device, forward.nodes())),
    )


def declared_forms(parameter: inspect.Parameter) -> set[str]:
    """Return the forms that the annotation of a size allows: "integer", "tuple", both or none."""
    text = "" if parameter.annotation is parameter.empty else str(parameter.annotation)
    forms = {"tuple"} if _SEQUENCE.search(text) else set()
    if _INTEGER.search(_SEQUENCE.sub("", text)):
        forms.add("integer")
    if "_size_" in text:  # torch's `_size_2_t`, under postponed annotations
        forms = {"integer", "tuple"}
    return forms


def may_be_a_number(parameter: inspect.Parameter) -> bool:
    """Return whether the annotation of an operand allows a Python number."""
    return bool(re.search(r"\b(float|int|Number|Scalar)\b", str(parameter.annotation)))


def _dtypes_tested_for(code: Reach) -> Iterator[str]:
    """Yield the dtypes that the code compares with, or lists in a table.

    A dtype that it only converts to is no promise, since that is an accumulator's.
    """
    for node in code.nodes():
        match node:
            case ast.Compare(left=left, comparators=others):
                names: Sequence[ast.expr | None] = [left, *others]
            case ast.Tuple(elts=names) | ast.List(elts=names) | ast.Set(elts=names):
                pass
            case ast.Dict(keys=names):
                pass
            case ast.MatchValue(value=value):
                names = [value]
            case _:
                names = []
        for name in names:
            if isinstance(name, ast.Attribute) and name.attr in _DTYPES:
                yield _DTYPES[name.attr]


def _dtypes_converted(code: Reach) -> Iterator[str]:
    """Yield float16 if a function calls `.float()` on an argument.

    Such a call is there for inputs that are not float32.
    """
    for function in (node for node in code.nodes() if isinstance(node, Function)):
        conversions = {f"{argument.arg}.float" for argument in function.args.args}
        calls = (node for node in ast.walk(function) if isinstance(node, ast.Call))
        if any(dotted(call.func) in conversions for call in calls):
            yield "float16"


def _is_tritons_float32(node: ast.AST) -> bool:
    return isinstance(node, ast.Attribute) and dotted(node) == "tl.float32"


def _variables_taken_as_tuples(code: Reach) -> Iterator[str]:
    """Yield the variables that the code turns into a tuple, or tests with `isinstance`."""
    yield from _first_arguments(code.nodes(), _MAKES_TUPLE)
    yield from _variables_tested(code, re.compile("^isinstance$"))


def _variables_tested(code: Reach, test: re.Pattern[str]) -> Iterator[str]:
    """Yield the variables that a branch passes to a function with such a name.

    A test that leads to a `raise` does not count, since it may be there to refuse that type.
    """
    for node in code.nodes():
        if isinstance(node, ast.IfExp) or (isinstance(node, ast.If) and not _refuses(node)):
            yield from _first_arguments(ast.walk(node.test), test)


def _first_arguments(nodes: Iterable[ast.AST], function: re.Pattern[str]) -> Iterator[str]:
    """Yield the name of the first argument in each call of a function with such a name."""
    for node in nodes:
        if isinstance(node, ast.Call) and node.args and function.search(dotted(node.func)):
            yield dotted(node.args[0]).rpartition(".")[2]


def _asks_for_the_device(node: ast.AST) -> bool:
    """Return whether a node names a device, or asks a tensor which device it is on."""
    if isinstance(node, ast.Constant):
        return node.value in ("cpu", "cuda", "CPU", "CUDA")
    return isinstance(node, ast.Attribute) and node.attr in ("is_cpu", "is_cuda")


def _refuses(branch: ast.If) -> bool:
    """Return whether either side of an `if` raises."""
    return any(isinstance(statement, ast.Raise) for statement in (*branch.body, *branch.orelse))
