"""The plain-PyTorch twin of each op: test oracle and benchmark baseline."""

from fuzzyext.reference.fcm import fcm_centers, fcm_memberships, fcm_step, fcm_sums

__all__ = ["fcm_centers", "fcm_memberships", "fcm_step", "fcm_sums"]
