"""Measures a judge against labels, and compares two runs by a judge."""
