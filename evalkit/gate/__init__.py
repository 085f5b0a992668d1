"""Compares runs and reaches a verdict. It never executes."""
