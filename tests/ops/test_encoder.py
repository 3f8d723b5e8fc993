import pytest
import torch

from fuzzyext import ops, reference

# Relative error in norm. Worst measured: 1e-6 in float32; with 16-bit operands, 1e-3 in values and
# 3e-3 in gradients.
TOLERANCE = {False: 1e-4, True: 1e-2}
PEAKS_TOLERANCE = {False: 1e-4, True: 2e-3}

# steps, lengths, blocks, first_block
CASES = [
    (1, [1], 1, 0),
    (7, None, 2, 0),
    (13, [13, 0, 1, 2, 6], 2, 0),
    (66, [66, 33], 1, 5),
    (17, [17, 16], 2, 3),
    pytest.param(131, [131, 128, 65, 64, 63, 5], 8, 0, marks=pytest.mark.large),
]


def sample(steps, lengths, blocks, device):
    generator = torch.Generator().manual_seed(steps)
    h = torch.randn(len(lengths or [0, 0]), 64, steps, generator=generator).transpose(1, 2)
    weight = torch.randn(2 * blocks, 3, 64, 64, generator=generator) / 14
    bias = torch.randn(2 * blocks, 64, generator=generator) / 4
    upstream = torch.randn(h.shape, generator=generator)
    for row, length in zip(h, lengths or [], strict=False):
        row[length:] = torch.nan
    lengths = lengths and torch.tensor(lengths, device=device)
    return [x.to(device) for x in (h, weight, bias)], lengths, upstream.to(device)


def results(op, inputs, lengths, upstream, **options):
    inputs = [x.detach().requires_grad_() for x in inputs]
    output, peaks = op(*inputs, lengths, **options)
    grads = torch.autograd.grad(output, inputs, upstream.to(output.dtype))
    return output, peaks.clamp(min=-9), *grads


@pytest.mark.parametrize("fast", [False, True])
@pytest.mark.parametrize(("steps", "lengths", "blocks", "first_block"), CASES)
def test_values_and_gradients_match_twin(target, steps, lengths, blocks, first_block, fast):
    inputs, lengths, upstream = sample(steps, lengths, blocks, target)
    options = {"first_block": first_block, "fast": fast}
    got = results(ops.dilated_blocks, inputs, lengths, upstream, **options)
    doubles = [x.double() for x in inputs]
    expected = results(reference.dilated_blocks, doubles, lengths, upstream, **options)
    for a, b in zip(got, expected, strict=True):
        assert (a - b).norm() <= TOLERANCE[fast] * b.norm()
    assert torch.equal(ops.dilated_blocks(*inputs, lengths, **options)[0], got[0])


@pytest.mark.parametrize(("size", "upstream_size"), [(1e6, 1e-12), (1e-7, 1e7)])
def test_values_outside_the_range_of_float16(target, size, upstream_size):
    (h, weight, bias), _, upstream = sample(5, None, 1, target)
    inputs, upstream = [h * size, weight, bias * size], upstream * upstream_size
    got = results(ops.dilated_blocks, inputs, None, upstream)
    expected = results(reference.dilated_blocks, [x.double() for x in inputs], None, upstream)
    for a, b in zip(got, expected, strict=True):
        assert (a - b).norm() <= TOLERANCE[False] * b.norm()


@pytest.mark.parametrize("channels", [[1.0] * 64, [1.0] + [0.0] * 63])
@pytest.mark.parametrize("pattern", [[1, 0, 0, 0], [1, 1, 0, 0], [1, 1, 1, 1]])
def test_integer_sums_do_not_overflow(target, pattern, channels):
    """Rows and gradients that line up with the weights and with Winograd's transform."""
    rows = torch.tensor(pattern * 3)[None, :, None] * torch.tensor(channels)
    weight = (torch.tensor(channels)[:, None] * torch.tensor(channels)).expand(2, 3, 64, 64)
    inputs = [x.to(target) for x in (9 * rows, weight, torch.zeros(2, 64))]
    upstream = (2 * rows - torch.tensor(channels)).to(target)
    got = results(ops.dilated_blocks, inputs, None, upstream, fast=True)
    expected = results(reference.dilated_blocks, [x.double() for x in inputs], None, upstream)
    for a, b in zip(got, expected, strict=True):
        assert (a - b).norm() <= TOLERANCE[True] * b.norm()


