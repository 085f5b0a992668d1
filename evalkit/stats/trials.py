"""What several trials of one case say about k fresh ones. Both estimates are unbiased."""

from math import comb


def pass_at_k(passes: int, trials: int, k: int) -> float:
    """The chance that at least one of k trials passes: 1 - C(trials - passes, k) / C(trials, k)."""
    return 1 - pass_all_k(trials - passes, trials, k)


def pass_all_k(passes: int, trials: int, k: int) -> float:
    """The chance that all of k trials pass, or pass^k: C(passes, k) / C(trials, k)."""
    if not (0 <= passes <= trials and 1 <= k <= trials):
        raise ValueError(f"k must be from 1 to the {trials} trials, and the passes from 0 to {trials}")
    return comb(passes, k) / comb(trials, k)
