"""Principal axes of a table."""

import torch
from torch import Tensor

from fuzzyext.threads import on_one_thread

POWER_STEPS = 2


def principal_axes(centered: Tensor, count: int) -> Tensor:
    """The directions [D, at most count] along which the rows of ``centered`` [n, D] vary most.

    Subspace iteration from a fixed start: unlike ``torch.svd_lowrank`` it uses no global generator.
    """
    n_rows, n_columns = centered.shape
    count = min(count, n_columns, max(n_rows - 1, 1))
    width = min(count + 8, n_columns)
    # Rows summed with random signs already lean towards the leading axes.
    signs = torch.randint(2, (n_rows, width), generator=torch.Generator().manual_seed(0)) * 2 - 1
    image = signs.to(centered)
    for _ in range(POWER_STEPS):
        basis = on_one_thread(torch.linalg.qr, centered.T @ image).Q
        image = centered @ basis
    image = image.double()
    rotation = on_one_thread(torch.linalg.eigh, image.T @ image).eigenvectors
    return basis @ rotation.flip(1)[:, :count].to(basis)
