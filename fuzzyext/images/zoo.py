"""Models of torchvision and timm by name, without their classifiers."""

import threading
from typing import Annotated, Literal, NamedTuple

import torch
from torch import Tensor, nn

from fuzzyext.extras import require


class Preprocessing(NamedTuple):
    """Keep the central ``crop`` of each side, resize it to ``size``, and standardise it."""

    size: list[Annotated[int, range(1, 4097)]]
    crop: float
    mode: Literal["bilinear", "bicubic"]
    mean: list[float]
    std: list[float]


IMAGENET = Preprocessing(
    [224, 224], 0.875, "bilinear", [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
)
# Transformers published at a larger side than this run at 224 pixels: DINOv2's 518 costs 7 times
# as much.
LARGE_SIDE = 384
_building = threading.Lock()  # the libraries draw from torch's generator, which is then put back


def pretrained(name: str) -> tuple[nn.Module, Preprocessing | None]:
    """A model with its published weights, and its preprocessing. This may download them."""
    cannot = f"the backbone {name!r}"
    otherwise = "or train on the images alone with backbone=None (--from-scratch)"
    try:
        module = _build(name, pretrained=True)
    except ImportError as error:
        raise ImportError(f"cannot load {cannot}; {error}; {otherwise}", name=error.name) from error
    except (OSError, RuntimeError) as error:
        raise OSError(
            f"could not download {cannot}: {str(error).rstrip('. ')}. Run once with a network "
            f"connection or copy the download cache from another machine, {otherwise}"
        ) from error
    if not _in_torchvision(name):
        return module, preprocessing_of(module)
    steps = require("torchvision.models").get_model_weights(name).DEFAULT.transforms()
    return module, Preprocessing(
        size=[steps.crop_size[0]] * 2,
        crop=steps.crop_size[0] / steps.resize_size[0],
        mode=_mode(steps.interpolation.value),
        mean=list(steps.mean),
        std=list(steps.std),
    )


def rebuilt(name: str, weights: dict[str, Tensor]) -> nn.Module:
    """The same model from saved weights."""
    module = _build(name, pretrained=False)
    module.load_state_dict(weights)
    return module


def preprocessing_of(module: nn.Module) -> Preprocessing | None:
    """What a model of timm or torchvision expects, or None for any other module."""
    if not hasattr(module, "pretrained_cfg"):
        return IMAGENET if type(module).__module__.startswith("torchvision.models") else None
    config = require("timm.data").resolve_model_data_config(module)
    patches = getattr(module, "patch_embed", None)
    return Preprocessing(
        size=list(getattr(patches, "img_size", None) or config["input_size"][1:]),
        crop=config["crop_pct"],
        mode=_mode(config["interpolation"]),
        mean=list(config["mean"]),
        std=list(config["std"]),
    )


def _mode(interpolation: str) -> Literal["bilinear", "bicubic"]:
    return "bilinear" if interpolation == "bilinear" else "bicubic"


def _in_torchvision(name: str) -> bool:
    models = require("torchvision.models")
    return name in models.list_models(models)


def _build(name: str, pretrained: bool) -> nn.Module:
    build = _from_torchvision if _in_torchvision(name) else _from_timm
    with _building, torch.random.fork_rng(devices=[]):
        return build(name, pretrained)


def _from_torchvision(name: str, pretrained: bool) -> nn.Module:
    module = require("torchvision.models").get_model(
        name, weights="DEFAULT" if pretrained else None
    )
    if hasattr(module, "transform_input"):  # the Inception family is built otherwise with weights
        module.transform_input, module.aux_logits = True, False
        module.aux1 = module.aux2 = module.AuxLogits = None
    dense = [path for path, layer in module.named_modules() if isinstance(layer, nn.Linear)]
    if dense:
        module.set_submodule(dense[-1], nn.Identity())
    return module


def _from_timm(name: str, pretrained: bool) -> nn.Module:
    timm, name = require("timm"), name.removeprefix("timm/")
    known = name in timm.list_pretrained() or name in timm.list_models()
    config = timm.get_pretrained_cfg(name) if known else None
    if config is None or not config.has_weights:
        raise ValueError(
            f"backbone={name!r} names no pretrained model of torchvision or timm; "
            "try 'vit_small_patch14_dinov2.lvd142m' or 'resnet50.a1_in1k'"
        )
    large = config.fixed_input_size and config.input_size[-1] > LARGE_SIDE
    options = {"img_size": 224} if large and name.startswith("vit_") else {}
    return timm.create_model(name, pretrained=pretrained, num_classes=0, **options)
