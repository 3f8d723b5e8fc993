"""Results go to stdout; progress, warnings and errors to stderr."""

import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TextIO


def say(line: str) -> None:
    _print(line, sys.stdout)


def complain(line: str) -> None:
    _print(line, sys.stderr)


def _print(line: str, stream: TextIO) -> None:
    # A user's text may hold what the terminal cannot show, or would take for a command.
    line = "".join(char if char.isprintable() else repr(char)[1:-1] for char in line)
    encoding = stream.encoding or "utf-8"
    print(line.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)


@contextmanager
def plain_warnings() -> Iterator[list[str]]:
    """Show each warning once, as one line with options as they are typed, and collect them."""
    messages: list[str] = []

    def show(message: Any, *_: Any, **__: Any) -> None:
        text = re.sub(
            r'\b(scale|aligned|preset)="(\w+)"', r"--\1 \2", " ".join(str(message).split())
        )
        if text not in messages:
            messages.append(text)
            complain(f"warning: {text}")

    with warnings.catch_warnings():
        warnings.showwarning = show
        yield messages
