"""Import escnn's convolutions and linear layers."""

from collections.abc import Sequence
from typing import Any, cast

import torch
from torch import Tensor, nn

from ..plan import Sparse
from ..sampling import centred
from ..transposed import read_size, swapped
from .bases import Basis, change_of_basis
from .fitting import along, least_squares
from .groups import placed

_MISFIT = 1e-5
"""escnn keeps its basis in float32, whatever the layer's dtype."""


def imported_layer(
    cls: Any, trained: Any, input_size: int | Sequence[int] | None, backend: str, space: Any
) -> nn.Module:
    """Return a layer of this class with the widths, settings and function of escnn's."""
    plan, axes = cls.plan, trained.in_type.gspace.dimensionality
    stencil = (trained.kernel_size,) * axes if axes else ()
    if stencil != plan.stencil:
        theirs, ours = ("x".join(map(str, s)) or "no space" for s in (stencil, plan.stencil))
        raise ValueError(f"its stencil is {theirs}, but that of {cls.__name__} is {ours}.")
    source = change_of_basis(plan.source, placed(trained.in_type, space))
    target = change_of_basis(plan.target, placed(trained.out_type, space))
    filters, bias = _dense(trained)
    # On the meta device, drawing the first weights leaves the random generator alone.
    layer = cls(
        source.fields,
        target.fields,
        bias=bias is not None,
        backend=backend,
        device="meta",
        dtype=filters.dtype,
        **(_settings(trained) if axes else {}),
    ).to_empty(device=filters.device)
    if axes and max(layer.stride) > 1:
        _keep_samples(layer, input_size)

    filters = filters.cpu().double()
    if axes and layer.transposed:
        filters = swapped(filters, layer.groups).flip(list(range(2, 2 + axes)))
    try:
        _fit(layer.weight, "filter", plan.basis, _by_pairs(filters, source, target, layer.groups))
    except ValueError as error:
        if hasattr(plan, "samples") and filters.isfinite().all():
            raise ValueError(f"{error} {_rings(trained, layer.dilation[0])}") from None
        raise
    if bias is not None:
        per_field = along(target.matrix)(bias.cpu().double(), 0).view(target.fields, -1)
        _fit(layer.bias, "bias", plan.target.invariants(), per_field)
        layer.bias.requires_grad_(trained.bias.requires_grad)
    layer.weight.requires_grad_(trained.weights.requires_grad)
    return cast(nn.Module, layer)


def _rings(trained: Any, dilation: int) -> str:
    """Say which steerable layer holds escnn's filters."""
    bands: dict[tuple[float, float], int] = {}
    for kernel in trained.basisexpansion.get_basis_info():
        ring = kernel["radius"] / dilation, kernel["sigma"] / dilation
        # The name of a harmonic ends with its frequency.
        bands[ring] = max(bands.get(ring, 0), int(kernel["j"][-1]))
    rings = sorted(bands)
    lists: dict[str, list[float]] = {
        "rings": [radius for radius, _ in rings],
        "widths": [width if radius or width >= 0.1 else 0 for radius, width in rings],
        "frequencies": [bands[ring] for ring in rings],
    }
    keys = (f"{key}: [{', '.join(f'{x:.7g}' for x in values)}]" for key, values in lists.items())
    return (
        f"Give the layer escnn's `{', '.join(keys)}`. "
        "Or give the spec only the symmetries that the grid has, whose layers hold every filter."
    )


def _dense(trained: Any) -> tuple[Tensor, Tensor | None]:
    """Return what escnn's `forward` uses: in eval mode, what it stored on entering that mode."""
    if trained.training:
        filters, bias = trained.expand_parameters()
        return filters, bias
    return trained.filter if hasattr(trained, "filter") else trained.matrix, trained.expanded_bias


