"""Executes cases. It never judges."""
