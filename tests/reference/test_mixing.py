"""The partners that the twin draws are the ones that the definition allows, evenly."""

import pytest
import torch

from fuzzyext import reference
from tests.batches import EDGES, TINY, assert_close, parameters


def sources(level, shape, **arguments):
    """The series and the step [B, L, 2] of the vector that is alike, and of the other."""
    grid = torch.cartesian_prod(*map(torch.arange, shape[:2])).view(*shape[:2], 2).double()
    return [
        reference.mix_hard_negatives(grid, level=level, mix=mix, **arguments).long()
        for mix in (1.0, 0.0)
    ]


@pytest.mark.parametrize("case", parameters(TINY | EDGES))
def test_time_partners_are_one_shift_away(case):
    batch, steps, _ = case.shape
    alike, other = sources("time", case.shape, **case.batch())
    for i, n in enumerate(case.lengths or [steps] * batch):
        shift = other[i, 0, 1].item()
        assert 1 <= shift < n if n > 1 else shift == 0
        assert alike[i].tolist() == [[i, t] for t in range(steps)]
        assert other[i].tolist() == [[i, (t + shift) % n if t < n else t] for t in range(steps)]


@pytest.mark.parametrize("case", parameters(TINY | EDGES))
def test_instance_partners_come_from_inside_and_outside_the_core_set(case):
    batch, steps, _ = case.shape
    labels, lengths = case.labels or [-1] * batch, case.lengths or [steps] * batch
    alike, other = (rows.tolist() for rows in sources("instance", case.shape, **case.batch()))
    for t in range(steps):
        present = {i for i in range(batch) if lengths[i] > t}
        for i in range(batch):
            inside = {j for j in present if j == i or labels[j] == labels[i] >= 0}
            outside = present - inside
            if i not in present or not outside:
                inside = outside = {i}
            assert alike[i][t] in [[j, t] for j in inside]
            assert other[i][t] in [[j, t] for j in outside]


@pytest.mark.parametrize("level", ["time", "instance"])
def test_result_is_the_mix_of_its_sources(level):
    case = TINY["labels"]
    z = case.views()[1]
    alike, other = (z[rows.unbind(-1)] for rows in sources(level, case.shape, **case.batch()))
    mixed = reference.mix_hard_negatives(z, level=level, mix=0.3, **case.batch())
    assert_close(mixed, 0.3 * alike + 0.7 * other, 1e-14)


def test_partners_are_uniform():
    def shares(values):
        return (values.bincount(minlength=5) / len(values)).tolist()

    labels = torch.tensor([1, 0, -1, 1, 0])
    alike, other = sources("instance", (5, 6000), labels=labels, seed=0)
    assert shares(alike[3, :, 0]) == pytest.approx([1 / 2, 0, 0, 1 / 2, 0], abs=0.025)
    assert shares(other[3, :, 0]) == pytest.approx([0, 1 / 3, 1 / 3, 0, 1 / 3], abs=0.025)
    shifts = sources("time", (6000, 5), seed=0)[1][:, 0, 1]
    assert shares(shifts) == pytest.approx([0, 1 / 4, 1 / 4, 1 / 4, 1 / 4], abs=0.025)
