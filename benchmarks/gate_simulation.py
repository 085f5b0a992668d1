"""Print the tables of docs/statistics.md: python benchmarks/gate_simulation.py"""

from functools import cache
from statistics import NormalDist

import numpy as np
from tabulate import tabulate

from evalkit.stats.correction import JudgeCounts, corrected_pass_rate
from evalkit.stats.intervals import mean_interval
from evalkit.stats.paired import ALPHA, compare_counts, compare_macro_f1, compare_means, holm
from evalkit.stats.permutation import sign_test

SIZES = (50, 120, 500, 1000, 5000)
DETECT = 0.05
THRESHOLD = 0.02  # the rival rule: fail when the mean falls by more than this

# The simulated agent is always right on 75% of cases and never on 5%. It tosses a coin on the rest.
ALWAYS, UNSTABLE = 0.75, 0.2

exact_test = cache(sign_test)
compare = cache(compare_counts)


def outcomes(random, cases, drop, runs):
    """How many cases were worse, better, right twice and wrong twice, with a true drop of `drop`."""
    flip = UNSTABLE / 4
    shares = [flip + drop, flip, ALWAYS + flip - drop]
    return random.multinomial(cases, [*shares, 1 - sum(shares)], runs)


def gate_rates(cases, drop, runs, max_drop=0.0):
    """The shares of runs that fail, and that pass."""
    fails = passes = 0
    for worse, better, _, _ in outcomes(np.random.default_rng(1), cases, drop, runs).tolist():
        found = compare(worse, better, cases, max_drop=max_drop, detect=DETECT)
        fails += found.p_value <= ALPHA
        passes += found.p_value > ALPHA and (not worse or found.upper < DETECT)
    return fails / runs, passes / runs


def rival_rates(cases, drop, runs):
    """The shares of the same runs that an unpaired z-test fails, and that a fixed threshold does."""
    worse, better, right, _ = outcomes(np.random.default_rng(1), cases, drop, runs).T
    fall, pooled = (worse - better) / cases, (right + (worse + better) / 2) / cases
    error = np.sqrt(2 * pooled * (1 - pooled) / cases)
    return np.mean(fall > NormalDist().inv_cdf(1 - ALPHA) * error), np.mean(fall > THRESHOLD)


