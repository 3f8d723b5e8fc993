"""``fuzzyext predict``. Under torchrun, each rank takes a part of the input, and rank 0 writes."""

import os
import time
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch.distributed

from fuzzyext.backend import default_device
from fuzzyext.cli import inputs, stored, tables
from fuzzyext.cli.console import plain_warnings, say
from fuzzyext.cli.results import MEMBERSHIPS, PREDICT_FILES, Results
from fuzzyext.cli.summary import summarize
from fuzzyext.explain import flags
from fuzzyext.readers import Samples


class Part(NamedTuple):
    """One rank's results."""

    ids: Sequence[Any]
    skipped: list[tuple[str, str]]
    labels: np.ndarray | None
    memberships: np.ndarray
    scores: np.ndarray


def run(args: Namespace) -> None:
    with _ranks() as (rank, n_ranks), plain_warnings():
        folder = args.out or Results.default_folder(args.input, "predicted")
        results = None if rank else Results(folder, args.overwrite, args.input, PREDICT_FILES)
        args.quiet |= rank > 0
        model, metadata = stored.opened(args, _own_device(args.device, n_ranks))
        start = time.perf_counter()
        samples, described, _ = inputs.read(metadata["kind"], args, metadata, (rank, n_ranks))
        if n_ranks == 1:
            inputs.announce(samples, args.quiet)
        # Of a folder, only this rank's images were decoded.
        own = samples if args.input.is_dir() or n_ranks == 1 else samples.shard(rank, n_ranks)
        part = Part(own.ids, own.skipped, own.labels, *_assessed(model, own))
        parts: Any = [part]
        if n_ranks > 1:
            parts = [None] * n_ranks if rank == 0 else None
            torch.distributed.gather_object(part, parts)
    if not results:
        return
    ids, skipped, labels, *assessed = zip(*parts, strict=True)
    if args.input.is_dir():
        samples.ids, samples.skipped = sum(ids, []), sum(skipped, [])
        samples.labels = None if samples.labels is None else np.concatenate(labels)
        described = described.reindex(range(len(samples)))
    if not len(samples):
        raise ValueError("none of the samples could be read")
    if n_ranks > 1:
        inputs.announce(samples, quiet=True)
    memberships, scores = map(np.concatenate, assessed)
    flagged = flags(samples) if metadata["kind"] == "series" else None
    table = tables.memberships_table(model, samples, memberships, scores, described, flagged)
    with results.writing():
        results.write_table(MEMBERSHIPS, table)
        results.write_skipped(samples)
    summarize(samples, memberships, time.perf_counter() - start)
    say(f"Wrote {results.folder / MEMBERSHIPS}")


@contextmanager
def _ranks() -> Iterator[tuple[int, int]]:
    if int(os.environ.get("WORLD_SIZE", 1)) == 1 or "RANK" not in os.environ:
        yield 0, 1
        return
    is_ours = not torch.distributed.is_initialized()  # a script that calls main may have a group
    if is_ours:
        torch.distributed.init_process_group("gloo")  # only results travel, from CPU to CPU
    try:
        yield torch.distributed.get_rank(), torch.distributed.get_world_size()
    finally:
        if is_ours:
            torch.distributed.destroy_process_group()


def _own_device(device: str, n_ranks: int) -> str:
    if n_ranks > 1 and device in ("auto", "cuda") and default_device().type == "cuda":
        return f"cuda:{int(os.environ.get('LOCAL_RANK', 0)) % torch.cuda.device_count()}"
    return device


def _assessed(model: Any, samples: Samples) -> tuple[np.ndarray, np.ndarray]:
    if not len(samples):
        return np.empty((0, model.n_clusters_), "f"), np.empty(0, "f")
    return model.assess(samples)
