"""Made-up embeddings."""

import torch


def blobs(sizes, spread, seed=0):
    """Groups in 16 dimensions, and their labels."""
    generator = torch.Generator().manual_seed(seed)
    labels = torch.arange(len(sizes)).repeat_interleave(torch.tensor(sizes))
    centers = torch.randn(len(sizes), 16, generator=generator)[labels]
    return centers + spread * torch.randn(centers.shape, generator=generator), labels
