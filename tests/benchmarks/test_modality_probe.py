import numpy as np

from benchmarks.modality_probe import probe_accuracy
from tests.helpers import normal


def test_the_probe_is_at_chance_until_one_direction_separates_the_modalities():
    training, test = normal(500, 2, 8), normal(500, 2, 8, seed=1)
    assert 45 < probe_accuracy(training, test) < 55
    offset = np.zeros((2, 8))
    offset[0, 3] = 10
    assert probe_accuracy(training + offset, test + offset) == 100
