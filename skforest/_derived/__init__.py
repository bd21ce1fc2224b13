"""Derived columns: how each is computed, and the search for those that help."""
