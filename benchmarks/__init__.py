"""Measurements that the docs quote. See docs/benchmarks.md."""
