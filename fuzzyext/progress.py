"""Progress bars on stderr."""

import math
import sys
import time
from typing import Any

from tqdm import auto, std

LONG = 60.0  # seconds
SETTLING = 2.0  # the first seconds say little about the pace


def progress_bar(verbose: bool | str, **options: Any) -> std.tqdm:
    """A tqdm bar. With ``"auto"`` it shows only on a terminal, and only for long work."""
    if verbose == "auto":
        return _WhenLong(delay=math.inf, disable=None, file=sys.stderr, **options)
    return auto.tqdm(disable=not verbose, **options)


class _WhenLong(std.tqdm):
    """Hidden until its pace so far says that all the work will take ``LONG`` seconds."""

    delay: float

    def update(self, n: float | None = 1) -> bool | None:
        if not self.disable and self.delay:
            elapsed, done = time.time() - self.start_t, self.n - self.initial
            if elapsed > SETTLING and elapsed * (self.total - self.initial) > LONG * done > 0:
                self.delay = 0
        return super().update(n)

    def display(self, *args: Any, **kwargs: Any) -> bool:
        return not self.delay and super().display(*args, **kwargs)
