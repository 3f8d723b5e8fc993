import torch

from fuzzyext.deep.cores import core_labels


def test_core_sets_need_both_rank_and_membership():
    first = torch.tensor([0.99, 0.96, 0.98, 0.97, 0.6, 0.1, 0.02, 0.3])
    memberships = torch.stack([first, 1 - first], 1)
    assert core_labels(memberships, 0.5, 0.95).tolist() == [0, -1, 0, -1, -1, -1, 1, -1]
    assert (core_labels(memberships, 0.5, 1.0) == -1).all()
