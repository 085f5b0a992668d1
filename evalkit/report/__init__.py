"""Turns runs and verdicts into something to read."""
