"""The plain-PyTorch twin of each op: test oracle and benchmark baseline."""

from fuzzyext.reference.encoder import dilated_blocks
from fuzzyext.reference.fcm import fcm_centers, fcm_memberships, fcm_step, fcm_sums
from fuzzyext.reference.random import random_uniform

__all__ = [
    "dilated_blocks",
    "fcm_centers",
    "fcm_memberships",
    "fcm_step",
    "fcm_sums",
    "random_uniform",
]
