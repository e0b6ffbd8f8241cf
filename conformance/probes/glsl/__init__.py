"""Counts for `Shader`: text → tokens → counters at each condition → a buffer of counts."""
