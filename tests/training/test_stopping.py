import signal

import pytest

from jaxsurg.training import stopping


@pytest.mark.parametrize(("presses", "finishes"), [(1, True), (2, False)])
def test_ctrl_c_is_acknowledged_at_once_and_only_a_second_one_cuts_the_work_short(presses, finishes, capfd):
    finished = False
    with pytest.raises(KeyboardInterrupt), stopping.deferred():
        signal.raise_signal(signal.SIGINT)
        assert "will stop and save" in capfd.readouterr().err
        if presses == 2:
            signal.raise_signal(signal.SIGINT)
        finished = True
    assert finished == finishes
