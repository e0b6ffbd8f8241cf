"""`poolcert bench`, which times backends beside runtimes such as torch. Start at `command.py`."""
