"""``--dry-run``: the plan as options, the first samples, and what is left out."""

import shlex
from argparse import Namespace

import numpy as np

from fuzzyext.cli import inputs, stored
from fuzzyext.cli.console import plain_warnings, say
from fuzzyext.cli.parser import SEPARATOR_NAMES
from fuzzyext.modelfile.metadata import peek
from fuzzyext.readers import Plan, Samples

_SAMPLES_SHOWN, _VALUES_SHOWN, _CHANNELS_SHOWN, _SKIPPED_SHOWN = 5, 8, 3, 50


def run(args: Namespace) -> None:
    with plain_warnings():
        metadata = peek(args.model) if "model" in args else {"kind": args.command}
        if not {"kind", "reader"} <= metadata.keys() and "model" in args:  # saved from Python
            metadata = stored.opened(args, "cpu")[1]
        samples = inputs.read(metadata["kind"], args, metadata).samples
    say(f"Read {samples.summary}.")
    for note in samples.notes:
        say(f"  {note}")
    if words := as_options(samples.plan):
        say(f"Plan: {shlex.join(words)}")
    say("First samples:")
    for line in _first_samples(samples):
        say(f"  {line}")
    left_out = samples.skipped_columns + samples.skipped
    say("Left out:" if left_out else "Nothing is left out.")
    for name, reason in left_out[:_SKIPPED_SHOWN]:
        say(f"  {name}: {reason}")
    if len(left_out) > _SKIPPED_SHOWN:
        say(f"  and {len(left_out) - _SKIPPED_SHOWN:,} more")


def as_options(plan: Plan) -> list[str]:
    """The words of a command line that reads the file by this plan."""
    words = []
    for name, value in plan.given().items():
        option = name.replace("_", "-")
        value = SEPARATOR_NAMES.get(value, value) if name == "separator" else value
        if isinstance(value, bool):
            words.append(f"--{option}" if value else f"--no-{option}")
        elif value != []:
            words += [f"--{option}", *map(str, value if isinstance(value, list) else [value])]
    return words


def _first_samples(samples: Samples) -> list[str]:
    """A small table, with a line for each vector or for each channel of a series."""
    if np.ndim(samples.data[0]) > 2 or not samples.settings.get("version"):  # images
        return list(map(str, samples.ids[:_SAMPLES_SHOWN]))
    is_series = np.ndim(samples.data[0]) == 2
    titles = samples.steps if is_series else samples.columns
    rows = [[samples.id_name, *map(_shown, [] if titles is None else titles[:_VALUES_SHOWN])]]
    for name, sample in zip(samples.ids[:_SAMPLES_SHOWN], samples.data, strict=False):
        channels = np.atleast_2d(sample)
        for j, values in enumerate(channels[:_CHANNELS_SHOWN]):
            channel = f" [{samples.columns[j] if samples.columns else j + 1}]" * (len(channels) > 1)
            rows.append([f"{name}{channel}", *map(_shown, values[:_VALUES_SHOWN])])
    widths = [max(len(row[j]) for row in rows if row[j:]) for j in range(max(map(len, rows)))]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _shown(value: object) -> str:
    if isinstance(value, float | np.floating):
        return f"{value:.7g}"
    return str(value).removeprefix("0 days ").removesuffix(" 00:00:00")
