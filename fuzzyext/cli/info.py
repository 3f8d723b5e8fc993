"""``fuzzyext info``."""

from argparse import Namespace
from importlib import metadata

import torch

from fuzzyext.backend import build_info, default_device
from fuzzyext.cli.console import say
from fuzzyext.extras import EXTRA_OF


def run(args: Namespace) -> None:
    gpus = [torch.cuda.get_device_name(i) for i in range(torch.cuda.device_count())]
    facts = build_info() | {"gpus": gpus, "default_device": default_device()}
    facts["threads"] = torch.get_num_threads()
    for package, extra in EXTRA_OF.items():
        try:
            facts[package] = metadata.version(package)
        except metadata.PackageNotFoundError:
            facts[package] = f"not installed (the [{extra}] extra)"
    width = max(map(len, facts))
    for name, value in facts.items():
        shown = ", ".join(map(str, value)) if isinstance(value, list | tuple) else value
        say(f"{name.replace('_', ' '):{width}}  {'none' if shown in ('', None) else shown}")
