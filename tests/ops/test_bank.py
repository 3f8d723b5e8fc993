import pytest
import torch

from fuzzyext import ops, reference


def sample(lengths, n_channels, kernels, inputs):
    generator = torch.Generator().manual_seed(kernels)
    steps = max([1, *lengths])
    x = torch.randn(len(lengths), steps, n_channels, generator=generator).mT
    for series, length in zip(x, lengths, strict=True):
        series[:, length:] = torch.nan
    return [
        x,
        torch.tensor(lengths, dtype=torch.int64),
        torch.randn(kernels, inputs, 9, generator=generator),
        torch.randint(n_channels, (kernels, inputs), generator=generator),
        torch.randint(1, steps // 2 + 3, (kernels,), generator=generator),
        torch.randn(kernels, 3, generator=generator),
    ]


@pytest.mark.parametrize(
    "case",
    [
        ([], 1, 2, 1),
        ([1], 1, 1, 1),
        ([0, 2, 15, 16, 17], 1, 7, 1),
        ([63, 64, 65, 131], 5, 33, 3),
        pytest.param(([20_011, 300], 2, 9, 2), marks=pytest.mark.large),
    ],
)
def test_matches_twin(target, case):
    arguments = sample(*case)
    got = ops.kernel_shares(*(x.to(target) for x in arguments))
    doubles = (x.double() if x.is_floating_point() else x for x in arguments)
    torch.testing.assert_close(got.cpu(), reference.kernel_shares(*doubles).float())


def test_counts_the_steps_of_a_rise():
    x = torch.tensor([[[0.0, 1, 2, 2, 1]]])
    rise = torch.tensor([[[0.0, 0, 0, -100, 100, 0, 0, 0, 0]]])
    one, thresholds = torch.tensor([1]), torch.tensor([[-150.0, 50, 150]])
    shares = ops.kernel_shares(x, 5 * one, rise, 0 * one[None], one, thresholds)
    assert shares.flatten().tolist() == pytest.approx([1, 0.4, 0])


@pytest.mark.large
def test_opcheck(device):
    arguments = [x.to(device) for x in sample([5, 5], 2, 3, 2)]
    torch.library.opcheck(torch.ops.fuzzyext.kernel_shares, arguments)