def family_rates(cases, runs, metrics=3, slices=5):
    """False failures over several metrics, each whole and by slice: with Holm's correction, and without."""
    counts = outcomes(np.random.default_rng(2), cases // slices, 0.0, (runs, metrics, slices))[..., :2]
    tests = np.concatenate([counts, counts.sum(axis=2, keepdims=True)], axis=2).reshape(runs, -1, 2)
    families = [[exact_test(*moved) for moved in run] for run in tests.tolist()]
    return np.mean([min(holm(p)) <= ALPHA for p in families]), np.mean([min(p) <= ALPHA for p in families])


def graded_rates(cases, drop, runs):
    """Failures on a score in quarters, and how often the bound held the true drop."""
    random = np.random.default_rng(3)
    found = []
    for _ in range(runs):
        skill = random.uniform(0.5, 1, cases)
        before, after = random.binomial(4, skill) / 4, random.binomial(4, skill - drop) / 4
        found.append(compare_means(before.tolist(), after.tolist(), max_drop=0, detect=DETECT))
    return np.mean([f.p_value <= ALPHA for f in found]), np.mean([f.upper >= drop for f in found])


def macro_f1_rates(cases, runs):
    """False failures on macro F1 over three unequal labels, and how often the bound held no change."""
    random = np.random.default_rng(4)
    found = []
    for _ in range(runs):
        labels = random.choice(list("abc"), cases, p=[0.6, 0.3, 0.1])
        guesses = random.choice(list("abc"), (2, cases))
        answers = np.where(random.random(cases) < UNSTABLE, guesses, labels).tolist()
        before, after = ([[pair] for pair in zip(labels.tolist(), run, strict=True)] for run in answers)
        found.append(compare_macro_f1(before, after, max_drop=0, detect=DETECT))
    return np.mean([f.p_value <= ALPHA for f in found]), np.mean([f.upper >= 0 for f in found])


def mean_coverage(cases, runs):
    """How often the interval holds the mean: of even scores, of rare zeros, and of long-tailed tokens."""
    random, shape = np.random.default_rng(5), (runs, cases)
    kinds = [
        (random.uniform(0, 1, shape), 0.5),
        (random.uniform(0.8, 1, shape) * (random.random(shape) > 0.05), 0.9 * 0.95),
        (random.lognormal(6, 1, shape), np.exp(6.5)),
    ]
    return [
        np.mean([low <= mean <= high for low, high in map(mean_interval, samples.tolist())])
        for samples, mean in kinds
    ]


def correction_coverage(rate, true_positive, true_negative, labelled, runs, judged=200):
    """How often the raw and the corrected intervals hold the true rate, and the latter's median width."""
    random, half = np.random.default_rng(6), labelled // 2
    seen = rate * true_positive + (1 - rate) * (1 - true_negative)
    draws = random.binomial([judged, half, half], [seen, true_positive, true_negative], (runs, 3))
    raw, corrected = [], []
    for passes, good, bad in draws.tolist():
        raw.append(mean_interval([1] * passes + [0] * (judged - passes)))
        counts = JudgeCounts(good, half - good, bad, half - bad)
        corrected.append(corrected_pass_rate(passes, judged, counts)[1:])
    covered = [np.mean([low <= rate <= high for low, high in found]) for found in (raw, corrected)]
    return *covered, np.median([high - low for low, high in corrected])


def show(title, headers, rows):
    cells = [[f"{cell:.1%}" if isinstance(cell, float) else cell for cell in row] for row in rows]
    print(f"{title}\n\n{tabulate(cells, headers, tablefmt='github', disable_numparse=True)}\n")


def main(runs=10_000):
    show(
        "False failures",
        [
            "Cases",
            "One metric",
            "18 tests, Holm",
            "18 tests, uncorrected",
            "At `max_drop`",
            "Unpaired",
            "Threshold",
        ],
        [
            [
                n,
                gate_rates(n, 0.0, runs)[0],
                *family_rates(n, runs),
                gate_rates(n, 0.02, 4 * runs, max_drop=0.02)[0],
                *rival_rates(n, 0.0, runs),
            ]
            for n in SIZES
        ],
    )
    show(
        "Power",
        ["Cases", "True drop", "Gate fails", "Gate passes", "Unpaired fails", "Threshold fails"],
        [
            [n, str(drop), *gate_rates(n, drop, runs), *rival_rates(n, drop, runs)]
            for drop in (0.02, 0.05, 0.1)
            for n in SIZES
        ],
    )
    show("Passes with no change", ["Cases", "Gate passes"], [[n, gate_rates(n, 0.0, runs)[1]] for n in SIZES])
    show(
        "Graded scores",
        ["Cases", "False failures", "Finds a drop of 0.05", "Bound holds that drop"],
        [[n, graded_rates(n, 0.0, 1000)[0], *graded_rates(n, 0.05, 200)] for n in (50, 500)],
    )
    show("Macro F1", ["Cases", "False failures", "Bound holds"], [[120, *macro_f1_rates(120, 200)]])
    show(
        "Coverage of a mean's interval",
        ["Cases", "Even scores", "High scores, 5% zeros", "Log-normal tokens"],
        [[n, *mean_coverage(n, 2000)] for n in (10, 50, 500)],
    )
    judges = [(0.95, 0.95), (0.9, 0.7), (0.6, 0.5)]
    show(
        "Coverage of a corrected pass rate",
        ["True rate", "Judge", "Labels", "Raw covers", "Corrected covers", "Median width"],
        [
            [
                str(rate),
                f"{judge[0]} / {judge[1]}",
                labelled,
                *correction_coverage(rate, *judge, labelled, 2000),
            ]
            for rate in (0.5, 0.9)
            for judge in judges
            for labelled in (60, 400)
        ],
    )


if __name__ == "__main__":
    main()
