"""Measure steerable layers under the rotations that the grid lacks."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from ..domains.grid.steerable import SteerableLayer
from ..domains.model import Layer, Model
from ..solver.aliasing import BLUR, inexact_elements
from ..solver.steerable import taps
from .measuring import relative_error
from .results import Inexact, Verification
from .verification import verify_layers

_IMAGES = 64
_WAVES = 4
_FIELDS = 8


def verify_grid_layers(model: Model, classes: Sequence[Any]) -> Verification:
    """Check the exact symmetries, and measure the others."""
    return replace(verify_layers(classes), inexact=measure_inexact(model.layers, classes))


def measure_inexact(layers: Sequence[Layer], classes: Sequence[Any]) -> list[Inexact]:
    """Measure each of `classes` that is steerable, with freshly drawn weights."""
    steerable = {layer.name: layer for layer in layers if isinstance(layer, SteerableLayer)}
    chosen = [(steerable[cls.__name__], cls) for cls in classes if cls.__name__ in steerable]
    with torch.random.fork_rng([]), torch.no_grad():
        torch.default_generator.manual_seed(0)
        return [found for layer, cls in chosen for found in _measured(layer, cls)]


def _measured(layer: SteerableLayer, cls: Any) -> Iterator[Inexact]:
    """Inputs are sums of waves, so they turn with no interpolation. One patch is one output."""
    like: dict[str, Any] = {"dtype": torch.float64, "device": "cpu"}
    module = cls(_FIELDS, _FIELDS, padding="valid", backend="torch", **like)
    points = torch.from_numpy(taps(layer))
    shape = _IMAGES, module.in_type.size, _WAVES
    # This is the spectrum of white noise under a Gaussian blur.
    waves = torch.randn(*shape, len(layer.stencil), **like) / (BLUR * 2**0.5)
    phases = 2 * torch.pi * torch.rand(*shape, 1, **like)

    def image(at: Tensor) -> Tensor:
        return (waves @ at.T + phases).cos().sum(2)

    def output(x: Tensor) -> Tensor:
        y: Tensor = module(x.reshape(*shape[:2], *layer.stencil))
        return y.reshape(_IMAGES, _FIELDS, -1)

    y = output(image(points))
    for name, element in inexact_elements(layer).items():
        g = torch.from_numpy(element)
        turned = module.in_type.representation(g) @ image(points @ g).unflatten(1, (_FIELDS, -1))
        error = relative_error(output(turned), y @ module.out_type.representation(g).T)
        yield Inexact(layer.name, layer.steering.exact.group.name, name, error)
