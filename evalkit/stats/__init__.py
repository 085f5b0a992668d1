"""Intervals and tests. numpy is imported only inside the functions that resample."""
