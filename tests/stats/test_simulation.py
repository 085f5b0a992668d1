"""A small run of the simulation behind docs/statistics.md. Limits allow for its sampling error."""

import pytest

from benchmarks import gate_simulation as simulation


@pytest.mark.parametrize("cases", [50, 500, 5000])
def test_noise_alone_seldom_fails_the_gate(cases):
    assert simulation.gate_rates(cases, 0.0, 1000)[0] <= 0.06
    assert simulation.gate_rates(cases, 0.02, 1000, max_drop=0.02)[0] <= 0.06
    corrected, uncorrected = simulation.family_rates(cases, 300)
    assert corrected <= 0.06
    assert uncorrected > corrected


def test_noise_alone_seldom_fails_a_graded_score():
    assert simulation.graded_rates(50, 0.0, 200)[0] <= 0.07


def test_pairing_finds_drops_that_an_unpaired_test_misses():
    fails, passes = simulation.gate_rates(500, 0.05, 1000)
    assert fails > simulation.rival_rates(500, 0.05, 1000)[0] + 0.1
    assert passes <= 0.06


def test_the_corrected_rate_covers_the_truth_where_the_raw_one_does_not():
    raw, corrected, width = simulation.correction_coverage(0.5, 0.9, 0.7, 400, 500)
    assert raw < 0.5
    assert corrected >= 0.93
    assert width < 0.35
