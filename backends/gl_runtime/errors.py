"""The error that running a shader raises. A wrong argument raises InvalidParameter instead."""


class ShaderError(RuntimeError):
    """The shader does not compile, or the device cannot run it."""
