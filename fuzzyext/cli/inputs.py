"""Read the input of a command, and say what was read."""

from argparse import Namespace
from typing import Any

from fuzzyext import readers
from fuzzyext.cli.console import complain
from fuzzyext.readers.plan import OPTION_NAMES

BACKBONE_SIZE = 256
SCRATCH_SIZE = 64
_SKIPPED_SHOWN = 5


def read(
    kind: str, args: Namespace, like: dict[str, Any] | None = None, shard: tuple[int, int] = (0, 1)
) -> readers.Samples:
    options = given(args, OPTION_NAMES)
    if kind != "images":
        reader = readers.read_series if kind == "series" else readers.read_vectors
        return reader(args.input, like=like, **options)
    readers.Options(**options).refuse(options.keys() - {"id", "label", "array"}, "images")
    # Images for a model from Python, whose needs are not known, are kept large and whole.
    backbone = getattr(args, "backbone", None)
    size = SCRATCH_SIZE if args.command == "images" and not backbone else BACKBONE_SIZE
    verbose = not args.quiet and shard[0] == 0
    return readers.read_images(
        args.input,
        size=size,
        crop=bool(backbone),
        like=like,
        shard=shard,
        verbose=verbose,
        **options,
    )


def given(args: Namespace, names: Any) -> dict[str, Any]:
    """Those of the named options that this command has, and that have a value."""
    return {
        name: value for name, value in vars(args).items() if name in names and value is not None
    }


def announce(samples: readers.Samples, quiet: bool) -> None:
    if not quiet:
        complain(f"Read {samples.summary}.")
        for note in samples.notes:
            complain(f"  {note}")
    left_out = samples.skipped_columns + samples.skipped
    for name, reason in left_out[:_SKIPPED_SHOWN]:
        complain(f"  Left out {name}: {reason}")
    if len(left_out) > _SKIPPED_SHOWN:
        complain(f"  Left out {len(left_out) - _SKIPPED_SHOWN:,} more; see skipped.csv.")
