"""Shows one failing case to a person: its arrays, a drawing, and a script that reproduces it."""
