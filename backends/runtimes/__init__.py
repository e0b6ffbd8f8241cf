"""Adapters for shipping runtimes. Each module imports its own runtime, and this one none."""