def series_sample(steps, lengths, blocks, device):
    (h, weight, bias), lengths, _ = sample(steps, lengths, blocks, device)
    return h[..., :3].mT, 5 * weight[0, 0, :4], weight, bias, lengths


@pytest.mark.parametrize("fast", [False, True])
@pytest.mark.parametrize(
    "case",
    [
        (1, [1], 1),
        (35, [35, 0, 2], 2),
        pytest.param((1_001, [1_001, 128, 100, 77], 8), marks=pytest.mark.large),
    ],
)
def test_peaks_alone_match_twin(target, case, fast):
    x, *layers, lengths = series_sample(*case, target)
    got = ops.dilated_peaks(x, *layers, lengths, fast=fast)
    expected = reference.dilated_peaks(*(t.double() for t in (x, *layers)), lengths)
    assert torch.equal(got.isinf(), expected.isinf())
    real = expected.isfinite()
    assert (got - expected)[real].norm() <= PEAKS_TOLERANCE[fast] * expected[real].norm()
    alone = ops.dilated_peaks(x[-1:, :, : lengths[-1]], *layers, fast=fast)
    assert torch.equal(alone, got[-1:])


@pytest.mark.parametrize("fast", [False, True])
@pytest.mark.parametrize("place", ["h", "weight"])
def test_nan_reaches_the_peaks(target, place, fast):
    (h, weight, bias), _, _ = sample(9, None, 2, target)
    (h[0] if place == "h" else weight[2, 1])[4, 7] = torch.nan
    output, peaks = ops.dilated_blocks(h, weight, bias, fast=fast)
    expected_output, expected_peaks = reference.dilated_blocks(h, weight, bias)
    assert torch.equal(peaks.isnan(), expected_peaks.isnan()) and peaks.isnan().any()
    assert output[expected_output.isnan()].isnan().all()


def test_views_that_start_at_an_odd_offset(target):
    inputs, _, upstream = sample(5, None, 1, target)
    *moved, moved_upstream = (
        torch.cat([x.new_zeros(1), x.flatten()])[1:].view(x.shape) for x in (*inputs, upstream)
    )
    got = results(ops.dilated_blocks, moved, None, moved_upstream)
    assert all(map(torch.equal, got, results(ops.dilated_blocks, inputs, None, upstream)))


def test_twin_is_the_usual_residual_block():
    (h, weight, bias), _, _ = sample(9, None, 1, "cpu")
    x = h.transpose(1, 2)
    for w, b in zip(weight, bias, strict=True):
        x = torch.conv1d(torch.nn.functional.gelu(x), w.permute(2, 1, 0), b, padding=2, dilation=2)
    output, _ = reference.dilated_blocks(h, weight, bias, first_block=1)
    torch.testing.assert_close(output, h + x.transpose(1, 2))


@pytest.mark.parametrize("shape", [(0, 5, 64), (2, 0, 64)])
def test_empty_input_has_zero_weight_gradients(device, shape):
    (_, weight, bias), _, _ = sample(1, None, 1, device)
    h = torch.empty(shape, device=device)
    output, _, _, grad_weight, _ = results(ops.dilated_blocks, [h, weight, bias], None, h)
    assert output.shape == shape and not grad_weight.any()


@pytest.mark.large
def test_opcheck(device):
    inputs, _, _ = sample(5, None, 1, device)
    inputs = [x.requires_grad_() for x in inputs]
    torch.library.opcheck(torch.ops.fuzzyext.dilated_blocks, (*inputs, None, 0, False, True))
    arguments = *series_sample(5, None, 1, device), True
    torch.library.opcheck(torch.ops.fuzzyext.dilated_peaks, arguments)


def test_names_a_wrong_argument(device):
    (h, weight, bias), _, _ = sample(5, None, 1, device)
    with pytest.raises(ValueError, match=r"h must have shape \[2, 5, 64\], not \[2, 5, 3\]"):
        ops.dilated_blocks(h[..., :3], weight, bias)
    with pytest.raises(ValueError, match="lengths must have dtype"):
        ops.dilated_blocks(h, weight, bias, torch.ones(2, device=device))
