"""The check for every domain whose types have `.elements`: grids, groups and the icosahedron."""

import re
from collections.abc import Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from math import prod
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from . import sampled
from .check import checker
from .domain import INVARIANT, Domain, Group, Motion
from .tracing import Step

_MIXES = (
    "its weights are not tied by the symmetry, so it mixes a field's components or its neighbours "
    "freely. Use a generated layer, or put it after GroupPool and GlobalPool."
)
_FILTERS = r"conv|^(roll|diff|gradient)$"
_CAUSES = (
    (
        r"batchnorm|instancenorm",
        "it gives each channel its own statistics and scale, though the symmetry mixes the "
        "channels of a field. Use this package's BatchNorm(conv.out_type).",
    ),
    (
        r"groupnorm|layernorm|rmsnorm",
        "it has a scale for each channel or place, or takes statistics over parts of fields. "
        "Use this package's LayerNorm, GroupNorm or BatchNorm.",
    ),
    (
        r"^(linalg)?(vector)?norm$|^normalize$",
        "it takes a length that the symmetry changes: over part of a field or of space, or in "
        'axes that are not orthonormal. Use GroupPool(in_type, "norm") or NormNonlinearity.',
    ),
    (r"prelu", "it has a slope for each channel, and a field's channels must share one."),
    (
        r"pool|interpolate|upsampl|unfold",
        "its windows are off-centre at this size or lack the lattice's symmetry, or it takes "
        "maxima of components that change sign. Use this package's MaxPool, AvgPool or Upsample, "
        "or a generated layer with a stride.",
    ),
    (r"conv|linear|matmul|einsum|attention|^b?mm$", _MIXES),
    (
        r"elu|sigmoid|tanh|softplus|softsign|mish|silu|swish|shrink|threshold|clamp|clip"
        r"|^(abs|exp|log|pow|square|sqrt|sin|cos)$",
        "a pointwise function commutes only with features that the group permutes, such as regular "
        "ones. The components of this one change sign or mix: use Gate or NormNonlinearity.",
    ),
    (
        r"flatten|view|reshape",
        "it flattens space or splits fields, so what follows depends on the place. Put "
        "GroupPool and GlobalPool before it.",
    ),
    (
        r"getitem|setitem|narrow|select|split|chunk|unbind|crop|in place",
        "it slices off-centre, or through a field. Crop both ends alike, and take whole fields.",
    ),
    (r"pad", "it pads unevenly, or with a value that the symmetry changes."),
    (r"flip|roll|rot90|transpose|permute|shuffle", "it reorders places or a field's components."),
    (
        r"^(a?max|a?min|mean|sum|softmax|logsoftmax)$",
        "it reduces over one axis of space alone, or over components that change sign or mix.",
    ),
)


def _key(matrix: Tensor) -> Hashable:
    return tuple((matrix * 1e6).round().long().flatten().tolist())


