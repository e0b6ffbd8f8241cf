"""Counts for `Library`: gcc adds the counters, and gcov says what they mean."""