def _settings(trained: Any) -> dict[str, Any]:
    settings = {key: getattr(trained, key) for key in ("stride", "padding", "dilation", "groups")}
    if not hasattr(trained, "output_padding"):
        is_padded = torch.tensor(trained.padding).any()
        return settings | {"padding_mode": trained.padding_mode if is_padded else "zeros"}
    if torch.tensor(trained.output_padding).any():
        raise ValueError(
            f"its output_padding={trained.output_padding} adds pixels on one side only, so its "
            "samples are off centre and it is not equivariant. Only output_padding=0 is."
        )
    return settings | {"transposed": True}


def _by_pairs(filters: Tensor, source: Basis, target: Basis, groups: int) -> Tensor:
    """Change both bases, and return [target fields, source fields / groups, entries]."""
    filters = along(target.matrix)(filters.reshape(*filters.shape[:2], -1), 0)
    # With the groups side by side, each meets its own part of the source's basis.
    filters = filters.unflatten(0, (groups, -1)).transpose(0, 1).flatten(1, 2)
    filters = along(source.inverse.transposed())(filters, 1)
    filters = filters.unflatten(1, (groups, -1)).transpose(0, 1).flatten(0, 1)
    filters = filters.unflatten(1, (source.fields // groups, -1))
    return torch.unflatten(filters, 0, (target.fields, -1)).transpose(1, 2).flatten(2)


def _fit(parameter: Tensor, name: str, basis: Sparse, entries: Tensor) -> None:
    if not entries.isfinite().all():
        raise ValueError(f"its {name} holds NaN or infinity.")
    coefficients, misfit = least_squares(basis, entries)
    if misfit > max(_MISFIT, 4 * torch.finfo(parameter.dtype).eps):
        raise ValueError(
            f"its {name} lies outside this layer's equivariant space: the nearest one inside "
            f"differs by {misfit:.1e} of its largest entry."
        )
    parameter.copy_(coefficients)


def _keep_samples(layer: Any, input_size: int | Sequence[int] | None) -> None:
    """Make a strided layer take escnn's samples, or raise, at whatever size it is called."""
    if layer.transposed:
        layer.register_forward_pre_hook(_supply_output_size, with_kwargs=True)
        return
    if input_size is None:
        raise ValueError(
            f"whether its stride {layer.stride} samples off centre depends on the image. "
            "Pass input_size, the size of this layer's own input."
        )
    size = read_size(input_size, len(layer.stride), "input_size")
    x = torch.empty(1, 1, *size, device="meta")
    _require_centred(layer, (x,), {})
    centred(x, layer._window, layer.padding_mode, type(layer).__name__)
    layer.register_forward_pre_hook(_require_centred, with_kwargs=True)


def _reaches(layer: Any) -> list[int]:
    """Return by how many pixels each axis shrinks at stride 1."""
    settings = zip(layer.plan.stencil, layer.dilation, layer.padding, strict=True)
    return [dilation * (extent - 1) - 2 * padding for extent, dilation, padding in settings]


def _size(layer: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[int, ...]:
    x = args[0] if args else kwargs["x"]
    return tuple(getattr(x, "shape", ())[-len(layer.stride) :])


# Pickled layers name these two hooks.
def _require_centred(layer: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    size = _size(layer, args, kwargs)
    for length, reach, stride in zip(size, _reaches(layer), layer.stride, strict=False):
        if spare := (length - reach - 1) % stride:
            raise ValueError(
                f"on an image of {list(size)}, escnn's stride {stride} samples off centre: it "
                f"starts at the first pixel and stops {spare} short of the last, which is not "
                f"equivariant. {type(layer).__name__} gives escnn's output only at sizes such as "
                f"{length - spare} and {length - spare + stride}."
            )


def _supply_output_size(
    layer: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    if (args[1] if len(args) > 1 else kwargs.get("output_size")) is not None:
        return args, kwargs
    axes = zip(_size(layer, args, kwargs), _reaches(layer), layer.stride, strict=False)
    return args[:1], kwargs | {"output_size": [(n - 1) * s + 1 + reach for n, reach, s in axes]}