class FieldDomain(Domain):
    """Tensors are [..., channels, *space], and a symmetry is one of a type's matrices."""

    causes = _CAUSES
    constant_cause = (
        "it combines the data with a tensor that does not move, such as a positional embedding, "
        "a mask, or a scale for each channel."
    )

    def __init__(self, steps: Sequence[Step], inputs: Sequence[Any], kinds: Sequence[Any]) -> None:
        self._axes = len(kinds[0].axes)
        self.channel_axis = -1 - self._axes
        self._first, self._scalars = steps[0].value, kinds[0].scalars(1)
        self._kinds = list({k.feature: k for k in [self._scalars, *kinds]}.values())
        exact = {_key(g): g for kind in self._kinds for g in kind.elements}
        steerable = filter(sampled.is_steerable, self._kinds)
        others = {_key(g): g for kind in steerable for g in sampled.candidates(kind)}
        self._matrices, self._sampled = exact | others, frozenset(others.keys() - exact.keys())
        self._groups: dict[Any, Group] = {}
        self.moves_only_tensors = not self._sampled

    def group(self, kind: Any) -> Group:
        """Return a type's elements, and those that its filters keep only approximately."""
        if kind.feature not in self._groups:
            others = (key for key in self._sampled if sampled.has(kind, self._matrices[key]))
            self._groups[kind.feature] = frozenset([*map(_key, kind.elements), *others])
        return self._groups[kind.feature]

    def waived(self, step: Step) -> Group:
        """Let an ordinary layer or a fixed filter keep just the symmetries of the grid."""
        if step.is_typed:
            return self._sampled - self.group(step.module.in_type)
        is_trained = step.module and any(p.requires_grad for p in step.module.parameters())
        is_filter = re.search(_FILTERS, step.name.lower()) and not is_trained
        return self._sampled if is_filter else frozenset()

    def posed(self, model: nn.Module, symmetry: Any) -> AbstractContextManager[Any]:
        """Turn the filters, if the pixels cannot turn."""
        if symmetry in self._sampled:
            return sampled.turned_filters(model, self._matrices[symmetry])
        return nullcontext()

    def generators(self, group: Group) -> list[Hashable]:
        """Take each element that is no product of those before it."""
        members = {key: matrix for key, matrix in self._matrices.items() if key in group}
        reached = [key for key, matrix in members.items() if _key(matrix @ matrix) == key]
        chosen = []
        for key in members:
            if key not in reached:
                chosen.append(key)
                for known in reached:  # which grows meanwhile
                    products = {_key(members[known] @ members[g]) for g in chosen}
                    reached += (products & group).difference(reached)
        return chosen

    def describe(self, group: Group) -> str:
        """Count the elements."""
        count = len(group - self._sampled)
        exact = f"{count} symmetries" if count > 1 else "the identity alone"
        return (
            f"{exact} on the grid, and the others up to sampling"
            if group & self._sampled
            else exact
        )

    def motions(self, kind: Any) -> list[Motion]:
        """Return the type's own action, which also serves a tensor that is pooled over space."""

        def move(x: Tensor, symmetry: Hashable) -> Tensor:
            may_be_a_line = self._axes == 1 and self._first.dim() == 2 and len(x) == kind.size
            if x.shape[1:] == (kind.size,) and not may_be_a_line:
                return self._without_space(kind, x, symmetry)
            return self._transform(kind, x, symmetry)

        return [Motion(str(kind), move)]

    def guesses(self, x: Tensor) -> Iterator[Motion]:
        """Yield fields of each feature in the model: in the usual layout, pooled, or last."""
        layouts = [("", self._as_fields, self.channel_axis)]
        if self._axes:
            layouts += [(", pooled", self._without_space, -1), (", last", self._last, -1)]
        for note, move, axis in layouts:
            for kind in self._kinds:
                if x.dim() >= -axis:
                    fields = x.shape[axis] * kind.fields // kind.size or 1
                    yield Motion(
                        f"{fields} x {str(kind).partition(' x ')[2]}{note}", partial(move, kind)
                    )

    def input_motion(self, x: Tensor, reader: Step | None) -> Motion:
        """Take the reader's type if it fits, or else scalars. A tensor without space stays."""
        axis = self.channel_axis
        if x.dim() >= -axis and reader and x.shape[axis] == reader.module.in_type.size:
            if x is self._first or x.dim() == self._first.dim():
                return self.motions(reader.module.in_type)[0]
        elif x is self._first and reader and not self._axes:
            kind = reader.module.in_type
            if x.dim() and x.shape[-1] * kind.fields % kind.size == 0:
                return Motion(f"fields of {kind.feature.name}", partial(self._as_fields, kind))
        elif x is self._first and reader:
            others = reader.parents[0].value.shape[axis + 1 :]
            if x.shape[axis:-1] == others != x.shape[axis + 1 :]:
                return Motion("scalars, last", partial(self._last, self._scalars))
        has_space = x.shape[x.dim() - self._axes :] == self._first.shape[axis:][1:]
        if x is self._first or x.dim() == self._first.dim() or has_space:
            return Motion("scalars", partial(self._as_fields, self._scalars))
        return INVARIANT

    def _transform(self, kind: Any, x: Tensor, symmetry: Hashable) -> Tensor:
        if symmetry in self._sampled:
            return sampled.turned(kind, x, self._matrices[symmetry])
        return kind.transform(x, self._matrices[symmetry])  # type: ignore[no-any-return]

    def _as_fields(self, kind: Any, x: Tensor, symmetry: Hashable) -> Tensor:
        """Move any number of fields. The channels may be spread over several axes."""
        dimension, split = kind.size // kind.fields, x.dim() - self._axes
        if split < 0 or not x.numel() or prod(x.shape[split > 1 : split]) % dimension:
            raise ValueError("no whole fields")
        count = prod(x.shape[:split])
        channels = x.reshape(count, -1) if x.is_floating_point() else x.reshape(count, -1).double()
        filled = F.pad(channels, (0, 0, 0, -count % kind.size))
        moved = self._transform(kind, filled.view(-1, kind.size, *x.shape[split:]), symmetry)
        moved = moved.flatten(0, 1)[:count].reshape(x.shape[:split] + moved.shape[2:])
        return moved if x.is_floating_point() else torch.round(moved).to(x.dtype)

    def _without_space(self, kind: Any, x: Tensor, symmetry: Hashable) -> Tensor:
        return self._as_fields(kind, x[(..., *[None] * self._axes)], symmetry).view(x.shape)

    def _last(self, kind: Any, x: Tensor, symmetry: Hashable) -> Tensor:
        if x.dim() <= self._axes:
            raise ValueError("no space")
        axis = self.channel_axis
        return self._as_fields(kind, x.movedim(-1, axis), symmetry).movedim(axis, -1)


check_equivariance = checker(FieldDomain)
