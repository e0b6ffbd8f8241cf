"""Reads a user's Python without running it, so that a branch that no call takes is seen too."""
