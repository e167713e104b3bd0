"""Field types: what a tensor's channels mean, and how they move with the symmetry."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any, ClassVar, Self, cast

import torch
from torch import Tensor

from .plan import Feature


@dataclass(frozen=True)
class FieldType:
    """`fields` copies of a feature. Channel = field * dimension + component."""

    axes: ClassVar[tuple[str, ...]] = ("height", "width")

    feature: Feature
    fields: int

    def __repr__(self) -> str:
        name = self.feature.name
        return f"{self.fields} x ({name})" if " " in name else f"{self.fields} x {name}"

    @property
    def size(self) -> int:
        """The number of channels."""
        return self.fields * self.feature.dimension

    @property
    def elements(self) -> tuple[Tensor, ...]:
        """The group's elements, as float64 matrices on (row, column) offsets."""
        return torch.tensor(self.feature.elements, dtype=torch.float64, device="cpu").unbind()

    def representation(self, element: Any) -> Tensor:
        """Return the float64 matrix by which an element acts on one field."""
        return torch.from_numpy(self.feature.matrices()[self._index(element)])

    def scalars(self, fields: int) -> Self:
        """Return the type of trivial fields on the same space."""
        return type(self)(self.feature.trivial(), fields)

    def transform(self, x: Tensor, element: Any) -> Tensor:
        """Move the pixels of `x` and mix its channels. `element` is a matrix or its index."""
        matrix = self.feature.elements[self._index(element)]
        axes = len(matrix)
        self.check(x, "transform", batched=False)
        origins = [[abs(entry) for entry in row].index(1) - axes for row in matrix]
        moved = x.movedim(origins, list(range(-axes, 0)))
        moved = moved.flip([axis - axes for axis, row in enumerate(matrix) if sum(row) < 0])
        fields: Tensor = moved.flatten(-axes).unflatten(-2, (self.fields, self.feature.dimension))
        return (self.representation(element).to(x) @ fields).reshape(moved.shape)

    def check(self, x: Tensor, user: str, batched: bool = True) -> None:
        """Refuse a tensor that is not of this type. Unless `batched`, any axes may lead."""
        if not isinstance(x, Tensor):
            raise TypeError(f"{user} expects a torch.Tensor, got {type(x).__name__}")
        axes = len(self.axes)
        has_axes = x.dim() == axes + 2 if batched else x.dim() > axes
        if not has_axes or x.shape[-axes - 1] != self.size:
            raise ValueError(
                f"{user} expects a shape [batch, {self.size}, {', '.join(self.axes)}] "
                f"({self} is {self.size} channels), got {list(x.shape)}"
            )

    def _index(self, element: Any) -> int:
        elements = self.elements
        if isinstance(element, Integral):
            if 0 <= int(element) < len(elements):
                return int(element)
        else:
            matrix = torch.as_tensor(element, device="cpu")
            for index, known in enumerate(elements):
                if matrix.shape == known.shape and torch.allclose(
                    matrix.double(), known, atol=1e-6
                ):
                    return index
        raise ValueError(
            f"expected one of the {len(elements)} matrices in .elements, or its index, "
            f"got {element!r}"
        )


def require_field_type(value: object, user: str) -> FieldType:
    """Refuse a channel count, which torch's own layers would take in this place."""
    if not hasattr(value, "feature"):
        raise TypeError(f"{user} expects a field type such as conv.out_type, got {value!r}")
    return cast(FieldType, value)
