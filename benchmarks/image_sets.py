"""The six image sets of the DAFC paper, with training and test images pooled."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from fuzzyext.extras import require

LOADERS = {
    "mnist": "MNIST",
    "fashion": "FashionMNIST",
    "svhn": "SVHN",
    "cifar10": "CIFAR10",
    "cifar100": "CIFAR100",
    "stl10": "STL10",
}
# ACC, NMI and ARI from Tables I to III of the paper.
PAPER = {
    "mnist": (0.9703, 0.9370, 0.9380),
    "fashion": (0.6180, 0.5889, 0.4862),
    "svhn": (0.1701, 0.1149, 0.1431),
    "cifar10": (0.6876, 0.3025, 0.2912),
    "cifar100": (0.3359, 0.2976, 0.1422),
    "stl10": (0.5631, 0.4553, 0.2752),
}


def load(name, root, fine=False):
    """Images and labels, from an .npz file or from torchvision, which downloads to ``root``.

    The labels of CIFAR-100 are its 20 superclasses, unless ``fine``.
    """
    if name.endswith(".npz"):
        return _from_file(name, fine)
    loader = getattr(require("torchvision.datasets"), LOADERS[name])
    if name in ("svhn", "stl10"):
        parts = [loader(root, split=split, download=True) for split in ("train", "test")]
    else:
        parts = [loader(root, train=train, download=True) for train in (True, False)]
    images = np.concatenate([np.asarray(part.data) for part in parts])
    return images, np.concatenate([_labels(name, part, fine) for part in parts])


def _labels(name, part, fine):
    if name == "cifar100" and not fine:  # the loader leaves out the 20 superclasses
        path = Path(part.root, part.base_folder, "train" if part.train else "test")
        return pd.read_pickle(path)["coarse_labels"]
    return np.asarray(part.labels if hasattr(part, "labels") else part.targets)


def _from_file(path, fine):
    """Arrays X and y; or encoded images end to end in ``data``, cut at ``offsets``."""
    with np.load(path) as file:
        labels = file["y_coarse" if "y_coarse" in file and not fine else "y"]
        if "X" in file:
            return file["X"], labels
        pieces = np.split(file["data"], file["offsets"][1:-1])
    pictures = (Image.open(io.BytesIO(piece.tobytes())).convert("RGB") for piece in pieces)
    return np.stack([np.asarray(picture) for picture in pictures]), labels
