"""Writes and opens models. An estimator's annotations say which fitted attributes it has."""

import os
from typing import Any

import numpy as np

import fuzzyext
from fuzzyext import records
from fuzzyext.checks import resolve_device
from fuzzyext.modelfile import container

OPTIONAL = ("feature_names_in_", "categories_", "alignment_")


def load(path: str | os.PathLike[str], *, device: Any = None, backbone: Any = None) -> Any:
    """Open a model that ``model.save(path)`` wrote.

    Parameters
    ----------
    path : str or path
    device : str, optional
        Where the model will run. By default where it was fitted, if this machine has that device.
    backbone : torch.nn.Module, optional
        The custom backbone that a DAFC model was fitted with. A named one is in the file.

    Returns
    -------
    FuzzyCMeans, FCACC or DAFC

    Raises
    ------
    ValueError
        If the file is cut short, damaged, not a fuzzyext model, or from a newer version, or if
        its parts do not fit together.
    """
    tree, version = container.read(path)
    if not isinstance(tree, dict) or tree.get("estimator") not in [*fuzzyext.ESTIMATORS.values()]:
        raise ValueError(f"{path} is not a fuzzyext model; it may be a checkpoint")
    model = getattr(fuzzyext, tree["estimator"])()
    try:
        settings, is_custom = dict(tree["settings"]), "backbone" in tree["left_out"]
        unknown = sorted(settings.keys() - model.get_params(deep=False).keys())
        if not unknown:
            fitted = _fitted(type(model), _current(tree, version))
            model.__setstate__(vars(model) | settings | fitted)
            model.check_state()
    except (ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError) as e:
        cause = f"it lacks {e}" if isinstance(e, KeyError) else " ".join(str(e).split())[:300]
        raise ValueError(f"{path} is not a valid fuzzyext model: {cause}") from e
    if unknown:
        raise ValueError(f"{path} is from a newer fuzzyext: it has the settings {unknown}")
    if is_custom != (backbone is not None):
        raise ValueError(
            f"{path} was fitted with a custom backbone: pass it again as load(path, backbone=...)"
            if backbone is None
            else f"{path} was not fitted with a custom backbone, so load takes none"
        )
    if backbone is not None:
        model.backbone = backbone
    if device is not None:
        resolve_device(device)
        model.device = device
    return model


def save(model: Any, path: str | os.PathLike[str], metadata: Any, results: bool) -> None:
    """Settings that are code or a local path become their default, and so do given centres unless
    ``results`` is set: they are often training rows."""
    if not (kind := kind_of(model)):
        raise TypeError(f"only fuzzyext's estimators can be saved; got {type(model).__name__}")
    settings = model.get_params(deep=False)
    left_out = [
        name
        for name, value in settings.items()
        if callable(value)
        or isinstance(value, np.random.RandomState | np.random.Generator)
        or (name == "checkpoint" and value is not None)
        or (name == "init" and not isinstance(value, str) and not results)
    ]
    fitted = {
        name: vars(model)[name]
        for name, hint in attributes(type(model)).items()
        if name in vars(model) and (results or not records.has_row_per_sample(hint))
    }
    tree = {
        "estimator": fuzzyext.ESTIMATORS[kind],
        "settings": {name: value for name, value in settings.items() if name not in left_out},
        "left_out": left_out,
        "fitted": fitted
        | {"metadata_": fitted.get("metadata_", {}) if metadata is None else metadata},
    }
    container.write(path, tree)


def kind_of(model: Any) -> str | None:
    """The key in ``fuzzyext.ESTIMATORS`` of the estimator that this is, or extends."""
    classes = [parent.__name__ for parent in type(model).__mro__]
    return next((kind for kind, name in fuzzyext.ESTIMATORS.items() if name in classes), None)


def attributes(kind: type) -> dict[str, Any]:
    """The fitted attributes of an estimator, with their annotations."""
    return {name: hint for name, hint in records.hints(kind).items() if name.endswith("_")}


def _current(tree: dict[str, Any], version: int) -> dict[str, Any]:
    if version > 1:
        return tree["fitted"]
    from fuzzyext.modelfile.format1 import migrated

    return migrated(tree["estimator"], tree["fitted"])


def _fitted(kind: type, stored: dict[str, Any]) -> dict[str, Any]:
    expected = attributes(kind)
    if unknown := stored.keys() - expected.keys():
        raise ValueError(f"a {kind.__name__} has no {sorted(unknown)}")
    sizes: records.Sizes = {}
    return {
        name: records.restored(hint, stored[name], name, sizes)
        for name, hint in expected.items()
        if name in stored or not (name in OPTIONAL or records.has_row_per_sample(hint))
    }
