"""The three terms of DAFC's objective."""

import torch
import torch.nn.functional as F
from torch import Tensor


def reconstruction_loss(decoded: Tensor, target: Tensor) -> Tensor:
    """L_rec: the mean squared error."""
    return F.mse_loss(decoded, target)


def pseudo_label_pairs(memberships: Tensor, epsilon: float) -> Tensor:
    """Which pairs [B, B] have membership vectors [B, K] with a cosine above ``epsilon``."""
    unit = F.normalize(memberships, dim=1)
    return (unit @ unit.T).clamp_(max=1) > epsilon


def similarity_loss(
    z: Tensor, temperature: float, pairs: Tensor | None = None, n_views: int = 2
) -> Tensor:
    """L_sim: the cross-entropy of each row of the cosine matrix against its positives.

    Rows i, i + B, ... of ``z`` [VB, D] are the V views of one sample, and positives of each other.
    ``pairs`` [VB, VB] marks further positives. A row's target gives half its weight to the other
    views and spreads half over all its positives. The diagonal takes no part.
    """
    unit = F.normalize(z, dim=1)
    itself = torch.eye(len(z), dtype=torch.bool, device=z.device)
    other_view = itself[: len(z) // n_views, : len(z) // n_views].repeat(n_views, n_views) ^ itself
    target = other_view.to(z.dtype) / (n_views - 1)
    if pairs is not None:
        positives = ((pairs | other_view) & ~itself).to(z.dtype)
        target = (target + positives / positives.sum(1, keepdim=True)) / 2
    logits = (unit @ unit.T / temperature).masked_fill(itself, -1e9)
    return F.cross_entropy(logits, target)


def clustering_loss(
    points: Tensor, centers: Tensor, memberships: Tensor, m: float, entropy_weight: float
) -> Tensor:
    """L_clu: the mean over samples of Σ u^m·d + Σ (w·d + λ2·w·log w).

    Here d [B, K] holds squared distances to the centres, and w = softmax(−d/λ2) minimises the
    second sum, whose value is then −λ2·logsumexp(−d/λ2). A sample with no membership adds nothing.
    """
    lengths = points.square().sum(1, keepdim=True) + centers.square().sum(1)
    d = torch.addmm(lengths, points, centers.T, alpha=-2)
    adaptive = -entropy_weight * torch.logsumexp(-d / entropy_weight, 1)
    return ((memberships**m * d).sum(1) + adaptive * memberships.sum(1)).mean()
