"""The one error that reading or writing a report raises."""


class ReportError(Exception):
    """A report cannot be read or written. The message is for the user, and names the file."""
