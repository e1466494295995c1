import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics

from raypan.tasks.verification.measures import measures

VALUES = st.sampled_from([0.0, 0.2, 0.49, 0.5, 0.51, 0.9, 1.0])
ROWS = st.lists(st.tuples(st.integers(0, 1), VALUES, st.integers(0, 3)), max_size=20)


def columns(rows):
    return map(np.array, zip((0, 0.7, 1), (1, 0.3, 1), *rows, strict=True))


@settings(deadline=None, derandomize=True, max_examples=30)
@given(ROWS)
def test_measures_agree_with_scikit_learn(rows):
    labels, values, _ = columns(rows)
    ours, answered = measures(labels, values), values != 0.5
    truth, said = labels[answered], values[answered] > 0.5
    assert ours["auc"] == pytest.approx(metrics.roc_auc_score(labels, values))
    assert ours["brier"] == pytest.approx(1 - metrics.brier_score_loss(labels, values))
    assert ours["F1"] == pytest.approx(metrics.f1_score(truth, said))
    plain = measures(truth, values[answered])
    assert plain["c@1"] == pytest.approx(metrics.accuracy_score(truth, said))
    assert plain["f_05_u"] == pytest.approx(metrics.fbeta_score(truth, said, beta=0.5))


@settings(deadline=None, derandomize=True, max_examples=50)
@given(ROWS)
def test_a_weight_counts_its_label_that_many_times(rows):
    labels, values, weights = columns(rows)
    repeated = measures(labels.repeat(weights), values.repeat(weights))
    assert measures(labels, values, weights) == pytest.approx(repeated)


def test_non_answers_earn_part_of_a_right_answer():
    ours = measures(np.array([1, 1, 0, 0, 1]), np.array([0.9, 0.1, 0.2, 0.5, 0.5]))
    assert ours["c@1"] == pytest.approx((2 + 2 * 2 / 5) / 5)
    assert ours["f_05_u"] == pytest.approx(1.25 / (1.25 + 0.25 * 3))


def test_no_answers_and_one_class_still_give_numbers():
    ours = measures(np.ones(3, int), np.full(3, 0.5))
    assert [ours[name] for name in ("auc", "c@1", "f_05_u", "F1")] == [0.5, 0, 0, 0]
