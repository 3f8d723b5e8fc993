"""Read the input of a command, and say what was read."""

from argparse import Namespace
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from fuzzyext import readers
from fuzzyext.cli.console import complain
from fuzzyext.cli.known import read_known
from fuzzyext.readers.images import BACKBONE_SIZE, SCRATCH_SIZE
from fuzzyext.readers.plan import OPTION_NAMES
from fuzzyext.readers.samples import listed

_SKIPPED_SHOWN = 5
_DATA = ("columns", "keep", "data")  # the reader's settings that name columns of data


class Input(NamedTuple):
    samples: readers.Samples
    described: pd.DataFrame  # the columns of --describe, with a row for each sample
    known: dict[int, str]  # the labels of --known, by row


def read(
    kind: str,
    args: Namespace,
    stored: dict[str, Any] | None = None,
    shard: tuple[int, int] = (0, 1),
) -> Input:
    """``stored`` is the metadata of a model, whose own input this one is read like."""
    like, options = (stored or {}).get("reader", {}), given(args, OPTION_NAMES)
    sources, describe = getattr(args, "known", None) or [], getattr(args, "describe", None) or []
    files = [Path(source) for source in sources if Path(source).is_file()]
    columns = [source for source in sources if not Path(source).is_file()]
    is_table = kind != "images" and args.input.suffix.lower() not in readers.arrays.SUFFIXES
    for name in columns:
        if not is_table or Path(name).suffix.lower() in (".csv", ".tsv", ".txt", ".xlsx"):
            raise FileNotFoundError(f"--known {name}: no such file")
    if describe and not is_table:
        raise ValueError("--describe names columns, so it applies only to tables")
    if args.command == "recluster" and not is_table:  # whose readers do not carry these over
        options = {n: like[n] for n in ("id", "label", "array") if n in like} | options
    # An id is in the results anyway, and would lose its role if it were set aside.
    ids = {name.casefold() for name in options.get("id", like.get("id", ()))}
    describe = [name for name in describe if name.casefold() not in ids]
    if aside := list(dict.fromkeys(columns + describe)):
        _check_unused(aside, options, like)
        options["ignore"] = aside + options.get("ignore", like.get("ignore", []))
    samples = _samples(kind, args, options, like, shard)

    others = pd.DataFrame(samples.extra, index=range(len(samples)))
    if samples.labels is not None:
        others[samples.plan.label or "label"] = samples.labels
    headings = dict(zip(aside, samples.plan.ignore or (), strict=False))
    for name in (name for name in headings.values() if name not in others):
        raise ValueError(f"column `{name}` is empty, or has no one value for any sample")
    remembered = [name for name in (stored or {}).get("describe", ()) if name in others]
    described = others[list(dict.fromkeys(map(headings.get, describe))) or remembered]
    labelled = others[list(dict.fromkeys(map(headings.get, columns)))]
    return Input(samples, described, read_known(samples, labelled, files))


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


def _check_unused(names: list[str], options: dict[str, Any], like: dict[str, Any]) -> None:
    used = [settings.get(option, ()) for settings in (options, like) for option in _DATA]
    data = {name.casefold() for names in used for name in names}
    if taken := [name for name in names if name.casefold() in data]:
        raise ValueError(
            f"--describe and --known take columns that are not data, unlike {listed(taken)}; "
            "clusters.csv describes the data anyway"
        )


def _samples(
    kind: str, args: Namespace, options: dict[str, Any], like: Any, shard: tuple[int, int]
) -> readers.Samples:
    if kind != "images":
        reader = readers.read_series if kind == "series" else readers.read_vectors
        return reader(args.input, like=like, **options)
    readers.Options(**options).refuse(options.keys() - {"id", "label", "array"}, "images")
    # Images for a model from Python, whose needs are not known, are kept large and whole.
    sizing: dict[str, Any] = {"size": BACKBONE_SIZE}
    if args.command == "images" and args.backbone not in (None, "auto"):
        sizing["crop"] = True
    elif args.command == "images":
        sizing["size"] = "auto" if args.backbone and args.preset != "paper" else SCRATCH_SIZE
    samples = readers.read_images(
        args.input, like=like, shard=shard, verbose=not args.quiet, **sizing, **options
    )
    samples.settings |= options
    return samples
