"""Turns a run's failing cases into findings, with one finding for each bug.

`triage` sorts the failures of one op into causes, each of which `tracing` shrinks. `merging` groups
the causes into bugs. `examination` and `claims` test what will be said of each bug, and
`description` writes the finding.
"""
