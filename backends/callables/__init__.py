"""Turns a function or module that imitates a well-known API into a backend.

`targets` finds the callables, and `apis` describes the APIs. `promises` reads what a callable's
source says it can do, and `trials` tries the rest. `binding` settles from both which calls it gets,
`calls` makes those calls, and `adapter` puts it all into a Backend class.
"""
