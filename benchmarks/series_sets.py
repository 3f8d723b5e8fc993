"""Labelled sets of series, from a folder of .npz files or through aeon."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fuzzyext.extras import require

# Mean NMI and Rand index from Tables I and II of the FCACC paper, with its best baseline.
PUBLISHED = pd.read_csv(Path(__file__).parent / "published" / "fcacc.csv", index_col="set")
# Five more methods' NMI on 59 UCR sets, as their authors published it; see docs/benchmarks.md.
OTHERS = pd.read_csv(Path(__file__).parent / "published" / "others.csv", index_col="dataset")


def find(folders: list[Path], names: list[str] | None) -> dict[str, Path | None]:
    """The sets to run, with their files. With neither argument, the paper's."""
    files = {path.stem: path for folder in folders for path in sorted(folder.glob("*.npz"))}
    return {name: files.get(name) for name in names or files or PUBLISHED.index}


def load(name: str, path: Path | None) -> tuple[Any, np.ndarray]:
    """Training and test series together, and their classes as 0, 1, ..."""
    if path:
        with np.load(path) as stored:
            X, y = stored["X"], stored["y"]
    else:
        X, y = require("aeon.datasets").load_classification(name)
    return X, np.unique(y, return_inverse=True)[1]
