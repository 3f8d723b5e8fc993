"""The compiled ops. Each has a twin of the same name in :mod:`fuzzyext.reference`."""

from fuzzyext.ops.bank import kernel_shares
from fuzzyext.ops.encoder import dilated_blocks, dilated_peaks
from fuzzyext.ops.fcm import fcm_centers, fcm_distances, fcm_memberships, fcm_step, fcm_sums
from fuzzyext.ops.loss import hierarchical_contrastive_loss
from fuzzyext.ops.mixing import mix_hard_negatives
from fuzzyext.ops.neighbors import nearest_neighbors
from fuzzyext.ops.random import random_normal, random_uniform

__all__ = [
    "kernel_shares",
    "dilated_blocks",
    "dilated_peaks",
    "fcm_centers",
    "fcm_distances",
    "fcm_memberships",
    "fcm_step",
    "fcm_sums",
    "hierarchical_contrastive_loss",
    "mix_hard_negatives",
    "nearest_neighbors",
    "random_normal",
    "random_uniform",
]
