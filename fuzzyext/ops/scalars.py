"""Numbers such as m and the temperature, which may change from one call to the next.

``torch.compile`` makes a new graph for each value of an op's float argument. So each op that has
one gets a variant, ``<name>_traced``, which takes it as a tensor.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

_ops = torch.ops.fuzzyext
_library = torch.library.Library("fuzzyext", "FRAGMENT")


def scalar(value: Any, name: str, constant: bool = False) -> Any:
    """``value`` as an op takes it: a tensor once ``torch.compile`` has seen it change.

    ``constant`` says that the op has no gradient at all, so that none is missed.
    """
    if isinstance(value, Tensor):
        if value.requires_grad and torch.is_grad_enabled() and not constant:
            raise RuntimeError(
                f"fuzzyext's kernels have no gradient for {name}: use fuzzyext.reference"
            )
        return value.detach()
    if torch.compiler.is_compiling():
        from torch.fx.experimental.symbolic_shapes import has_static_value

        if not has_static_value(value):
            return _as_tensor(value)
    return value


def variant(name: str, *scalars: Any) -> tuple[Any, ...]:
    """The variant of an op for these results of :func:`scalar`, and them in its form."""
    for value in scalars:
        if isinstance(value, Tensor):
            op = getattr(_ops, name + "_traced").default
            return op, *(x if isinstance(x, Tensor) else _as_tensor(x) for x in scalars)
    return getattr(_ops, name).default, *scalars


def register(
    name: str, fake: Callable[..., Any], backward: Any = None, save: Any = None
) -> list[str]:
    """Give an op its fake and its gradient, in each variant, and return their full names."""
    op = getattr(_ops, name).default
    floats = [i for i, argument in enumerate(op._schema.arguments) if str(argument.type) == "float"]
    names = [f"fuzzyext::{name}"]
    if floats:
        signature = str(op._schema).removeprefix(names[0]).replace("float ", "Tensor ")
        _library.define(f"{name}_traced{signature}", tags=torch.Tag.cudagraph_unsafe)

        def with_floats(function: Callable[..., Any], read: Callable[[Tensor], float]) -> Any:
            return lambda *args: function(
                *(read(x) if i in floats else x for i, x in enumerate(args))
            )

        _library.impl(f"{name}_traced", with_floats(op, float), "CompositeExplicitAutograd")
        names.append(f"{names[0]}_traced")
        torch.library.register_fake(names[1], with_floats(fake, lambda _: 1.0))
    torch.library.register_fake(names[0], fake)
    for full_name in names if backward else ():
        torch.library.register_autograd(full_name, backward, setup_context=save)
    return names


def _as_tensor(value: float) -> Tensor:
    return torch.ones((), dtype=torch.float64, device="cpu") * value
