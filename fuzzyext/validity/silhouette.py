"""Silhouettes on a bounded sample, so that their cost does not grow with the square of N."""

import torch
from torch import Generator, Tensor

SAMPLE = 2000
BLOCK = 2**19  # distances held at a time


def fixed_sample(n_samples: int, size: int | None = SAMPLE) -> Tensor:
    """Return the indices of at most ``size`` rows, the same ones at every call."""
    if size is None or n_samples <= size:
        return torch.arange(n_samples)
    return torch.randperm(n_samples, generator=Generator().manual_seed(0))[:size]


def silhouettes(points: Tensor, labels: Tensor) -> Tensor:
    """Return each row's silhouette: 0 if it is alone in its cluster, or there is one cluster."""
    x = points.double()
    x = x - x.cpu().median(0).values.to(x.device)
    _, own, sizes = labels.unique(return_inverse=True, return_counts=True)
    members = torch.nn.functional.one_hot(own).double()  # [n, K]
    blocks = x.split(max(BLOCK // len(x), 1))
    totals = torch.cat([torch.cdist(block, x) @ members for block in blocks])  # [n, K]

    own = own.unsqueeze(1)
    inside = (totals.gather(1, own) / (sizes[own] - 1))[:, 0]
    outside = (totals / sizes).scatter_(1, own, torch.inf).amin(1)
    values = (outside - inside) / torch.maximum(inside, outside)
    return values.nan_to_num(0.0)
