"""The peers' reformulations compute what their plain forms do."""

import json
from dataclasses import asdict

import pytest

from tests.helpers import tiny

torch = pytest.importorskip("torch", reason="needs the peers extra")


def test_reformulated_convolutions():
    from benchmarks.peers.frames import Stem
    from benchmarks.peers.temporal import Conv

    stem, images = Stem(3, 5, 7, 2, 3), torch.randn(2, 3, 12, 16)
    torch.testing.assert_close(stem(images), torch.nn.Conv2d.forward(stem, images))
    for taps, dilation in ((1, 1), (3, 4), (51, 1)):
        conv, x = Conv(5, 6, taps, True, dilation), torch.randn(40, 5)
        torch.testing.assert_close(conv(x), torch.nn.Conv1d.forward(conv, x.T).T)


def test_stacked_members_train():
    from benchmarks.peers import run

    config = json.loads(json.dumps(asdict(tiny("--frames.views rgb wavelet fourier"))))
    options = {"window": 64, "members": 3, "stacked": True, "reformulated": True, "half": True}
    assert run("temporal", config, jpegs=None, seconds=0.01, **options)["per_s"] > 0
