"""Core sets: the samples that most surely belong to each cluster."""

import torch
from torch import Tensor


def core_labels(memberships: Tensor, ratio: float, threshold: float) -> Tensor:
    """Each sample's cluster if it is in that cluster's core set, and otherwise -1.

    A core set holds those of a cluster's samples that are among its ``floor(ratio * N / K)``
    highest memberships and reach ``threshold``. It may be empty.
    """
    n_samples, n_clusters = memberships.shape
    confidence, labels = memberships.max(1)
    order = confidence.argsort(descending=True, stable=True)
    grouped, regroup = labels[order].sort(stable=True)
    rank = torch.empty_like(labels)
    positions = torch.arange(n_samples, device=labels.device)
    rank[order[regroup]] = positions - torch.searchsorted(grouped, grouped)
    chosen = (rank < int(ratio * n_samples / n_clusters)) & (confidence >= threshold)
    return torch.where(chosen, labels, -1)
