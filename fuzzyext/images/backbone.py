"""A frozen pretrained network with its own preprocessing."""

import copy
import functools
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from fuzzyext.deep.estimator import fingerprint
from fuzzyext.images import tokens, zoo
from fuzzyext.images.inputs import Images
from fuzzyext.images.pixels import PixelFormat, resize
from fuzzyext.images.precision import fast_precision, has_bfloat16, in_full_batches
from fuzzyext.shades import PHOTO_BACKBONE

BATCH = {"cpu": 4, "cuda": 128}
# A module whose preprocessing is unknown gets images of their own size, up to this side squared.
MAX_SIDE = 512


class BackboneRecord(NamedTuple):
    """What a model keeps: a named backbone's weights, or the fingerprint of the user's module."""

    name: str | None
    weights: dict[str, Tensor] | None
    fingerprint: str | None
    preprocessing: zoo.Preprocessing | None
    quick: (
        bool  # whether it may run in the ways of ``_quicken``, which change its features a little
    )


class Backbone:
    """Maps images to features [n, D]."""

    def __init__(self, module: nn.Module, record: BackboneRecord, device: torch.device) -> None:
        self.module = module.requires_grad_(False).eval().to(device, torch.float32)
        self.record, self.device, self.dtype = record, device, torch.float32
        if record.quick:
            self._quicken()

    @classmethod
    def create(cls, backbone: str | nn.Module, device: torch.device) -> "Backbone":
        """Download a named model, or copy the user's module so that it stays as it is."""
        if isinstance(backbone, str):
            module, preprocessing = zoo.pretrained(backbone)
            record = BackboneRecord(
                backbone, dict(module.state_dict()), None, preprocessing, bool(preprocessing)
            )
        else:
            module, preprocessing = copy.deepcopy(backbone), zoo.preprocessing_of(backbone)
            record = BackboneRecord(
                None, None, fingerprint(backbone), preprocessing, bool(preprocessing)
            )
        return cls(module, record, device)

    @classmethod
    def restore(cls, record: BackboneRecord, custom: Any, device: torch.device) -> "Backbone":
        """Rebuild the backbone of a fitted model, with no download."""
        if record.name and record.weights:
            return cls(zoo.rebuilt(record.name, record.weights), record, device)
        if not isinstance(custom, nn.Module) or fingerprint(custom) != record.fingerprint:
            raise ValueError("backbone has other weights than the module that was used in fit")
        return cls(copy.deepcopy(custom), record, device)

    def features(self, images: Images, rows: np.ndarray, pixels: PixelFormat) -> Iterator[Tensor]:
        """Yield the features of the images in ``rows``."""
        size = BATCH[self.device.type]
        chunks = map(torch.from_numpy, _ahead(map(pixels.converted, images.chunks(rows))))
        parts = (part.to(self.device) for chunk in chunks for part in chunk.split(size))
        return in_full_batches(self._run, (self._preprocess(x, pixels) for x in parts), size)

    def _quicken(self) -> None:
        if has_bfloat16(self.device):
            self.dtype = torch.bfloat16
            self.module.to(self.dtype)
            for layer in self.module.modules():
                # On a CPU, timm's plain attention takes half the time of the fused one.
                if self.device.type == "cpu" and hasattr(layer, "fused_attn"):
                    layer.fused_attn = False  # type: ignore[assignment]
        if self.record.name == PHOTO_BACKBONE and hasattr(self.module, "cls_token"):
            self.module.forward = functools.partial(tokens.class_token, self.module)

    def _preprocess(self, x: Tensor, pixels: PixelFormat) -> Tensor:
        steps = self.record.preprocessing
        if steps is None:
            return resize(x, (pixels.height, pixels.width))
        if x.shape[1] not in (1, len(steps.mean)):
            raise ValueError(
                f"the backbone takes grey images or {len(steps.mean)} channels; "
                f"got {x.shape[1]} channels"
            )
        x = resize(_middle(x, steps.size, steps.crop), tuple(steps.size), steps.mode)
        mean, std = (x.new_tensor(values)[:, None, None] for values in (steps.mean, steps.std))
        return (x - mean) / std

    def _run(self, x: Tensor) -> Tensor:
        if self.record.preprocessing is None:
            output = self.module(x.contiguous())
        else:
            with fast_precision(self.device):
                output = self.module(x.to(self.dtype, memory_format=torch.channels_last))
        if not isinstance(output, Tensor) or output.ndim not in (2, 3, 4) or len(output) != len(x):
            got = tuple(output.shape) if isinstance(output, Tensor) else type(output).__name__
            raise ValueError(
                f"backbone must return a tensor [B, D], [B, tokens, D] or [B, D, H, W]; got {got}"
            )
        output = output.float()
        return output if output.ndim == 2 else output.mean(1 if output.ndim == 3 else (2, 3))


def _ahead(chunks: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
    """Make each chunk in another thread, while the one before it is in use."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, chunks, None)
        while (chunk := coming.result()) is not None:
            coming = pool.submit(next, chunks, None)
            yield chunk


def _middle(x: Tensor, size: list[int], share: float) -> Tensor:
    """The central part with the aspect of ``size``, and ``share`` of the largest such sides."""
    scale = share * min(x.shape[2] / size[0], x.shape[3] / size[1])
    for axis, side in zip((2, 3), size, strict=True):
        length = max(round(scale * side), 1)
        x = x.narrow(axis, (x.shape[axis] - length) // 2, length)
    return x
