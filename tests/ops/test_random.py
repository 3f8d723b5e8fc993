import pytest
import torch

from fuzzyext import ops, reference


@pytest.mark.parametrize("shape", [(), (0, 3), (1,), (7, 33), (33_001,)])
@pytest.mark.parametrize("seed", [0, -5, 2**40 + 3])
def test_matches_twin(target, shape, seed):
    seed = torch.tensor(seed)
    got = ops.random_uniform(seed.to(target), 3, shape)
    assert torch.equal(got.cpu(), reference.random_uniform(seed, 3, shape))
    got = ops.random_normal(seed.to(target), 3, shape)
    torch.testing.assert_close(got.cpu(), reference.random_normal(seed, 3, shape))


@pytest.mark.large
def test_normal_values_follow_the_bell():
    values = ops.random_normal(torch.tensor(0), 0, [200_000]).sort().values
    assert (torch.special.ndtr(values) - torch.linspace(0, 1, len(values))).abs().max() < 0.004
    assert values[0] < -4 and values[-1] > 4


def test_neighbouring_seeds_streams_and_indices_are_independent():
    draws = [ops.random_uniform(torch.tensor(s), k, [20_001]) for s in (0, 1) for k in (0, 1)]
    rows = torch.stack([draws[0][1:], *(draw[:-1] for draw in draws)])
    assert rows.min() > 0 and rows.max() < 1
    assert (rows.mean(1) - 0.5).abs().max() < 0.01
    assert (torch.corrcoef(rows) - torch.eye(5)).abs().max() < 0.03


def test_names_a_wrong_seed():
    with pytest.raises(ValueError, match="seed must have dtype"):
        ops.random_uniform(torch.tensor(1.0), 0, [2])
