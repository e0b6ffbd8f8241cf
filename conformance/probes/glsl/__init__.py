"""Measures the coverage of a `Shader`, and checks its array indices.

`tokens.py` parses the text, and `statements.py` and `conditions.py` place counters in it.
`harness.py` adds the GLSL that writes the counts to a buffer, and `counted.py` runs the result.
`checker.py` makes another copy, with checks in place of the counters.
"""
