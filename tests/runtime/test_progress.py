import pytest

from pointprior.runtime.errors import Cancelled
from pointprior.runtime.progress import Progress


def test_callback_receives_stage_name_and_fraction():
    calls = []
    progress = Progress(lambda *arguments: calls.append(arguments))
    with progress.track_stage("terrain"):
        progress.report(0.5)
    assert calls == [("terrain", 0.0), ("terrain", 0.5)]
    assert list(progress.seconds) == ["terrain"]


def test_callback_returning_false_cancels():
    with pytest.raises(Cancelled, match="terrain"), Progress(lambda *_: False).track_stage("terrain"):
        pytest.fail("the stage ran after cancellation")


def test_cancel_makes_next_report_raise():
    progress = Progress()
    progress.cancel()
    with pytest.raises(Cancelled):
        progress.report(0.5)
