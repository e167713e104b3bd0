"""The module behind every generated layer of points."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from math import sqrt
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..forms import eager
from ..modules import autocast_dtype, check_operand, in_dtype, whole_number
from .fields import FieldType
from .geometry import Geometry, geometry_of
from .layers import Edges, FramedLayer

MIXINGS = ("nodes", "none", "full")


class PointConv(FramedLayer):
    """Sums, at each node, an equivariant map of each source that depends on the edge.

    Args:
        in_fields, out_fields: One number for all summands, or one for each.
        radial_features: The width of `radial`. The layer applies the last radial layer itself.
        mixing: With "none", each field has its own radial weights and goes to the same field.
            "nodes" then mixes the fields of each summand at the target. With "full", every pair of
            fields has radial weights.
        message: "gated", or in the plane any module, to apply to each message in its edge's frame.
        backend: "auto", "triton", "numba" or "torch". One asked for by name runs or raises.

    Attributes:
        weight: [dimension, radial_features, fields], the coefficients in the exact basis. With
            "full" it is [dimension, radial_features, in_fields, out_fields], or those matrices end
            to end if the summands differ in width.
        before, after: With "nodes", each summand's [fields in, fields out]. Only a summand that is
            narrower than the widest of the input has a matrix `before`.
    """

    def __init__(
        self,
        in_fields: int | Sequence[int],
        out_fields: int | Sequence[int],
        radial_features: int,
        *,
        mixing: str = "nodes",
        message: str | nn.Module | None = None,
        backend: str = "auto",
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(backend)
        plan, like = self.plan, torch.empty(0, device=device, dtype=dtype)
        self._fields = (
            FieldType.of(plan.space, plan.kernel.source, "in_fields", in_fields).fields,
            FieldType.of(plan.space, plan.kernel.target, "out_fields", out_fields).fields,
        )
        self.radial_features = whole_number("radial_features", radial_features, 1)
        self.mixing, (sources, targets) = mixing, self._fields
        if mixing not in MIXINGS:
            raise ValueError(f"mixing must be one of {MIXINGS}, got {mixing!r}")
        if mixing == "none" and len({*sources, *targets}) > 1:
            raise ValueError(
                f"mixing='none' keeps each field to itself, so all widths must be equal, got "
                f"{self.in_type} and {self.out_type}. Use mixing='nodes'."
            )

        def parameter(*shape: int) -> nn.Parameter:
            return nn.Parameter(like.new_empty(shape))

        width = max(sources)
        self.weight = parameter(*self._weight_shape())
        narrow = {str(i): n for i, n in enumerate(sources) if n < width and mixing == "nodes"}
        self.before = nn.ParameterDict({i: parameter(n, width) for i, n in narrow.items()})
        self.after = nn.ParameterList(parameter(width, n) for n in targets if mixing == "nodes")
        self.message = self._checked_message(message)
        if message == "gated":
            self.gate = parameter(len(plan.steady), len(targets), self._message_fields)
            self.gate_bias = parameter(len(targets), self._message_fields)
        self.reset_parameters()

    @property
    def in_type(self) -> FieldType:
        """What the input's channels mean."""
        return FieldType(self.plan.space, self.plan.kernel.source.irreps, self._fields[0])

    @property
    def out_type(self) -> FieldType:
        """What the output's channels mean."""
        return FieldType(self.plan.space, self.plan.kernel.target.irreps, self._fields[1])

    @property
    def message_type(self) -> FieldType:
        """What the channels mean that a `message` module takes and gives."""
        kind = self.out_type
        if self.mixing == "full":
            return kind
        return FieldType(kind.space, kind.summands, (self._message_fields,) * len(kind.fields))

    @property
    def _message_fields(self) -> int:
        return max(self._fields[self.mixing == "full"])

    def _weight_shape(self) -> tuple[int, ...]:
        (sources, targets), pairs = self._fields, self.plan.pairs
        if self.mixing != "full":
            return len(pairs), self.radial_features, max(sources)
        if len(set(sources)) == len(set(targets)) == 1:
            return len(pairs), self.radial_features, sources[0], targets[0]
        return (self.radial_features * sum(sources[s] * targets[t] for s, t in pairs),)

    def _checked_message(self, message: Any) -> Any:
        if message == "gated" and not self.plan.steady:
            raise ValueError(
                f"a gate needs a component that an edge's symmetries keep, and {self.out_type} has "
                "none. Add 0e to the layer's output."
            )
        if isinstance(message, nn.Module) and self.plan.space.axes == 3:
            raise ValueError(
                "in space an edge can turn about itself, so a module on its message would break "
                "the symmetry. Use message='gated'."
            )
        if not (message in (None, "gated") or isinstance(message, nn.Module)):
            raise ValueError(f"message must be None, 'gated' or a torch module, got {message!r}")
        return message

    def reset_parameters(self) -> None:
        """Draw weights that give one edge's message the variance of its source and its radial."""
        kernel, sources = self.plan.kernel, self._fields[0]
        fan_in = Counter[int]()
        for term in kernel.terms:
            source, target = self.plan.pairs[term.weight]
            fan_in[target] += sources[source] if self.mixing == "full" else 1
        with torch.no_grad():
            for matrices, (_, target) in zip(
                self.matrices(self.weight), self.plan.pairs, strict=True
            ):
                share = kernel.target.irreps[target].size / fan_in[target]
                matrices.normal_(0, sqrt(share / self.radial_features))
            for matrix in (*self.before.values(), *self.after):
                matrix.normal_(0, 1 / sqrt(len(matrix)))
            if self.message == "gated":
                self.gate.normal_(0, 1 / sqrt(len(self.gate)))
                self.gate_bias.zero_()

    def matrices(self, weight: Tensor) -> Sequence[Tensor]:
        """Return views of a weight, one for each basis kernel: [radial_features, *fields]."""
        if weight.dim() > 1:
            return weight.unbind()
        shapes = [(self._fields[0][s], self._fields[1][t]) for s, t in self.plan.pairs]
        parts = weight.split([self.radial_features * rows * columns for rows, columns in shapes])
        return [part.view(-1, *shape) for part, shape in zip(parts, shapes, strict=True)]

    @eager
    def forward(
        self,
        x: Tensor,
        edge_index: Tensor | Geometry,
        vectors: Tensor | None = None,
        radial: Tensor | None = None,
    ) -> Tensor:
        """Map [nodes, in channels] to [nodes, out channels].

        `vectors` is `position[source] - position[target]`, and `radial` [edges, radial_features]
        is any invariant of the edges. What `prepare` returns stands for the first two.
        """
        geometry, radial = self._checked(x, edge_index, vectors, radial)
        dtype = autocast_dtype(x) or x.dtype
        wide = torch.promote_types(dtype, torch.float32)  # half precision would bend the frames
        source, target = self.in_type, self.out_type
        weight: Tensor = self.weight
        with torch.autocast(x.device.type, enabled=False):
            parts = source.split(in_dtype(x, wide))
            for key, matrix in self.before.items():
                parts[int(key)] = in_dtype(matrix, wide).T @ parts[int(key)]
            if weight.dim() == 1:
                height, width = map(max, self._fields)
                pads = (
                    (m, [0, width - m.shape[2], 0, height - m.shape[1]])
                    for m in self.matrices(weight)
                )
                weight = torch.stack([F.pad(*pad) for pad in pads])
            frames = in_dtype(geometry.frames, wide)
            edges = Edges(geometry.links(len(x)), frames, frames, in_dtype(radial, wide))
            rows = source.stacked(parts, max(source.fields))
            parts = target.unstacked(self._messages(rows, in_dtype(weight, wide), edges, geometry))
            for summand, matrix in enumerate(self.after):
                parts[summand] = parts[summand] @ in_dtype(matrix, wide)
            return in_dtype(target.joined(parts), dtype)

    def _messages(self, x: Tensor, weight: Tensor, edges: Edges, geometry: Geometry) -> Tensor:
        """An edge of no length has every symmetry, and so only a part of the kernel."""
        if not geometry.has_points:
            return self._sum(x, weight, edges, None)
        shape, rows, columns, values = self.plan.projection
        projection = weight.new_zeros(shape)
        projection[list(rows), list(columns)] = weight.new_tensor(values)
        projected = (projection @ weight.flatten(1)).view_as(weight)
        lines, points = (_only(edges, flags) for flags in (~geometry.is_point, geometry.is_point))
        # Without a direction, only scalars are the same in every frame.
        irreps = self.plan.kernel.target.irreps
        visible = x.new_tensor(
            [[not (i.degree or i.is_pseudo)] for i in irreps for _ in range(i.size)]
        )
        if not isinstance(self.message, nn.Module):
            return self._sum(x, weight, lines, None) + self._sum(x, projected, points, visible)
        # One call, so that a module with statistics sees all edges together.
        given = self._in_frames(x, weight, lines), self._in_frames(x, projected, points) * visible
        found, count = self._by_module(torch.cat(given)), len(lines.links)
        return self._carried(found[:count], lines) + self._carried(found[count:] * visible, points)

    def _sum(self, x: Tensor, weight: Tensor, edges: Edges, visible: Tensor | None) -> Tensor:
        if self.message is None or not len(edges.links):
            return self._summed(self.plan.kernel, x, weight, edges)
        if self.message == "gated":
            # The backward pass calls it again, when `functional_call` has put other gates back.
            gated = partial(self._gated, self.gate, self.gate_bias, visible)
            return self._through_in_chunks(gated, x, weight, edges)
        return self._through(self._by_module, x, weight, edges)

    def _by_module(self, messages: Tensor) -> Tensor:
        return self._symmetrised(self._in_own_layout, messages)

    def _gated(
        self, gate: Tensor, bias: Tensor, visible: Tensor | None, messages: Tensor
    ) -> Tensor:
        steady = (messages if visible is None else messages * visible)[:, list(self.plan.steady)]
        gates = (steady[:, :, None] * gate.to(steady)).sum(1) + bias.to(steady)
        parts = zip(self.out_type.unstacked(messages), gates.sigmoid().unbind(1), strict=True)
        return torch.cat([part * share[:, None] for part, share in parts], 1)

    def _in_own_layout(self, messages: Tensor) -> Tensor:
        kind = self.message_type
        given = kind.joined(kind.unstacked(messages))
        found = self.message(given.to(self.weight.dtype))
        if getattr(found, "shape", None) != given.shape:
            raise ValueError(
                f"the message module of {type(self).__name__} must keep the shape "
                f"{list(given.shape)} ({kind}), but gave {list(getattr(found, 'shape', ()))}"
            )
        return kind.stacked(kind.split(found.to(given.dtype)), messages.shape[2])

    def _checked(
        self, x: Tensor, edge_index: Any, vectors: Tensor | None, radial: Tensor | None
    ) -> tuple[Geometry, Tensor]:
        """Guard kernels that trust their operands."""
        name, space, weight = type(self).__name__, self.plan.space, self.weight
        if not hasattr(edge_index, "is_point"):
            geometry = geometry_of(space, edge_index, vectors)  # type: ignore[arg-type]
        elif vectors is not None and radial is not None:
            raise TypeError(
                f"{name} takes (x, edge_index, vectors, radial) or (x, prepared, radial)"
            )
        else:
            geometry, radial = edge_index, vectors if radial is None else radial
            if (geometry.space.axes, geometry.space.degree) != (space.axes, space.degree):
                raise ValueError(f"{name} expects edges from the prepare() of its own package")
        self.in_type.check(x, name)
        if x.dim() != 2 or len(x) < geometry.least_nodes:
            raise ValueError(
                f"{name} expects [nodes, {x.shape[-1]}], with the {geometry.least_nodes} nodes "
                f"that edge_index names, got {list(x.shape)}. Join a batch into one graph."
            )
        shape = len(geometry.frames), self.radial_features
        if not isinstance(radial, Tensor) or radial.shape != shape:
            found = list(radial.shape) if isinstance(radial, Tensor) else type(radial).__name__
            raise ValueError(f"{name} expects radial features of shape {list(shape)}, got {found}")
        if weight.shape != self._weight_shape():
            raise ValueError(
                f"{name} expects a weight of shape {list(self._weight_shape())}, "
                f"got {list(weight.shape)}"
            )
        for operand in (x, radial, geometry.vectors):
            check_operand(name, operand, weight)
        return geometry, radial

    def explain(self, x: Tensor) -> str:
        """Say which back end runs for this input, and why."""
        backend, reason = self._choose(x)
        return f"{backend}: {reason}."

    def extra_repr(self) -> str:
        """Describe the types and settings."""
        return (
            f"{self.in_type} -> {self.out_type}, radial_features={self.radial_features}, "
            f"mixing={self.mixing!r}, "
            + ("message='gated', " if self.message == "gated" else "")
            + f"backend={self.backend!r}"
        )


def _only(edges: Edges, flags: Tensor) -> Edges:
    """Keep the flagged edges. Under vmap, where samples differ, the others carry zeros."""
    if torch.func.debug_unwrap(flags).dim() > 1:
        return edges._replace(target_frames=edges.target_frames * flags[:, None])
    return edges.some(flags.nonzero()[:, 0])
