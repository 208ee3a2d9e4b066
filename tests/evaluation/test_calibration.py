import numpy as np
import pytest
from sklearn.metrics import brier_score_loss, log_loss

from jaxsurg.evaluation.calibration import fit_temperature, scores_of, steps_of, tempered

CLASSES = ["a", "b", "c"]


@pytest.fixture
def honest():
    """Probabilities, and labels that are drawn from them."""
    rng = np.random.default_rng(0)
    probabilities = rng.dirichlet(np.ones(3), 20000)
    return probabilities, (rng.random((20000, 1)) > probabilities.cumsum(1)).sum(1)


def test_the_scores_match_their_definitions(honest):
    probabilities, labels = honest
    found = scores_of(steps_of(probabilities, CLASSES, np.array(CLASSES, object)[labels]))
    assert (found["nll"], found["brier"]) == pytest.approx(
        (log_loss(labels, probabilities), brier_score_loss(labels, probabilities))
    )
    assert found["ece"] < 0.01 and found["abstaining"][-1]["accuracy"] > 0.9
    sure = scores_of(steps_of(np.array([[0.9, 0.1, 0]] * 4), CLASSES, np.array(["a", "a", "b", "unseen"], object)))
    assert sure["ece"] == pytest.approx(0.4)


def test_the_temperature_undoes_overconfidence(honest):
    assert fit_temperature(tempered(honest[0], 1 / 2.0), honest[1]) == pytest.approx(2.0, rel=0.05)
