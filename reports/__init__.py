"""What is shown: the result record and its writers."""
