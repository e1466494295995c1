import numpy as np
import pytest

from raypan.config.settings import Calibrate
from raypan.core import catalog
from raypan.core.calibration import Calibration, TooFewLabels
from raypan.core.metrics import expected_calibration_error
from raypan.core.scores import Scores, sigmoid
from raypan.utils.hashing import seeded_rng


def overconfident(seed, count=3000):
    rng = seeded_rng("calibration", seed)
    logits = rng.normal(0, 2, count)
    return (rng.random(count) < sigmoid(logits)).astype(int), sigmoid(3 * logits + 2)


def test_platt_scaling_undoes_a_distortion():
    fitted = Calibration.platt(*overconfident(0))
    assert (fitted.slope, fitted.intercept) == pytest.approx((1 / 3, -2 / 3), rel=0.15)
    labels, raw = overconfident(1)
    assert expected_calibration_error(labels, fitted.apply(raw)) < 0.03
    assert expected_calibration_error(labels, raw) > 0.1


def test_a_model_worse_than_chance_is_flattened_and_not_reversed():
    labels, raw = overconfident(0)
    values = Calibration.platt(1 - labels, raw).apply(np.sort(raw))
    assert (np.diff(values) >= 0).all()
    assert values == pytest.approx(1 - labels.mean(), abs=0.02)


def test_non_answers_stay_and_certainty_stays_finite():
    values = Calibration(slope=50, intercept=1).apply(np.array([0, 0.5, 1]))
    assert values.tolist() == pytest.approx([0, 0.5, 1])
    banded = Calibration(band=(0.4, 0.7)).apply(np.array([0.4, 0.45, 0.6, 0.7]))
    assert banded.tolist() == [0.4, 0.5, 0.5, 0.7]


def test_too_few_labels_are_refused_plainly():
    with pytest.raises(TooFewLabels, match="100 that are true and 5 that are false"):
        Calibration.platt(np.array([1] * 100 + [0] * 5), np.linspace(0.6, 0.9, 105))


def test_calibration_error_is_the_mean_gap_over_bins():
    labels, values = np.array([0, 1, 1, 1]), np.array([0.25, 0.25, 0.9, 1.0])
    assert expected_calibration_error(labels, values) == pytest.approx((0.5 + 0.1) / 4)


def test_the_band_raises_pans_overall_score():
    task, (labels, raw) = catalog.task("verification"), overconfident(0)
    banded, plain = (task.calibrate(labels, raw, Calibrate(band=band)) for band in (True, False))
    assert plain.band is None
    with_band, without = (task.measures(labels, Scores(c.apply(raw), [])) for c in (banded, plain))
    assert with_band["overall"] > without["overall"]


@pytest.mark.parametrize("seed", range(8))
def test_the_threshold_does_not_follow_the_noise_of_few_labels(seed):
    rng = seeded_rng("few", seed)
    raw = sigmoid(rng.normal(0, 2, 300))
    labels = (rng.random(300) < raw).astype(int)
    threshold = catalog.task("style-change").calibrate(labels, raw, Calibrate()).threshold
    assert threshold == pytest.approx(0.5, abs=0.05)


def test_the_threshold_moves_towards_the_rare_class():
    rng = seeded_rng("threshold")
    raw = sigmoid(rng.normal(-2.5, 1, 4000))
    labels = (rng.random(4000) < raw).astype(int)
    assert catalog.task("style-change").calibrate(labels, raw, Calibrate()).threshold < 0.35
