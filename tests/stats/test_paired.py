from math import isfinite, sqrt

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats
from statsmodels.stats.multitest import multipletests

from evalkit.stats.macro_f1 import macro_f1
from evalkit.stats.paired import compare_counts, compare_macro_f1, compare_means, holm

seeded = settings(derandomize=True, max_examples=50, deadline=None)
GATE = {"max_drop": 0.0, "detect": 0.05}


def runs(worse, better, n):
    same = [1.0] * (n - worse - better)
    return [1.0] * worse + [0.0] * better + same, [0.0] * worse + [1.0] * better + same


@pytest.mark.parametrize(("worse", "better"), [(5, 0), (4, 0), (0, 3), (12, 4), (1300, 1200)])
def test_right_or_wrong_scores_get_the_exact_test(worse, better):
    oracle = stats.binomtest(worse, worse + better, alternative="greater").pvalue
    assert compare_means(*runs(worse, better, 3000), **GATE).p_value == pytest.approx(oracle)


@pytest.mark.parametrize(("n", "tolerance"), [(10, 1e-12), (15, 0.01)])
def test_graded_scores_get_the_permutation_test(n, tolerance):
    drops = np.random.default_rng(3).normal(0.05, 0.1, n)
    oracle = stats.permutation_test(
        (drops,), np.mean, permutation_type="samples", alternative="greater", n_resamples=np.inf
    ).pvalue
    found = compare_means([0.5] * n, (0.5 - drops).tolist(), **GATE)
    assert found.p_value == pytest.approx(oracle, abs=tolerance)
    assert compare_means([0.5] * n, (0.5 - drops).tolist()[::-1], **GATE) == found


def test_a_plain_collapse_survives_correction_for_thousands_of_slices():
    after = np.linspace(0, 0.4, 200).tolist()
    assert holm([compare_means([0.9] * 200, after, **GATE).p_value] + [1.0] * 10_000)[0] < 0.05


@pytest.mark.parametrize(("worse", "better", "n"), [(20, 5, 120), (9, 9, 60), (30, 1, 500)])
def test_a_tolerated_drop_gets_the_score_test_at_the_likeliest_rates(worse, better, n):
    def misfit(gain):
        return -stats.multinomial.logpmf(
            [worse, better, n - worse - better], n, [gain + 0.03, gain, 0.97 - 2 * gain]
        )

    gain = optimize.minimize_scalar(misfit, bounds=(0, 0.48), options={"xatol": 1e-10}).x
    z = (worse - better - 0.03 * n - 0.5) / sqrt(n * (2 * gain + 0.03 * 0.97))
    found = compare_means(*runs(worse, better, n), max_drop=0.03, detect=0.05)
    assert found.p_value == pytest.approx(stats.norm.sf(z), rel=1e-4)


def test_many_graded_scores_agree_with_the_paired_t_test():
    drops = np.random.default_rng(0).normal(0.022, 0.1, 20_000)
    found = compare_means([0.5] * len(drops), (0.5 - drops).tolist(), max_drop=0.021, detect=0.05)
    oracle = stats.ttest_1samp(drops, 0.021, alternative="greater")
    assert found.p_value == pytest.approx(oracle.pvalue, abs=0.02)
    bound = stats.ttest_1samp(drops, 0, alternative="less").confidence_interval().high
    assert bound < found.upper < bound + 2e-4


@pytest.mark.parametrize("n", [1, 10, 50, 1000])
@pytest.mark.parametrize("score", [1.0, 0.7])
def test_a_set_in_which_nothing_moved_rules_out_no_more_than_the_exact_bound(n, score):
    found = compare_means([score] * n, [score] * n, **GATE)
    assert found.p_value == 1
    assert 1 - 0.05 ** (1 / n) <= found.upper <= 4 / n


@pytest.mark.parametrize("gain", [0.0, 0.01, 0.1])
@pytest.mark.parametrize("drop", [0.0, 0.02, 0.05, 0.075, 0.1, 0.2])
def test_the_bound_misses_the_true_drop_at_most_one_time_in_twenty(gain, drop):
    outcomes = [(worse, better, 50 - worse - better) for worse in range(26) for better in range(16)]
    chances = stats.multinomial.pmf(outcomes, 50, [gain + drop, gain, 1 - 2 * gain - drop])
    missed = [compare_counts(worse, better, 50, **GATE).upper < drop for worse, better, _ in outcomes]
    assert chances[missed].sum() <= 0.05


