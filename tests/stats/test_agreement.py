import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import cohen_kappa_score
from statsmodels.stats.inter_rater import cohens_kappa

from evalkit.stats.agreement import bootstrap, cohen_kappa, kendall_tau
from evalkit.stats.correction import JudgeCounts, beats_chance, corrected_pass_rate

seeded = settings(derandomize=True, max_examples=50, deadline=None)
ratings = st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), min_size=2, max_size=30)


@settings(seeded, max_examples=15)
@given(ratings)
def test_kappa_equals_scikit_learns(rows):
    labels, verdicts = zip(*rows, strict=True)
    assume(len({*labels, *verdicts}) > 1)
    kappa = cohen_kappa(labels, verdicts)
    assert kappa.value == pytest.approx(cohen_kappa_score(labels, verdicts))
    assert -1 <= kappa.low <= kappa.value <= kappa.high <= 1


def test_kappas_interval_is_near_statsmodels():
    rows = [(0, 0)] * 200 + [(0, 1)] * 40 + [(1, 0)] * 60 + [(1, 1)] * 300
    oracle = cohens_kappa(np.array([[200, 40], [60, 300]]))
    _, *interval = cohen_kappa(*zip(*rows, strict=True))
    assert interval == pytest.approx([oracle.kappa_low, oracle.kappa_upp], abs=0.01)


@seeded
@given(ratings)
def test_tau_equals_scipys(rows):
    labels, scores = zip(*rows, strict=True)
    assume(len(set(labels)) > 1 and len(set(scores)) > 1)
    tau = kendall_tau(labels, scores)
    assert tau.value == pytest.approx(stats.kendalltau(labels, scores).statistic)
    assert -1 <= tau.low <= tau.value <= tau.high <= 1


def test_taus_interval_is_near_scipys_bootstrap():
    random = np.random.default_rng(0)
    labels = random.integers(1, 6, 600)
    scores = np.round(labels + random.normal(0, 2, 600))

    def tau(x, y):
        return stats.kendalltau(x, y).statistic

    oracle = stats.bootstrap((labels, scores), tau, paired=True, n_resamples=500, method="percentile", rng=0)
    _, *interval = kendall_tau(labels.tolist(), scores.tolist())
    assert interval == pytest.approx(list(oracle.confidence_interval), abs=0.012)


@pytest.mark.parametrize("figure", [cohen_kappa, kendall_tau])
def test_perfect_agreement_on_few_rows_is_not_certain_and_constant_rows_say_nothing(figure):
    perfect = figure([0, 1] * 5, [0, 1] * 5)
    assert perfect.value == 1
    assert perfect.low < 0.6
    assert figure([1] * 5, [1] * 5) == figure([], []) == (None, -1, 1)


def test_the_bootstrap_is_seeded_and_near_the_t_interval():
    rows = np.random.default_rng(0).normal(0, 1, 200).tolist()
    found = bootstrap(rows, np.mean)
    assert found == bootstrap(rows, np.mean)
    assert found[1:] == pytest.approx(tuple(stats.ttest_1samp(rows, 0).confidence_interval()), abs=0.02)
    assert bootstrap(rows, lambda _: None) is None


def test_the_correction_undoes_known_error_rates():
    # A true rate of 0.6 is judged as 0.6 × 0.9 + 0.4 × 0.3.
    small = corrected_pass_rate(660, 1000, JudgeCounts(27, 3, 21, 9))
    large = corrected_pass_rate(660, 1000, JudgeCounts(2700, 300, 2100, 900))
    assert small.value == large.value == pytest.approx(0.6)
    assert small.low < large.low < 0.6 < large.high < small.high


def test_a_flawless_judge_leaves_wilsons_interval():
    found = corrected_pass_rate(102, 120, JudgeCounts(10**7, 0, 10**7, 0))
    assert found == pytest.approx((0.85, 0.775, 0.903), abs=1e-3)


@pytest.mark.parametrize(
    "counts", [(15, 15, 15, 15), (30, 0, 0, 30), (5, 25, 5, 25), (30, 0, 0, 0), (2, 1, 2, 1)]
)
def test_a_judge_not_shown_to_beat_chance_tells_nothing(counts):
    assert not beats_chance(JudgeCounts(*counts))
    assert corrected_pass_rate(40, 50, JudgeCounts(*counts)) == (None, 0, 1)


@pytest.mark.parametrize(("passes", "value"), [(0, 0), (100, 1)])
def test_a_rate_past_what_the_calibration_allows_is_clipped_and_still_uncertain(passes, value):
    found = corrected_pass_rate(passes, 100, JudgeCounts(24, 6, 24, 6))
    assert found.value == value
    assert found.high - found.low > 0.1
