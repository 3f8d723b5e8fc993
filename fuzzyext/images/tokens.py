"""A quicker forward pass for a vision transformer of timm, which merges its most alike tokens.

The method is that of Bolya and others, "Token Merging: Your ViT But Faster" (2023).
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

# The share of the patch tokens that is merged away after the attention of each of these blocks.
# Merging in earlier blocks is quicker still, but costs accuracy among many similar classes.
MERGES = {6: 3 / 8, 8: 2 / 5}


def class_token(model: Any, x: Tensor) -> Tensor:
    """The output [B, D] of ``model`` for images ``x``, to within the effect of merging."""
    x = model.norm_pre(model._pos_embed(model.patch_embed(x)))
    sizes = x.new_ones(*x.shape[:2], 1)  # the patches behind each token
    for index, block in enumerate(model.blocks):
        attention = block.attn
        heads = attention.qkv(block.norm1(x)).unflatten(2, (3, attention.num_heads, -1))
        queries, keys, values = heads.permute(2, 0, 3, 1, 4)  # each [B, heads, tokens, width]
        if index == len(model.blocks) - 1:
            x, queries = x[:, :1], queries[:, :, :1]
        logits = (queries * attention.scale) @ keys.mT
        if index > min(MERGES):
            logits += sizes.log().mT[:, None]
        mixed = (logits.softmax(3) @ values).transpose(1, 2).flatten(2)
        x = x + block.ls1(attention.proj(mixed))
        if index in MERGES:
            members = _members(
                keys.transpose(1, 2).flatten(2), model.num_prefix_tokens, MERGES[index]
            )
            weights = members.to(x.dtype) * sizes.mT
            sizes = weights.sum(2, keepdim=True)
            x = weights @ x / sizes
        x = x + block.ls2(block.mlp(block.norm2(x)))
    return model.norm(x)[:, 0]


def _members(keys: Tensor, n_fixed: int, share: float) -> Tensor:
    """Which tokens [B, merged, tokens] make up each merged one. The first ``n_fixed`` stay alone.

    Every other token finds its closest match among the rest, and the closest pairs merge.
    """
    patches = keys[:, n_fixed:].float()
    patches = F.normalize(patches - patches.mean(1, keepdim=True), dim=2)
    closeness, matches = (patches[:, ::2] @ patches[:, 1::2].mT).max(2)
    merges = closeness.argsort(dim=1, descending=True, stable=True).argsort(1) < (
        count := int(share * patches.shape[1])
    )
    tokens = torch.arange(keys.shape[1], device=keys.device)
    owners = tokens.repeat(len(keys), 1)
    owners[:, n_fixed::2] = torch.where(merges, n_fixed + 1 + 2 * matches, tokens[n_fixed::2])
    kept = (owners != tokens).byte().argsort(dim=1, stable=True)[:, : len(tokens) - count]
    return kept[:, :, None] == owners[:, None]
