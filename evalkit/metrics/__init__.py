"""Functions of a case and what the target did with it."""
