"""Evidence that the code under test ran.

An op may give a right answer without running its kernel, as through a fallback to a library.
`holdings` reads from the source which kinds of kernel an op has, `kinds` lists those kinds,
`watchers` makes each kind report its launches, and `ledger` keeps what one call reported. The judge
passes no case of an op that has a kernel unless the ledger shows that a kernel ran.
"""
