import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import f1_score

from evalkit.stats.intervals import mean_interval
from evalkit.stats.macro_f1 import macro_f1, macro_f1_interval

seeded = settings(derandomize=True, max_examples=50, deadline=None)
pairs = st.tuples(st.sampled_from("abc"), st.sampled_from(["a", "b", "c", "unknown", None]))
labelled_cases = st.lists(st.lists(pairs, min_size=1, max_size=3), min_size=1, max_size=12)


@pytest.mark.parametrize(("right", "n"), [(102, 120), (0, 7), (7, 7), (1, 1), (1, 5000)])
def test_right_or_wrong_scores_get_wilsons_interval(right, n):
    oracle = stats.binomtest(right, n).proportion_ci(method="wilson")
    assert mean_interval([1.0] * right + [0.0] * (n - right)) == pytest.approx(tuple(oracle), abs=1e-12)


@seeded
@given(st.lists(st.floats(0, 1), min_size=1))
def test_a_scores_interval_holds_the_mean_stays_in_range_and_has_width(values):
    low, high = mean_interval(values)
    assert 0 <= low < high <= 1
    assert low - 1e-12 <= np.mean(values) <= high + 1e-12


@pytest.mark.parametrize("n", [2, 3, 5, 10])
def test_a_few_unbounded_values_get_students_interval(n):
    values = [100.0 + number for number in range(n)]
    oracle = stats.ttest_1samp(values, 0).confidence_interval()
    assert mean_interval(values) == pytest.approx(tuple(oracle), abs=1e-3)


@pytest.mark.parametrize("unit", [1e-200, 1e-4, 1e200])
def test_an_unbounded_interval_does_not_depend_on_the_unit(unit):
    low, high = mean_interval([3 * unit, 4 * unit, 5 * unit], bounded=False)
    assert (low / unit, high / unit) == pytest.approx(mean_interval([3, 4, 5]))


def test_scores_with_rare_failures_are_covered():
    random = np.random.default_rng(0)
    samples = random.uniform(0.8, 1, (500, 30)) * (random.random((500, 30)) > 0.05)
    intervals = [mean_interval(sample) for sample in samples.tolist()]
    assert np.mean([low <= 0.9 * 0.95 <= high for low, high in intervals]) >= 0.93


def test_scoring_needs_no_numpy():
    code = (
        "import sys, evalkit.stats.paired, evalkit.stats.intervals as i;"
        "i.mean_interval([0.5, 1]); i.mean_interval([2, 3]); sys.exit('numpy' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@seeded
@given(labelled_cases)
def test_macro_f1_equals_scikit_learns(cases):
    expected = [label for case in cases for label, _ in case]
    got = [str(got) for case in cases for _, got in case]
    oracle = f1_score(expected, got, labels=sorted(set(expected)), average="macro")
    assert macro_f1(cases) == pytest.approx(oracle)


@settings(seeded, max_examples=8)
@given(labelled_cases)
def test_macro_f1s_interval_holds_it_whatever_the_order(cases):
    low, high = macro_f1_interval(cases)
    assert 0 <= low <= macro_f1(cases) <= high <= 1
    assert low < high
    assert macro_f1_interval(cases[::-1]) == (low, high)


def test_repeating_a_cases_trials_adds_no_certainty():
    cases = [[("a", "a")], [("a", "b")], [("b", "b")]] * 10
    assert macro_f1_interval([case * 5 for case in cases]) == pytest.approx(macro_f1_interval(cases))
