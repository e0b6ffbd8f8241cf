"""One case generator for each family of ops."""
