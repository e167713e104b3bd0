"""`from_escnn` and `to_escnn`."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ..fields import FieldType, require_field_type
from .companions import basis_for, imported_norm, imported_pool, imported_relabelling
from .fitting import along
from .groups import placed
from .layers import imported_layer

_LAYERS = {"R2Conv", "R3Conv", "R2ConvTransposed", "R3ConvTransposed", "Linear"}
_RELABELLINGS = {"RestrictionModule", "DisentangleModule", "ReshuffleModule"}


def from_escnn(
    ours: Any,
    trained: Any,
    input_size: int | Sequence[int] | None = None,
    *,
    backend: str = "auto",
    space: Any = None,
) -> Any:
    """Return our counterpart of one of escnn's modules or tensors, or say why there is none.

        from_escnn(Conv, r2conv, input_size=29)     # a convolution, a transposed one or a Linear
        from_escnn(conv.out_type, norm)             # an InnerBatchNorm or a GroupPooling
        from_escnn(conv.in_type, x)                 # a GeometricTensor
        from_escnn((a.out_type, b.in_type), step)   # a restriction, disentangling or reshuffle

    Args:
        input_size: The size of this layer's input, which a convolution with a stride needs.
            The result raises at any size where escnn's samples are off centre.
        backend: As in the layer's constructor.
        space: For a `Linear` or a tensor with no space, the gspace of the convolutions before it.
            Their channels depend on where its mirrors lie.
    """
    kinds = {cls.__name__ for cls in type(trained).__mro__}
    if "GeometricTensor" in kinds:
        require_field_type(ours, "from_escnn of a tensor")
        basis = basis_for(ours, placed(trained.type, space))
        return along(basis.matrix)(trained.tensor, 1)
    name = type(trained).__name__
    try:
        with torch.no_grad():
            return _module(ours, trained, kinds, input_size, backend, space).train(trained.training)
    except ValueError as error:
        raise ValueError(f"cannot import this {name}: {error}") from None


def _module(
    ours: Any,
    trained: Any,
    kinds: set[str],
    input_size: int | Sequence[int] | None,
    backend: str,
    space: Any,
) -> nn.Module:
    user = f"from_escnn of {type(trained).__name__}"
    if kinds & _LAYERS and hasattr(trained, "expand_parameters"):
        if not (isinstance(ours, type) and hasattr(ours, "plan")):
            raise TypeError(f"{user} expects a layer's class such as Conv, got {ours!r}")
        return imported_layer(ours, trained, input_size, backend, space)
    if "InnerBatchNorm" in kinds:
        return imported_norm(require_field_type(ours, user), trained)
    if "GroupPooling" in kinds:
        return imported_pool(require_field_type(ours, user), trained)
    if kinds & _RELABELLINGS:
        if not (isinstance(ours, tuple | list) and len(ours) == 2):
            raise TypeError(f"{user} expects the field types before and after it, got {ours!r}")
        before, after = (require_field_type(kind, user) for kind in ours)
        return imported_relabelling(before, after, trained)
    known = sorted({*_LAYERS, *_RELABELLINGS, "InnerBatchNorm", "GroupPooling", "GeometricTensor"})
    raise TypeError(f"from_escnn takes escnn's {', '.join(known)}, got {type(trained).__name__}")


def to_escnn(ours: FieldType, x: Tensor, escnn_type: Any, *, space: Any = None) -> Any:
    """Return `x`, which has our type, as a `GeometricTensor` of one of escnn's field types."""
    require_field_type(ours, "to_escnn").check(x, "to_escnn")
    return escnn_type(along(basis_for(ours, placed(escnn_type, space)).inverse)(x, 1))
