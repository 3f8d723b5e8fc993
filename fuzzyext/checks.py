"""Checks of the settings and arguments that all estimators take."""

import secrets
from collections.abc import Iterable, Iterator
from numbers import Integral
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fuzzyext.backend import default_device, proven_device

MOST_AUTO = 30  # the largest K that "auto" tries


def is_auto(setting: Any) -> bool:
    return isinstance(setting, str) and setting == "auto"


def is_count(value: Any) -> bool:
    """Whether ``value`` is an integer of at least 1."""
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= 1


def candidates(n_clusters: Any, n_samples: int, limit: int) -> list[int]:
    """Return the values of K to try for an integer, ``"auto"``, or a range or list of integers.

    Values of a range that exceed ``n_samples`` are left out.
    """
    if isinstance(n_clusters, Iterator):
        raise ValueError("n_clusters is an iterator, which can be read only once: pass a list")
    if is_auto(n_clusters):
        values: list[Any] = list(range(2, min(max(n_samples // 4, 2), MOST_AUTO) + 1))
    elif isinstance(n_clusters, Iterable) and not isinstance(n_clusters, str):
        values = list(n_clusters)
    else:
        values = [n_clusters]
    if not values or not all(is_count(value) for value in values):
        raise ValueError(
            "n_clusters must be a positive integer, a range or list of them, or 'auto'; "
            f"got {n_clusters!r}"
        )
    possible = sorted({int(value) for value in values if value <= n_samples})
    if not possible:
        raise ValueError(f"n_samples={n_samples} is fewer than n_clusters={min(values)}")
    if possible[-1] > limit:
        raise ValueError(f"n_clusters={possible[-1]} is above the limit of {limit}")
    return possible


def resolve_device(device: Any) -> torch.device:
    """Turn ``"auto"``, ``"cpu"``, ``"cuda"`` or ``"cuda:N"`` into a device that is present."""
    name, colon, index = str(device).partition(":")
    if name not in ("auto", "cpu", "cuda") or (colon and not index.isdecimal()):
        raise ValueError(f"device must be 'auto', 'cpu', 'cuda' or 'cuda:N'; got {device!r}")
    return default_device() if name == "auto" else proven_device(device)


def resolve_seed(random_state: Any) -> int:
    """Turn ``random_state`` into a seed. None takes one from the system, not from NumPy."""
    if random_state is None:
        return secrets.randbits(31)
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31 - 1))
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31))
    if isinstance(random_state, Integral) and 0 <= int(random_state) < 2**63:
        return int(random_state)
    raise ValueError(
        "random_state must be None, a non-negative integer or a NumPy generator; "
        f"got {random_state!r}"
    )


def check_weights(sample_weight: Any, n_samples: int) -> Tensor | None:
    """Return the weights as a float64 CPU tensor [N], or None if none were given."""
    if sample_weight is None:
        return None
    if isinstance(sample_weight, Tensor):
        sample_weight = sample_weight.detach().to("cpu", torch.float64)
    weights = np.asarray(sample_weight, dtype=np.float64)
    if weights.shape not in ((), (n_samples,)):
        raise ValueError(f"sample_weight has shape {weights.shape}, expected ({n_samples},)")
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError("sample_weight must be finite and not negative")
    return torch.from_numpy(np.broadcast_to(weights, n_samples).copy())