@pytest.mark.parametrize(("moved", "n"), [(0, 120), (6, 120), (50, 1000)])
def test_the_detectable_drop_is_found_about_four_times_in_five(moved, n):
    drop = compare_counts(moved, moved, n, **GATE).detectable
    gain = moved / n
    samples = np.random.default_rng(0).multinomial(n, [gain + drop, gain, 1 - 2 * gain - drop], 400).tolist()
    found = [compare_counts(worse, better, n, **GATE).p_value <= 0.05 for worse, better, _ in samples]
    assert 0.75 <= np.mean(found) <= 0.93


@pytest.mark.parametrize(("worse", "better"), [(4, 4), (7, 3), (2, 0)])
def test_the_cases_needed_settle_it_and_a_third_of_them_do_not(worse, better):
    def settled(n):
        shares = np.array([worse, better, 100 - worse - better]) / 100
        samples = np.random.default_rng(0).multinomial(n, shares, 300).tolist()
        found = [compare_counts(lost, won, n, **GATE) for lost, won, _ in samples]
        return np.mean([each.p_value <= 0.05 or each.upper < 0.05 for each in found])

    needed = compare_counts(worse, better, 100, **GATE).cases_needed
    assert settled(needed // 3) < 0.78 <= settled(needed)


@seeded
@given(
    st.lists(st.tuples(*[st.sampled_from([0, 1, 0.25, 0.5, -300, 1e-9])] * 2), min_size=1, max_size=10),
    st.sampled_from([0, 0.05, 1, 500]),
)
def test_every_figure_is_finite_and_the_bound_is_above_the_drop(scores, max_drop):
    before, after = zip(*scores, strict=True)
    found = compare_means(before, after, max_drop=max_drop, detect=0.05)
    drop = np.mean(before) - np.mean(after)
    assert all(map(isfinite, found))
    assert (0.05 if drop <= max_drop else 0) < found.p_value <= 1
    assert found.upper >= drop - 1e-9


def test_a_budget_is_judged_alike_in_any_unit():
    before = -np.random.default_rng(0).uniform(200, 900, 60)
    tokens = compare_means(before.tolist(), (before * 1.2).tolist(), max_drop=50, detect=80)
    cost = compare_means((before / 1e6).tolist(), (before * 1.2e-6).tolist(), max_drop=50e-6, detect=80e-6)
    assert tokens.p_value < 0.05
    assert (cost.p_value, cost.upper * 1e6) == pytest.approx((tokens.p_value, tokens.upper))


def test_macro_f1_gets_the_permutation_test_of_whole_cases():
    before = [[(label, label), ("a", got)] for label, got in zip("abcabcabc", "aaabaaaca", strict=True)]
    after = [[(label, got), ("a", "a")] for label, got in zip("abcabcabc", "bbacbxaac", strict=True)]
    both = before + after

    def drop(old, new):
        return macro_f1([both[index] for index in old]) - macro_f1([both[index] for index in new])

    oracle = stats.permutation_test(
        (np.arange(9), np.arange(9, 18)), drop, permutation_type="samples", alternative="greater"
    )
    assert compare_macro_f1(before, after, **GATE).p_value == pytest.approx(oracle.pvalue)


def test_macro_f1_sees_a_rare_label_collapse_and_claims_little_about_one_that_held():
    before = [[("chat", "chat")]] * 490 + [[("rag", "rag")]] * 10
    after = [[("chat", "chat")]] * 490 + [[("rag", "chat")]] * 10
    assert compare_macro_f1(before, after, **GATE).p_value == pytest.approx(0.5**10)
    assert compare_macro_f1(before, after, max_drop=0.1, detect=0.05).p_value < 0.05
    unchanged = compare_macro_f1(before, before, **GATE)
    assert unchanged.p_value == 1
    assert unchanged.upper > 0.05


def test_no_cases_show_nothing():
    assert compare_means([], [], **GATE)[:2] == compare_macro_f1([], [], **GATE)[:2] == (1, 1)


def test_holm_equals_statsmodels():
    p_values = [0.04, 0.001, 0.3, 0.012, 0.012, 1.0, 0.0, 0.011]
    assert holm(p_values) == pytest.approx(multipletests(p_values, method="holm")[1])
    assert holm([]) == []
