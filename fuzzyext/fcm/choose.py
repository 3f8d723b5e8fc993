"""Scores the values of K for a table."""

import torch
from torch import Tensor

from fuzzyext.fcm.starts import kmeans
from fuzzyext.validity.choice import Judged
from fuzzyext.validity.silhouette import fixed_sample, silhouettes

CLEAR_SILHOUETTE = 0.7
DETAIL_BONUS, DETAIL_COST = 0.2, 0.1


def judge(points: Tensor, candidates: list[int], seed: int) -> dict[int, Judged]:
    """The score and the labels of k-means at each K."""
    found = {k: kmeans(points, k, seed)[1] for k in candidates if k <= len(points)}
    return {k: Judged(partition_score(points, labels), labels) for k, labels in found.items()}


def partition_score(points: Tensor, labels: Tensor) -> float:
    """How well separated the clusters are, with a small bonus for finer partitions.

    The plain silhouette keeps rising as clusters get further apart, so it joins two clear groups
    whenever a third is far away. Here each row counts as fully separated at 0.7, and the entropy
    of the cluster sizes decides among partitions that are about equally well separated. Where
    separation is poor the bonus turns into a cost, or a continuum would be cut into many pieces.
    """
    index = fixed_sample(len(points))
    values = silhouettes(points[index], labels[index]).clamp_max(CLEAR_SILHOUETTE)
    separation = float(values.mean()) / CLEAR_SILHOUETTE
    entropy = float(torch.special.entr(labels[index].bincount() / len(index)).sum())
    clarity = max(separation, 0)
    bonus = DETAIL_BONUS * clarity**6 - DETAIL_COST * clarity * (1 - clarity)
    return separation + bonus * entropy
