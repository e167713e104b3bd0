"""The check for meshes, whose symmetries change each vertex's gauge."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, wraps
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..mesh.fields import orthogonal
from .check import checker
from .domain import INVARIANT, Domain, Group, Motion
from .fields import FieldDomain
from .results import Result
from .tracing import Step
from .values import mapped

_DRAWS = 3
_CAUSES = (
    (
        r"getitem|setitem|narrow|select|split|chunk|unbind|gather|cum|roll|flip",
        "it cuts through a summand, or moves components between vertices whose gauges differ.",
    ),
    (
        r"^(a?max|a?min|mean|sum|softmax|logsoftmax)$|index(add|reduce)|scatter|pool",
        "it combines components that the gauge mixes, or vertices whose gauges differ. Make them "
        "invariant first, with GroupPool(reduce='norm') or a layer to order 0.",
    ),
    *FieldDomain.causes,
)


def _is_mesh(value: Any) -> bool:
    return hasattr(value, "with_vertices")


class MeshDomain(Domain):
    """Tensors are [..., vertices, channels], and a symmetry is the seed of the new gauges."""

    channel_axis = -1
    causes = _CAUSES
    constant_cause = (
        "it combines the data with a tensor that does not follow the gauges, such as a shift or a "
        "scale for each channel."
    )

    def __init__(self, steps: Sequence[Step], inputs: Sequence[Any], kinds: Sequence[Any]) -> None:
        self._counts = {len(value.vertices) for value in inputs if _is_mesh(value)}
        if not self._counts:
            raise ValueError(
                "check_equivariance expects a prepared mesh among the model's inputs, as in "
                "check_equivariance(model, x, mesh)."
            )
        self._has_mirrors = kinds[0].has_mirrors
        wholes = [replace(kind, fields=1) for kind in kinds]
        parts = [
            replace(kind, feature=replace(kind.feature, summands=(summand,)))
            for kind in wholes
            for summand in kind.feature.summands
        ]
        self._kinds = list(dict.fromkeys([*wholes, *parts]))
        self._drawn = cache(self._draw)

    def group(self, kind: Any) -> Group:
        """Return the seeds to try."""
        return frozenset(range(_DRAWS))

    def describe(self, group: Group) -> str:
        """Count the draws."""
        return f"{len(group)} changes of every vertex's gauge"

    def motions(self, kind: Any) -> list[Motion]:
        """Return the one motion of a type."""

        def move(x: Tensor, seed: int) -> Tensor:
            if x.dim() < 2 or x.shape[-2] not in self._counts:
                raise ValueError(f"{list(x.shape)} has no row for each vertex")
            moved: Tensor = kind.transform(x, self._drawn(seed, x.shape[-2]))
            return moved

        return [Motion(str(kind), move)]

    def guesses(self, x: Tensor) -> Iterator[Motion]:
        """Yield fields of each feature in the model, and of each of their summands."""
        for kind in self._kinds:
            if x.dim() and x.shape[-1] and x.shape[-1] % kind.size == 0:
                yield from self.motions(replace(kind, fields=x.shape[-1] // kind.size))

    def input_motion(self, x: Tensor, reader: Step | None) -> Motion:
        """Take the reader's type if it fits. Anything else, such as a vector in space, stays."""
        if reader and x.is_floating_point() and x.dim() > 1 and x.shape[-2] in self._counts:
            kind = reader.module.in_type
            if x.shape[-1] == kind.size:
                return self.motions(kind)[0]
        return INVARIANT

    def moved(self, value: Any, symmetry: Any) -> Any:
        """Let each mesh follow."""
        if not _is_mesh(value):
            return value
        return value.transform(self._drawn(symmetry, len(value.vertices)))

    def _draw(self, seed: int, count: int) -> Tensor:
        """In the first draw every gauge that can flip does, however few the vertices."""
        angles, chances = torch.from_numpy(np.random.default_rng(seed).random((2, count)))
        mirrored = ((chances < 0.5) | (seed == 0)) & self._has_mirrors
        return orthogonal((2 * np.pi * angles).cos(), (2 * np.pi * angles).sin(), mirrored)


@wraps(checker(MeshDomain), ["__doc__"])
def check_equivariance(model: nn.Module, x: Any, *args: Any, **kwargs: Any) -> Result:
    """Check the model on float64 copies of its meshes."""

    def widened(value: Any) -> Any:
        if not _is_mesh(value):
            return value
        vertices = value.vertices.detach()
        return value.with_vertices((vertices.cpu() if vertices.is_mps else vertices).double())

    with torch.inference_mode(False):
        x, args, kwargs = mapped(widened, (x, args, kwargs))
    return checker(MeshDomain)(model, x, *args, **kwargs)
