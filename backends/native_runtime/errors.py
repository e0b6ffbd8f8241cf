"""The errors that a `Library` raises, besides InvalidParameter for a wrong argument."""


class LibraryError(RuntimeError):
    """The library does not compile, link or load."""


class DeviceError(RuntimeError):
    """A CUDA kernel did what a GPU forbids: on a real GPU, or in emulation outside a case."""
