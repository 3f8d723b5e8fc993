import io
import time

import pytest

from fuzzyext import progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("verbose", "stream", "seconds", "shown"),
    [
        ("auto", Terminal, 90, True),
        ("auto", Terminal, 40, False),
        ("auto", io.StringIO, 90, False),
        (False, Terminal, 90, False),
        (True, io.StringIO, 1, True),
    ],
)
def test_long_work_shows_its_progress_on_a_terminal(verbose, stream, seconds, shown, monkeypatch):
    monkeypatch.setattr("sys.stderr", stderr := stream())
    start = time.time()
    with progress.progress_bar(verbose, total=100) as bar:
        for step in range(20):
            monkeypatch.setattr(time, "time", lambda step=step: start + seconds * step / 100)
            bar.update()
        bar.set_description("cluster")
    assert bool(stderr.getvalue()) == shown
