"""Guides the clusters by a few known labels, and picks the samples that are worth labelling."""
