"""``fuzzyext predict``. Under torchrun, each rank takes a part of the input, and rank 0 writes."""

import os
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch.distributed

import fuzzyext
from fuzzyext import ESTIMATORS
from fuzzyext.backend import default_device
from fuzzyext.cli import inputs
from fuzzyext.cli.console import plain_warnings, say
from fuzzyext.cli.preview import preview
from fuzzyext.cli.results import MEMBERSHIPS, PREDICT_FILES, Results
from fuzzyext.cli.summary import summarize
from fuzzyext.readers import Samples

Part = tuple[Samples, np.ndarray, np.ndarray]  # without the data; memberships; scores


def run(args: Namespace) -> None:
    with _ranks() as (rank, n_ranks), plain_warnings():
        folder = args.out or Results.default_folder(args.input, "predicted")
        writes = rank == 0 and not args.dry_run
        results = Results(folder, args.overwrite, args.input, PREDICT_FILES) if writes else None
        model = fuzzyext.load(args.model, device=_own_device(args.device, n_ranks))
        if args.dry_run:
            return None if rank else preview(_read(model, args, 0, 1))
        start = time.perf_counter()
        part = _predict(model, args, rank, n_ranks)
        parts: Any = [part]
        if n_ranks > 1:
            parts = [None] * n_ranks if rank == 0 else None
            torch.distributed.gather_object(part, parts)
    if results:
        samples, memberships, scores = _joined(parts)
        if n_ranks > 1:
            inputs.announce(samples, quiet=True)
        with results.writing():
            results.write_tables(samples, memberships, scores)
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


def _read(model: Any, args: Namespace, rank: int, n_ranks: int) -> Samples:
    kind = next(kind for kind, name in ESTIMATORS.items() if name == type(model).__name__)
    names = list(getattr(model, "feature_names_in_", []))  # from a model fitted on a DataFrame
    like = model.metadata_.get("reader", {"columns": names} if names else {})
    return inputs.read(kind, args, like, (rank, n_ranks))


def _predict(model: Any, args: Namespace, rank: int, n_ranks: int) -> Part:
    samples, names = _read(model, args, rank, n_ranks), getattr(model, "feature_names_in_", None)
    if n_ranks == 1:
        inputs.announce(samples, args.quiet)
    elif not args.input.is_dir():  # of a folder, only this rank's images were decoded
        samples = samples.shard(rank, n_ranks)
    if not len(samples):
        return replace(samples, data=None), np.empty((0, model.n_clusters_), "f"), np.empty(0, "f")
    data = pd.DataFrame(samples.data, columns=names) if names is not None else samples.data
    memberships, scores = model.assess(data)
    return replace(samples, data=None), memberships, scores


def _joined(parts: list[Part]) -> Part:
    if len(parts) == 1:
        return parts[0]
    shards, memberships, scores = zip(*parts, strict=True)
    samples = replace(
        shards[0],
        ids=[item for shard in shards for item in shard.ids],
        skipped=[item for shard in shards for item in shard.skipped],
    )
    if not len(samples):
        raise ValueError("none of the samples could be read")
    if samples.labels is not None:
        samples.labels = np.concatenate([shard.labels for shard in shards])
    for name in ("starts", "sources"):
        if (first := getattr(samples, name)) is not None:
            setattr(samples, name, first.append([getattr(shard, name) for shard in shards[1:]]))
    if samples.extra is not None:
        samples.extra = pd.concat([shard.extra for shard in shards], ignore_index=True)
    return samples, np.concatenate(memberships), np.concatenate(scores)
