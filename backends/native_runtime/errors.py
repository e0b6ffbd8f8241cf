"""The error that a library raises, beside InvalidParameter for a wrong argument."""


class LibraryError(RuntimeError):
    """The library does not compile, link or load."""
