"""Field types on a groupoid, where each node has a frame of its own."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from .. import linear
from ..plan import Feature
from .elements import by_class, read_elements
from .plan import Classes, NodeClass
from .transport import Transport, Turns


@dataclass(frozen=True, repr=False)
class FieldType(linear.FieldType):
    """`fields` copies of a feature on one class of nodes, as [..., nodes, channels]."""

    node: NodeClass

    def transform(self, x: Tensor, element: Any) -> Tensor:
        """Change frames by an element for each node, or one for all: an index, matrix or word."""
        self.check(x, "transform")
        rows = torch.atleast_2d(x).movedim(-2, 0)
        elements = read_elements(element, self.node, len(rows), f"frames[{self.node.name!r}]")
        turned = Transport.of(self.feature, x)(rows.contiguous(), Turns.of(elements, x.device))
        return turned.movedim(0, -2).reshape(x.shape).clone()


class FieldTypes(Mapping[str, FieldType]):
    """The type of each class of nodes that carries something."""

    def __init__(self, classes: Classes, features: Sequence[Feature | None], fields: int) -> None:
        self._names = [node.name for node in classes.nodes]
        self._types = {
            node.name: FieldType(feature, fields, node)
            for node, feature in zip(classes.nodes, features, strict=True)
            if feature is not None
        }

    def __getitem__(self, name: str) -> FieldType:
        return self._types[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._types)

    def __len__(self) -> int:
        return len(self._types)

    def __repr__(self) -> str:
        return "{" + ", ".join(f"{name}: {kind}" for name, kind in self.items()) + "}"

    def transform(self, x: Mapping[str, Tensor], frames: Mapping[str, Any]) -> dict[str, Tensor]:
        """Change each class's frames. A class that `frames` leaves out keeps its own."""
        given, tensors = by_class(frames, self._names, "frames"), self.read(x, "transform")
        return {name: self[name].transform(rows, given.get(name)) for name, rows in tensors.items()}

    def read(self, x: Any, user: str) -> Mapping[str, Tensor]:
        """Return a tensor for each class, or refuse what is not of this type."""
        tensors = x if isinstance(x, Mapping) or len(self._names) > 1 else {self._names[0]: x}
        if not isinstance(tensors, Mapping):
            raise TypeError(f"{user} expects a dict of tensors, {self}, got {type(x).__name__}")
        if tensors.keys() != self._types.keys():
            raise ValueError(f"{user} expects the classes {list(self)}, got {list(tensors)}")
        return tensors
