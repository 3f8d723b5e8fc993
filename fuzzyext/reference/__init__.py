"""The plain-PyTorch twin of each op: test oracle and benchmark baseline."""

from fuzzyext.reference.bank import kernel_shares
from fuzzyext.reference.encoder import dilated_blocks, dilated_peaks
from fuzzyext.reference.fcm import fcm_centers, fcm_distances, fcm_memberships, fcm_step, fcm_sums
from fuzzyext.reference.loss import hierarchical_contrastive_loss
from fuzzyext.reference.mixing import mix_hard_negatives
from fuzzyext.reference.neighbors import nearest_neighbors
from fuzzyext.reference.random import random_normal, random_uniform
from fuzzyext.reference.step import clustering_loss, crop_and_pool, draw_views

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
