"""The errors that running a shader raises. A wrong argument raises InvalidParameter instead."""

from ..errors import OverLimit


class ShaderError(RuntimeError):
    """The shader cannot run as it was asked to."""


class CompileError(ShaderError):
    """The shader at `path` does not compile. `log` has the compiler's messages."""

    def __init__(self, path: str, log: str) -> None:
        super().__init__(path, log)
        self.path = path
        self.log = log

    def __str__(self) -> str:
        return f"{self.path} does not compile:\n{self.log}"


class DriverLimit(ShaderError, OverLimit):
    """This driver cannot run a call that another could, so the case says nothing of the shader."""
