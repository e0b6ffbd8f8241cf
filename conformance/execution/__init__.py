"""Runs cases on a backend, in this process or in a worker process.

Start at `judge.py` for one case, and at `workers.py` for the processes.
"""
