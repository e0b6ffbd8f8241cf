"""Measures the suite on the catalogue and on mutants. `nox -s power` prints the figures."""
