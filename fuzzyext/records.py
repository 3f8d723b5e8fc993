"""Fitted state as named tuples whose annotations are checked when a file is opened.

``Annotated[Tensor, "K d"]`` is a float array with those two axes; ``int`` or ``bool`` after the
axes names another kind of value. A capital letter is one size throughout a model, and a small one
within its own record. ``Annotated[int, range(...)]`` bounds a number.
"""

import types
import typing
from typing import Annotated, Any, Literal, TypeVar

import numpy as np
import torch
from torch import Tensor

T = TypeVar("T")
Sizes = dict[str, int]


def moved(state: T, device: torch.device | str) -> T:
    """A nest of records and dicts, with its tensors on ``device``."""
    value: Any = state
    if isinstance(value, Tensor):
        value = value.detach().to(device)
    elif isinstance(value, dict):
        value = {name: moved(item, device) for name, item in value.items()}
    elif hasattr(value, "_fields"):
        value = type(value)(*(moved(item, device) for item in value))
    return value


def hints(kind: type) -> dict[str, Any]:
    """The annotations of a class and its parents."""
    return typing.get_type_hints(kind, include_extras=True)


def restored(hint: Any, value: Any, name: str, sizes: Sizes | None = None) -> Any:
    """Turn plain ``value``, in which records are dicts, into what ``hint`` describes.

    Raises a ValueError that starts with the path, from ``name``, of what does not fit.
    """
    sizes = {} if sizes is None else sizes
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin in (typing.Union, types.UnionType):
        hint = next((option for option in arguments if _may_be(option, value)), arguments[0])
        return restored(hint, value, name, sizes)
    if not _may_be(hint, value):
        found = f"the keys {list(value)}" if isinstance(value, dict) else type(value).__name__
        raise ValueError(f"{name} should not have {found}")
    if origin is Annotated and isinstance(arguments[1], range):
        if value not in arguments[1]:
            raise ValueError(f"{name} is {value}, which is out of range")
    elif origin is Annotated:
        _check_array(value, name, sizes, *arguments[1:])
    elif origin is dict:
        return {k: restored(arguments[1], v, f"{name}[{k!r}]", sizes) for k, v in value.items()}
    elif origin is list:
        return [restored(arguments[0], item, f"an item of {name}", sizes) for item in value]
    elif hasattr(hint, "_fields"):
        own = {axis: size for axis, size in sizes.items() if axis.isupper()}
        fields = {f: restored(h, value[f], f"{name}.{f}", own) for f, h in hints(hint).items()}
        sizes.update({axis: size for axis, size in own.items() if axis.isupper()})
        return hint(**fields)
    return value


def _may_be(hint: Any, value: Any) -> bool:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is Annotated:
        return _may_be(arguments[0], value)
    if origin is Literal:
        return isinstance(value, str) and value in arguments
    if hasattr(hint, "_fields"):
        return isinstance(value, dict) and value.keys() == set(hint._fields)
    return hint is Any or isinstance(value, (int, float) if hint is float else origin or hint)


def _check_array(array: Any, name: str, sizes: Sizes, axes: str, kind: type = float) -> None:
    letters = axes.split()
    for axis, size in zip(letters, array.shape, strict=False):
        sizes.setdefault(axis, int(axis) if axis.isdecimal() else size)
    if tuple(array.shape) != (expected := tuple(sizes.get(axis, axis) for axis in letters)):
        raise ValueError(f"{name} has shape {tuple(array.shape)}, where {expected} is needed")
    names = {float: ("float32", "float64"), int: ("int64",), bool: ("bool",), str: ("object",)}
    if str(array.dtype).removeprefix("torch.") not in names[kind]:
        raise ValueError(f"{name} has dtype {array.dtype}, where {kind.__name__} is needed")


def has_row_per_sample(hint: Any) -> bool:
    """Whether this is an array over the N training samples, or over the S that were partitioned."""
    is_array = typing.get_origin(hint) is Annotated and hint.__origin__ is np.ndarray
    return is_array and hint.__metadata__[0][:1] in ("N", "S")
