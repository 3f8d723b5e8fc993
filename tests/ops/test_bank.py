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


@pytest.mark.parametrize("lengths", [[9] * 17, [5, 390]])
def test_neighbouring_kernels_that_read_the_same_steps(target, lengths):
    x, lengths, taps, channels, _, thresholds = sample(lengths, 2, 67, 1)
    channels[:50] = 1
    dilations = torch.arange(67.0).sqrt().long() + 1
    arguments = x, lengths, taps, channels, dilations, thresholds
    got = ops.kernel_shares(*(x.to(target) for x in arguments))
    torch.testing.assert_close(got.cpu(), reference.kernel_shares(*arguments))


def test_a_result_does_not_depend_on_the_other_series(target):
    x, lengths, *bank = (x.to(target) for x in sample([30, 3, 500, 77, 30], 1, 5, 1))
    together = ops.kernel_shares(x, lengths, *bank)
    for i, length in enumerate(lengths):
        alone = ops.kernel_shares(x[i : i + 1, :, :length], lengths[i : i + 1], *bank)
        assert torch.equal(alone[0], together[i])


def test_nan_reaches_its_own_series_and_kernels_alone(target):
    arguments = x, _, taps, _, _, thresholds = sample([6, 6, 400, 400], 1, 4, 1)
    x[[0, 3], 0, 2] = taps[1, 0, 4] = thresholds[2, 1] = torch.nan
    got = ops.kernel_shares(*(x.to(target) for x in arguments))
    torch.testing.assert_close(got.cpu(), reference.kernel_shares(*arguments), equal_nan=True)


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
