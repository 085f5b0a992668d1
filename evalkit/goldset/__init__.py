"""Gold sets: files of labelled cases, checked whole and read into one form."""

from evalkit.goldset.loading import SUFFIXES, GoldSet, load_goldset

__all__ = ["SUFFIXES", "GoldSet", "load_goldset"]
