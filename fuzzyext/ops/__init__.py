"""The compiled ops. Each has a twin of the same name in :mod:`fuzzyext.reference`."""

from fuzzyext.ops.bank import kernel_shares
from fuzzyext.ops.encoder import dilated_blocks, dilated_peaks
from fuzzyext.ops.fcm import fcm_centers, fcm_distances, fcm_memberships, fcm_step, fcm_sums
from fuzzyext.ops.loss import hierarchical_contrastive_loss
from fuzzyext.ops.mixing import mix_hard_negatives
from fuzzyext.ops.neighbors import nearest_neighbors
from fuzzyext.ops.random import random_normal, random_uniform
from fuzzyext.ops.step import clustering_loss, crop_and_pool, draw_views

__all__ = [
    "clustering_loss",
    "crop_and_pool",
    "dilated_blocks",
    "dilated_peaks",
    "draw_views",
    "fcm_centers",
    "fcm_distances",
    "fcm_memberships",
    "fcm_step",
    "fcm_sums",
    "hierarchical_contrastive_loss",
    "kernel_shares",
    "mix_hard_negatives",
    "nearest_neighbors",
    "random_normal",
    "random_uniform",
]
