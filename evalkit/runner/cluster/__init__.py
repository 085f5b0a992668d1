"""Runs a suite on a Ray cluster. Each worker is the ordinary runner, fed with batches of cases."""
