"""The OpenGL runtime behind `Shader`.

A shader's files and defines are preprocessed into a `Source`, compiled into a `Program`, and
dispatched on the `Device`.
"""
