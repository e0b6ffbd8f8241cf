"""A function or module that imitates a well-known API, as a backend that nobody had to write."""
