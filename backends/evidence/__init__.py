"""Evidence that the code under test ran.

`holdings` reads which kernels an op has, `watchers` makes each kind of kernel report its launches,
and `ledger` keeps what one call reported. The judge passes no case of an op that has a kernel
unless the ledger shows that a kernel ran.
"""
