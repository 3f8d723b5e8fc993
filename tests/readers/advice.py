"""Do what a refusal says."""

import re
import shlex

from fuzzyext.cli.inputs import given
from fuzzyext.cli.parser import build_parser
from fuzzyext.readers.plan import OPTION_NAMES


def parsed(words):
    """The reader's keyword arguments for some words of a command line."""
    return given(build_parser().parse_args(["predict", "model", "input", *words]), OPTION_NAMES)


def follow_advice(reader, source, **options):
    """The read must stop. Give the result of repeating it with each message's first option."""
    for attempt in range(4):
        try:
            samples = reader(source, **options)
        except ValueError as error:
            advice = re.search(r"pass (--.*?)(?:, | or | if |\. |$)", str(error))
            assert advice, error
            options |= parsed(shlex.split(advice[1]))
        else:
            assert attempt, "the file was read without a question"
            return samples
    raise AssertionError("the advice led nowhere")
