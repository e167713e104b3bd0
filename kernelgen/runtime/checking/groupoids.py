"""The check for written groupoids, whose symmetries change each node's frame and number."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, wraps
from typing import Any

import numpy as np
from torch import Tensor, nn

from ..groupoid.elements import Indices
from .check import checker
from .domain import INVARIANT, Domain, Group, Motion
from .fields import FieldDomain
from .results import Result
from .tracing import Step
from .values import leaves

_DRAWS = 4
_CAUSES = (
    (
        r"getitem|setitem|narrow|select|split|chunk|unbind|gather|cum|roll|flip|embedding",
        "it picks rows by their number, cuts through a field, or moves components between nodes "
        "whose frames differ.",
    ),
    (
        r"^(a?max|a?min|mean|sum|softmax|logsoftmax)$|index(add|reduce)|scatter",
        "it combines components that change sign or mix, or nodes whose frames differ. Make them "
        "invariant with GroupPool first.",
    ),
    *FieldDomain.causes,
)


def _parts(kind: Any) -> list[Any]:
    return list(kind.values()) if isinstance(kind, Mapping) else [kind]


def _structures(inputs: Any) -> list[Any]:
    return list({id(value): value for value in inputs if hasattr(value, "routes")}.values())


class GroupoidDomain(Domain):
    """Tensors are [..., nodes, channels], and a symmetry is the seed of frames and numbers.

    Attributes:
        keys: The classes of the first inputs, if they came in a dict.
    """

    channel_axis = -1
    causes = _CAUSES
    constant_cause = (
        "it combines the data with a tensor that follows neither the nodes nor their frames, such "
        "as a positional embedding or a scale for each channel."
    )
    keys: Sequence[str] = ()

    def __init__(self, steps: Sequence[Step], inputs: Sequence[Any], kinds: Sequence[Any]) -> None:
        if len(found := _structures(inputs)) != 1:
            raise ValueError(
                "check_equivariance expects one prepared structure among the model's inputs, as in "
                f"check_equivariance(model, x, structure), got {len(found)}."
            )
        self._structure = found[0]
        self._names = {id(step.value): key for step, key in zip(steps, self.keys, strict=False)}
        parts = [part for kind in kinds for part in _parts(kind)]
        self._scalars = {part.node.name: part.scalars(1) for part in parts}
        self._kinds = [*self._scalars.values(), *{replace(p, fields=1): 0 for p in parts}]
        self._drawn, self._moved = cache(self._draw), cache(self._move_structure)

    def group(self, kind: Any) -> Group:
        """Return the seeds to try."""
        return frozenset(range(_DRAWS))

    def describe(self, group: Group) -> str:
        """Count the draws."""
        return f"{len(group)} changes of every node's frame and number"

    def motions(self, kind: Any) -> list[Motion]:
        """Return a motion for each class."""
        return [self._motion(part) for part in _parts(kind)]

    def guesses(self, x: Tensor) -> Iterator[Motion]:
        """Yield fields of each feature in the model, and one number for each node."""
        for kind in self._kinds:
            if x.dim() and x.shape[-1] and x.shape[-1] % kind.size == 0:
                yield self._motion(replace(kind, fields=x.shape[-1] // kind.size))
        yield from map(self._values, self._scalars)

    def input_motion(self, x: Tensor, reader: Step | None) -> Motion:
        """Take the reader's type if it fits, or else scalars. The class is a key, or fits too."""
        counts, key = self._structure.num_nodes, self._names.get(id(x))
        axis = -2 if x.dim() > 1 and x.is_floating_point() else 0
        names = [n for n in counts if key in (n, None) and x.dim() and x.shape[axis] == counts[n]]
        for kind in _parts(reader.module.in_type) if reader and axis else ():
            if kind.node.name in names and x.shape[-1] == kind.size:
                return self._motion(kind)
        return self._values(names[0], axis) if names else INVARIANT

    def moved(self, value: Any, symmetry: Any) -> Any:
        """Let the structure follow."""
        return self._moved(symmetry) if value is self._structure else value

    def _draw(self, seed: int) -> tuple[dict[str, Indices], dict[str, Indices]]:
        """Return frames and numbers. In the first draw no frame stays, however few the nodes."""
        random, frames, numbers = np.random.default_rng(seed), {}, {}
        for node in self._structure.classes.nodes:
            parts, order = self._structure.batch[node.name].cpu().numpy(), len(node.elements)
            frames[node.name] = random.integers(int(seed == 0 and order > 1), order, len(parts))
            keys = random.random(len(parts)) if seed else -np.arange(len(parts))
            numbers[node.name] = np.lexsort([keys, parts])
        return frames, numbers

    def _move_structure(self, seed: int) -> Any:
        frames, numbers = self._drawn(seed)
        return self._structure.transform(frames).relabel(numbers)

    def _values(self, name: str, axis: int = 0) -> Motion:
        def move(x: Tensor, seed: int) -> Tensor:
            numbers = self._drawn(seed)[1][name]
            if not -x.dim() <= axis < x.dim() or x.shape[axis] != len(numbers):
                raise ValueError(f"{list(x.shape)} has no row for each node of class {name}")
            return x.movedim(axis, 0)[numbers.argsort()].movedim(0, axis)

        return Motion(f"scalars at {name}", move)

    def _motion(self, kind: Any) -> Motion:
        name = kind.node.name
        renumber = self._values(name, -2).move

        def move(x: Tensor, seed: int) -> Tensor:
            return renumber(kind.transform(x, self._drawn(seed)[0][name]), seed)

        return Motion(f"{kind} at {name}", move)


@wraps(checker(GroupoidDomain), ["__doc__"])
def check_equivariance(model: nn.Module, x: Any, *args: Any, **kwargs: Any) -> Result:  # noqa: D103
    # Types list their classes in the spec's order, and the check pairs them with tensors by place.
    structures = _structures(leaves((args, kwargs)))
    names = list(structures[0].num_nodes) if structures and isinstance(x, Mapping) else []
    if keys := [name for name in names if name in x]:
        x = {key: x[key] for key in (*keys, *x)}
    domain = type("GroupoidDomain", (GroupoidDomain,), {"keys": keys})
    return checker(domain)(model, x, *args, **kwargs)
