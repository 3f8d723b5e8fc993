import pytest
import torch

from fuzzyext.images.augment import Augmenter


@pytest.mark.parametrize("shape", [(1, 16, 16), (3, 9, 20), (5, 20, 4)])
def test_each_copy_has_its_own_draw_and_follows_from_the_seed(shape, device):
    x = torch.rand(1, *shape, generator=torch.Generator().manual_seed(0)).repeat(6, 1, 1, 1)
    x, augment = x.to(device), Augmenter(shape[0] == 3, *shape[1:], device)
    first, again, other = (augment(x, torch.tensor(seed, device=device)) for seed in (1, 1, 2))
    assert first.shape == x.shape and 0 <= first.min() <= first.max() <= 1.5
    assert torch.equal(first, again) and not torch.equal(first, other)
    assert len(first.flatten(1).unique(dim=0)) == 6
    assert torch.equal(x[0], x[5])


@pytest.mark.parametrize(("channels", "share"), [(1, 0.0), (3, 0.5)])
def test_only_photos_are_mirrored(channels, share):
    ramp = torch.linspace(0.1, 0.6, 16).expand(400, channels, 16, 16)
    copies = Augmenter(channels == 3, 16, 16, ramp.device)(ramp, torch.tensor(0))
    mirrored = copies[..., :8].mean((1, 2, 3)) > copies[..., 8:].mean((1, 2, 3))
    assert mirrored.float().mean().item() == pytest.approx(share, abs=0.08)
