"""Decorators that turn a kernel class into a backend with the given ops, and list it."""

from poolcert.backends import Backend

FAULTS = {}
CORRECT = {}

HALVES = ("float32", "float16", "bfloat16")
FLOATS = (*HALVES, "float64")
BOTH_2D = ("BCHW", "BHWC")
EVERY_RANK = ("BCW", "BCHW", "BCDHW")


def fault(*ops, **declared):
    return lambda kernel: _enter(FAULTS, kernel, ops, declared)


def correct(*ops, **declared):
    return lambda kernel: _enter(CORRECT, kernel, ops, declared)


def _enter(table, kernel, ops, declared):
    assert kernel.__name__ not in table
    members = {op: method_of(kernel, op) for op in ops} | declared
    if "supports" in declared:
        members["supports"] = staticmethod(declared["supports"])
    members |= {"kernel": kernel, "__module__": kernel.__module__, "__doc__": kernel.__doc__}
    table[kernel.__name__] = type(kernel.__name__, (_Remembering,), members)
    return table[kernel.__name__]


def method_of(kernel, op):
    return lambda self, x, *rest: getattr(kernel(self, x, rest[-1]), op)(*rest[:-1])


class _Remembering(Backend):
    def __init__(self):
        self.kept = {}
