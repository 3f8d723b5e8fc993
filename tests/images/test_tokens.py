import pytest
import torch

from fuzzyext.images import tokens


@pytest.fixture
def model():
    timm = pytest.importorskip("timm")
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        options = {"img_size": 32, "patch_size": 4, "embed_dim": 32, "num_heads": 2}
        return timm.models.VisionTransformer(**options, num_classes=0, init_values=9.0).eval()


@torch.no_grad()
def test_merging_equal_tokens_changes_nothing(model):
    model.pos_embed.zero_()
    halves = torch.randn(3, 3, 2, 1, generator=torch.Generator().manual_seed(0))
    x = halves.repeat_interleave(torch.tensor([8, 24]), 2).expand(-1, -1, -1, 32)
    expected, widths = model(x), []
    model.blocks[-2].mlp.register_forward_pre_hook(lambda _, x: widths.append(x[0].shape[1]))
    torch.testing.assert_close(tokens.class_token(model, x), expected, atol=1e-4, rtol=0)
    assert widths == [1 + 24]


@torch.no_grad()
def test_an_image_does_not_depend_on_its_batch(model):
    x = torch.randn(3, 3, 32, 32, generator=torch.Generator().manual_seed(0))
    alone = tokens.class_token(model, x[1:2])
    torch.testing.assert_close(tokens.class_token(model, x)[1:2], alone, atol=1e-4, rtol=0)
