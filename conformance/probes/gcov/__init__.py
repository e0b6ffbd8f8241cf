"""Measures the coverage of a `Library` or a program, with gcc's counters and gcov."""
