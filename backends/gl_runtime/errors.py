"""The error that a shader raises, beside InvalidParameter for a wrong argument."""


class ShaderError(RuntimeError):
    """The shader does not compile, or the device cannot run it."""
