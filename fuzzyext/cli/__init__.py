"""The ``fuzzyext`` command. Each command is imported when it runs, so ``--help`` is instant."""

import shlex
import sys
from collections.abc import Sequence

from fuzzyext.cli.console import complain
from fuzzyext.cli.parser import build_parser
from fuzzyext.cli.startup import imported

# What a bad file, option or installation raises. Anything else is a bug, and keeps its traceback.
_MISTAKES = (ValueError, OSError, ImportError, MemoryError, FloatingPointError)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status."""
    words = list(sys.argv[1:] if argv is None else argv)
    args = build_parser().parse_args(words or ["--help"])
    args.command_line = shlex.join(["fuzzyext", *words])
    module = "preview" if getattr(args, "dry_run", False) else args.module
    try:
        imported(f"fuzzyext.cli.{module}").run(args)
    except _MISTAKES as error:
        cause = str(error)
        if isinstance(error, OSError) and error.filename:
            cause = f"{error.filename}: {error.strerror}"
        complain(f"fuzzyext: error: {' '.join(cause.split()) or type(error).__name__}")
        return 1
    except KeyboardInterrupt:
        resumable = getattr(args, "checkpoint", None)
        complain("fuzzyext: interrupted" + ("; run it again to resume" if resumable else ""))
        return 130
    return 0
