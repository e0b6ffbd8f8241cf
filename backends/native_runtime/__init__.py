"""What `Library` runs on: files and flags → `Recipe` → a cached build → ctypes functions."""
