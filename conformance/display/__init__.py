"""A failing case as a person sees it: its arrays, a drawing, and a script that brings it back."""
