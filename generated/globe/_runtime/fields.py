"""Field types: what a tensor's channels mean, and how they move with the symmetry."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self, cast

import torch
from torch import Tensor

from .plan import Feature

_AXES = ("length",), ("height", "width"), ("depth", "height", "width")


@dataclass(frozen=True)
class FieldType:
    """`fields` copies of a feature. Channel = field * dimension + component."""

    feature: Feature
    fields: int

    def __repr__(self) -> str:
        name = self.feature.name
        return f"{self.fields} x ({name})" if " " in name else f"{self.fields} x {name}"

    @property
    def axes(self) -> tuple[str, ...]:
        """The names of the axes that follow the channels."""
        return _AXES[len(self.feature.elements[0]) - 1]

    @property
    def size(self) -> int:
        """The number of channels."""
        return self.fields * self.feature.dimension

    @property
    def elements(self) -> tuple[Tensor, ...]:
        """The group's elements, as float64 matrices on offsets along those axes."""
        return torch.tensor(self.feature.elements, dtype=torch.float64, device="cpu").unbind()

    def representation(self, element: Any) -> Tensor:
        """Return the float64 matrix by which an element acts on one field."""
        return torch.from_numpy(self.feature.matrix(self._index(element)))

    def scalars(self, fields: int) -> Self:
        """Return the type of trivial fields on the same space."""
        return replace(self, feature=self.feature.trivial(), fields=fields)

    def transform(self, x: Tensor, element: Any) -> Tensor:
        """Move the pixels of `x` and mix its channels. `element` is a matrix or its index."""
        index = self._index(element)
        self.check(x, "transform", batched=False)
        moved, axis = self.moved(x, index), x.dim() - len(self.axes) - 1
        shape = *x.shape[:axis], self.fields, self.feature.dimension, x.shape[axis + 1 :].numel()
        return (self.representation(index).to(x) @ moved.reshape(shape)).reshape(moved.shape)

    def moved(self, x: Tensor, element: int) -> Tensor:
        """Move the pixels of `x`, and leave its channels alone."""
        matrix = self.feature.elements[element]
        axes = len(matrix)
        origins = [[abs(entry) for entry in row].index(1) - axes for row in matrix]
        moved = x.movedim(origins, list(range(-axes, 0)))
        return moved.flip([axis - axes for axis, row in enumerate(matrix) if sum(row) < 0])

    def support(self, x: Tensor) -> Tensor | None:
        """Return a mask over the axes after the channels, or None if every pixel counts."""
        return None

    def masked(self, x: Tensor) -> Tensor:
        """Return `x` with zeros for the pixels that do not count."""
        support = self.support(x)
        return x if support is None else torch.where(support, x, 0)

    def check(self, x: Tensor, user: str, batched: bool = True) -> None:
        """Refuse a tensor that is not of this type. Unless `batched`, any axes may lead."""
        if not isinstance(x, Tensor):
            raise TypeError(f"{user} expects a torch.Tensor, got {type(x).__name__}")
        axes = len(self.axes)
        has_axes = x.dim() == axes + 2 if batched else x.dim() > axes
        if not has_axes or x.shape[-axes - 1] != self.size:
            raise ValueError(
                f"{user} expects a shape [{', '.join(['batch', str(self.size), *self.axes])}] "
                f"({self} is {self.size} channels), got {list(x.shape)}"
            )

    def _index(self, element: Any) -> int:
        elements = torch.stack(self.elements)
        if isinstance(element, Integral):
            if 0 <= int(element) < len(elements):
                return int(element)
        elif (matrix := torch.as_tensor(element, device="cpu")).shape == elements.shape[1:]:
            errors = (elements - matrix).abs().flatten(1).amax(1)
            if errors.min() < 1e-5:
                return int(errors.argmin())
        raise ValueError(
            f"expected one of the {len(elements)} matrices in .elements, or its index, "
            f"got {element!r}"
        )


def require_field_type(value: object, user: str) -> FieldType:
    """Refuse a channel count, which torch's own layers would take in this place."""
    if isinstance(value, Mapping) and value:
        raise TypeError(
            f"{user} expects the field type of one class of nodes, such as "
            f"conv.out_type[{next(iter(value))!r}], got {value!r}"
        )
    if not hasattr(value, "feature"):
        raise TypeError(f"{user} expects a field type such as conv.out_type, got {value!r}")
    return cast(FieldType, value)
