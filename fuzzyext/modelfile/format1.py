"""Rewrites the fitted attributes of a format 1 file as the current records, still as dicts."""

import math
from typing import Any

import torch

from fuzzyext.fcm.centers import real_groups

Tree = dict[str, Any]


def migrated(estimator: str, stored: Tree) -> Tree:
    fitted: Tree = {"cluster_names_": None} | stored
    sizes = torch.tensor(fitted["cluster_sizes_"])
    scaled, head = fitted.pop("_scaled_centers_", None), fitted.pop("head_", None)
    centers = torch.tensor(fitted["cluster_centers_"] if scaled is None else scaled)
    if head is None:
        fitted["clusters_"] = {"centers": centers, "sizes": sizes, "is_group": real_groups(sizes)}
    else:
        fitted["clusters_"] = {"samples": head[0], "coordinates": head[1], "centers": centers}
    if estimator != "FuzzyCMeans":
        convert = _series_encoder if estimator == "FCACC" else _image_encoder
        fitted["encoder_"] = convert(fitted["encoder_"])
    return fitted


def _series_encoder(old: Tree) -> Tree:
    def renamed(parts: Tree) -> Tree:
        return {{"slopes": "differences"}.get(name, name): part for name, part in parts.items()}

    total = math.hypot(*(float(part["weight"]) for part in old["projections"].values()))
    parts = {
        name: {
            "power": 1.0,
            "mean": part["mean"],
            "axes": part["axes"],
            "floor": 0.01 * float(part["limit"]),
            "limit": float(part["limit"]),
            "weight": float(part["weight"]) / total,
        }
        for name, part in renamed(old["projections"]).items()
    }
    return {
        "scaling": old["scaling"] | {"borrow": False},
        "weights": {"skip": None} | old["weights"],
        "filters": renamed(old["banks"]),
        "span": old["span"],
        "projection": {"parts": parts, "axes": None} if parts else None,
        "fast": False,
    }


def _image_encoder(old: Tree) -> Tree:
    projection, backbone = old["projection"], old.get("backbone")
    parts = {
        name: {
            "power": 1.0,
            "mean": mean,
            "axes": None,
            "floor": 1e-5 * float(mean.norm()) + 1e-30,
            "limit": math.inf,
            "weight": length,
        }
        for name, mean, length in zip(
            ("code", "features", "maps"), projection["means"], projection["lengths"], strict=False
        )
    }
    absent = {"name": None, "weights": None, "fingerprint": None, "quick": False}
    pixels = dict(old["pixels"])
    pixels["shades"] = {
        "low": [pixels.pop("low")],
        "high": [pixels.pop("high")],
        "fills": [],
        "kind": "uint8" if pixels.pop("from_bytes") else "float",
    }
    return {
        "source": {
            "pixels": pixels,
            "backbone": backbone and absent | backbone,
            "mean": old.get("mean"),
        },
        "network": old["network"],
        "shape": old["shape"],
        "weights": old["weights"],
        "projection": {"parts": parts, "axes": projection["axes"]},
    }
