from collections import defaultdict
from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import ndcg_score

from evalkit.metrics.retrieval import average_precision, hit, ndcg, precision, recall, reciprocal_rank
from tests.public_data import public_data

AT_K = {"recall": recall, "P": precision, "success": hit, "ndcg_cut": ndcg}
WHOLE = {"recip_rank": reciprocal_rank, "map": average_precision}
METRICS = [*(partial(metric, k=3) for metric in AT_K.values()), *WHOLE.values()]
docs = st.sampled_from("abcde")


def rows(name):
    return [line.split() for line in public_data(f"trec_eval/{name}").read_text().splitlines()]


@pytest.mark.parametrize(
    ("run", "output"), [("results.test", "out.test.aq"), ("results.trunc", "out.test.aqc")]
)
def test_every_topic_equals_trec_evals_published_output(run, output):
    grades, scored = defaultdict(dict), defaultdict(list)
    for topic, _, doc, grade in rows("qrels.test"):
        grades[topic][doc] = int(grade)
    for topic, _, doc, _, score, *_ in rows(run):
        scored[topic].append((float(score), doc))
    checked = 0
    for measure, topic, value in rows(output):
        name, _, k = measure.rpartition("_")
        metric = partial(AT_K[name], k=int(k)) if name in AT_K else WHOLE.get(measure)
        if metric and topic != "all":
            ranking = [doc for _, doc in sorted(scored[topic], reverse=True)]
            assert f"{metric(ranking, grades[topic]):.4f}" == value, (measure, topic)
            checked += 1
    assert checked >= 64


def test_graded_ndcg_equals_scikit_learns():
    grades = {"a": 1, "b": 0, "c": 3, "d": 2}
    assert ndcg("abcd", grades, 3) == pytest.approx(ndcg_score([list(grades.values())], [[4, 3, 2, 1]], k=3))


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(docs), st.dictionaries(docs, st.floats(-1, 1e308)))
def test_scores_stay_in_range_and_a_repeat_is_worth_an_irrelevant_document(ranking, grades):
    without_repeats = ["other" if doc in ranking[:at] else doc for at, doc in enumerate(ranking)]
    for metric in METRICS:
        assert 0 <= metric(ranking, grades) == metric(without_repeats, grades) <= 1


@pytest.mark.parametrize("metric", METRICS)
def test_a_topic_with_no_relevant_document_scores_zero(metric):
    assert metric(["a"], {"a": 0}) == metric([], {}) == 0


@pytest.mark.parametrize("metric", METRICS)
def test_a_numeric_id_equals_its_text(metric):
    assert metric([7, "8", 9], {"7": 1, 8: 1, "9": 1}) == 1
