"""One of the two gloo processes of test_distributed.py: ``python -m ... RANK FOLDER``."""

import os
import pickle
import signal
import sys
from pathlib import Path

import numpy as np
import torch.distributed as dist

from fuzzyext import FuzzyCMeans
from fuzzyext.fcm.rows import Rows
from tests.fcm.data import blobs

X, LABELS = blobs([4000, 4000, 4000, 30], spread=6, dtype=np.float32)
WEIGHTS = np.linspace(0.5, 2, len(X))
START = np.array([X[k == LABELS][0] for k in range(4)])
# name: (rows on rank 0, settings, weights)
FROM_EQUAL_CENTRES = {
    "unequal": (1000, {"m": 1.5}, None),
    "first empty": (0, {}, None),
    "second empty": (len(X), {"standardize": True}, WEIGHTS),
    "fewer rows than clusters": (1, {"standardize": True}, WEIGHTS),
}


def shard(values, rank, cut):
    return None if values is None else np.split(values, [cut])[rank]


def attempt(table, weights=None, **settings):
    """Return the fitted model, or the error."""
    model = FuzzyCMeans(4, distributed=True, device="cpu").set_params(**settings)
    try:
        return model.fit(table, sample_weight=weights)
    except (ValueError, RuntimeError) as error:
        return error


def main(rank, folder):
    dist.init_process_group("gloo", (folder / "store").as_uri(), world_size=2, rank=rank)
    results = {
        name: attempt(shard(X, rank, cut), shard(weights, rank, cut), init=START, **settings)
        for name, (cut, settings, weights) in FROM_EQUAL_CENTRES.items()
    }
    by_group = X[(LABELS == 3) == rank]
    results["own starts"] = attempt(by_group, n_clusters=[3, 4, 5], random_state=rank)
    results["small"] = attempt(shard(X[:90], rank, 0), n_clusters=3)
    mine = shard(X, rank, 5000)
    results["saved"] = attempt(mine, checkpoint=folder / f"checkpoint{rank}")
    results["resumed"] = attempt(mine, checkpoint=folder / f"checkpoint{rank}")
    results["NaN"] = attempt(mine * (np.nan if rank else 1))
    results["columns"] = attempt(mine[:, rank:])
    results["settings"] = attempt(mine, n_clusters=3 + rank)

    report = folder / f"results{rank}"
    if rank == 1:
        report.write_bytes(pickle.dumps(results))
        Rows.step = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
    results["death"] = attempt(mine)
    report.write_bytes(pickle.dumps(results))


if __name__ == "__main__":
    main(int(sys.argv[1]), Path(sys.argv[2]))
