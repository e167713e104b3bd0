"""The module behind every generated layer of a mesh."""

from collections import Counter
from functools import lru_cache, partial
from math import prod, sqrt

import numpy as np
import torch
from torch import Tensor, nn

from ..backends import is_transformed
from ..forms import derivative, eager
from ..framed.layers import Edges, FramedLayer
from ..framed.plan import FramedPlan
from ..modules import autocast_dtype, check_operand, in_dtype, whole_number
from ..network.parts import Constant
from .fields import FieldType, feature_of
from .prepared import Mesh

AGGREGATIONS = ("sum", "mean")

_NEIGHBOURS = 6
"""The mean on any large triangle mesh."""


@lru_cache(maxsize=256)
def _constants(plan: FramedPlan) -> tuple[Constant, Constant, Constant]:
    """Return the weight and its sign at each [kernel, out, in], and the invariants as rows."""
    source, target = plan.kernel.sides
    numbers, signs = np.zeros((2, 2, target.dimension, source.dimension))
    for number, (pair, matrix) in enumerate(plan.own):
        block = 0, target.spans[pair.target], source.spans[pair.source]
        numbers[block] += number * np.abs(matrix)
        signs[block] += matrix
    for number, column, row, value in plan.kernel.terms:
        entry = 1, target.slots[row], source.slots[column]
        numbers[entry], signs[entry] = len(plan.own) + number, value
    scalars = feature_of(target.irreps, plan.space.has_mirrors).invariants().rows
    invariants = np.eye(target.dimension)[list(scalars)]
    return Constant(numbers.astype(np.int64)), Constant(signs), Constant(invariants)


class MeshConv(FramedLayer):
    """The gauge equivariant convolution: a self kernel, and a kernel on transported neighbours.

    Args:
        bias: Whether to add a learnt number to each scalar of the output.
        aggregation: "sum" or "mean" over a vertex's neighbours.
        message: Any module, to apply to each neighbour's message [edges, out channels] in its
            edge's frame. Under O2 it is averaged with its mirror image.
        backend: "auto", "triton", "numba" or "torch". One asked for by name runs or raises.

    Attributes:
        weight: [out_fields, in_fields, dimension], the coefficients in the exact basis: the self
            kernel's, and then the neighbour kernel's.
        bias: [out_fields, invariants], or None.
    """

    bias: nn.Parameter | None

    def __init__(
        self,
        in_fields: int,
        out_fields: int,
        bias: bool = True,
        *,
        aggregation: str = "sum",
        message: nn.Module | None = None,
        backend: str = "auto",
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(backend)
        self.in_fields = whole_number("in_fields", in_fields, 1)
        self.out_fields = whole_number("out_fields", out_fields, 1)
        if aggregation not in AGGREGATIONS:
            raise ValueError(f"aggregation must be one of {AGGREGATIONS}, got {aggregation!r}")
        if not (message is None or isinstance(message, nn.Module)):
            raise TypeError(f"message must be a torch module, such as nn.SiLU(), got {message!r}")
        like = torch.empty(0, device=device, dtype=dtype)
        invariants = self.out_type.feature.invariants().shape[1]
        self.weight = nn.Parameter(like.new_empty(self._weight_shape()))
        shifts = nn.Parameter(like.new_empty(self.out_fields, invariants))
        self.register_parameter("bias", shifts if bias and invariants else None)
        self.aggregation, self.message = aggregation, message
        self.reset_parameters()

    @property
    def in_type(self) -> FieldType:
        """What the input's channels mean."""
        feature = feature_of(self.plan.kernel.source.irreps, self.plan.space.has_mirrors)
        return FieldType(feature, self.in_fields)

    @property
    def out_type(self) -> FieldType:
        """What the output's channels mean, and a message's."""
        feature = feature_of(self.plan.kernel.target.irreps, self.plan.space.has_mirrors)
        return FieldType(feature, self.out_fields)

    def _weight_shape(self) -> tuple[int, int, int]:
        return self.out_fields, self.in_fields, len(self.plan.own) + self.plan.kernel.dimension

    def reset_parameters(self) -> None:
        """Draw weights that keep the variance of noise, half of it through each kernel."""
        plan, irreps = self.plan, self.plan.kernel.target.irreps
        own = Counter(pair.target for pair, _ in plan.own)
        around = Counter(plan.pairs[term.weight].target for term in plan.kernel.terms)
        gain = _NEIGHBOURS if self.aggregation == "mean" else 1 / _NEIGHBOURS
        variances = [1 / (2 * own[pair.target]) for pair, _ in plan.own]
        variances += [gain * irreps[t].size / around[t] / (1 + (t in own)) for _, t in plan.pairs]
        with torch.no_grad():
            deviations = self.weight.new_tensor([sqrt(v / self.in_fields) for v in variances])
            self.weight.normal_().mul_(deviations)
            if self.bias is not None:
                self.bias.zero_()

    @eager
    def forward(self, x: Tensor, mesh: Mesh) -> Tensor:
        """Map [..., vertices, in channels] to [..., vertices, out channels]."""
        self._check(x, mesh)
        dtype = autocast_dtype(x) or x.dtype
        wide = torch.promote_types(dtype, torch.float32)  # half precision would bend the frames
        with torch.autocast(x.device.type, enabled=False):
            rows, weight = in_dtype(x, wide).reshape(-1, x.shape[-1]), in_dtype(self.weight, wide)
            copies, averages = prod(x.shape[:-2]), self.aggregation == "mean"
            edges = mesh.edges(copies, self.plan.space.degree, wide, averages)
            moves = edges.source_frames.requires_grad and torch.is_grad_enabled()
            is_fixed = not (moves or is_transformed())
            if is_fixed and self.message is None and self._choose(rows).backend == "numba":
                from .cpu_form import VertexForm

                y = derivative(VertexForm(self.plan, edges, weight.shape), 1, [rows, None, weight])
            else:
                y = self._edge_by_edge(rows, weight, edges)
            if self.bias is not None:
                invariants = _constants(self.plan)[2].like(y)
                y = y + (in_dtype(self.bias, wide)[:, :, None] * invariants).sum(1).flatten()
            return in_dtype(y.view(*x.shape[:-1], y.shape[1]), dtype)

    def _edge_by_edge(self, x: Tensor, weight: Tensor, edges: Edges) -> Tensor:
        rows = torch.unflatten(x, 1, (self.in_fields, -1)).mT.contiguous()
        around = weight[..., len(self.plan.own) :].permute(2, 1, 0)[:, None].contiguous()
        y = self._from_neighbours(rows, around, edges).mT.flatten(1)
        return torch.addmm(y, x, self._dense(weight, 0).T) if self.plan.own else y

    def dense_weight(self) -> Tensor:
        """Return [2, out channels, in channels]: the self kernel, and a neighbour's at angle 0."""
        return torch.stack([self._dense(self.weight, kernel) for kernel in range(2)])

    def _dense(self, weight: Tensor, kernel: int) -> Tensor:
        numbers, signs = (constant.like(weight)[kernel] for constant in _constants(self.plan)[:2])
        return (weight[..., numbers] * signs).transpose(1, 2).flatten(2).flatten(0, 1)

    def _from_neighbours(self, x: Tensor, weight: Tensor, edges: Edges) -> Tensor:
        if self.message is None or not len(edges.links):
            return self._summed(self.plan.kernel, x, weight, edges)
        # A mean is taken after the module, so its shares go with the way back.
        edges = edges._replace(
            target_frames=edges.target_frames * edges.radial, radial=torch.ones_like(edges.radial)
        )
        return self._through(partial(self._symmetrised, self._field_by_field), x, weight, edges)

    def _field_by_field(self, messages: Tensor) -> Tensor:
        assert self.message is not None
        given = messages.mT.flatten(1)
        found = self.message(given.to(self.weight.dtype, copy=True))
        if (shape := getattr(found, "shape", ())) != given.shape:
            raise ValueError(
                f"{type(self).__name__} expects its message module to keep the shape "
                f"{list(given.shape)} ({self.out_type} for each edge), got {list(shape)}"
            )
        return torch.unflatten(found.to(given.dtype), 1, (self.out_fields, -1)).mT

    def _check(self, x: Tensor, mesh: Mesh) -> None:
        """Guard kernels that trust their operands."""
        name, space = type(self).__name__, self.plan.space
        if not hasattr(mesh, "with_vertices"):
            raise TypeError(
                f"{name} expects a mesh from prepare(vertices, faces), got {type(mesh).__name__}"
            )
        if mesh.space.group != space.group or mesh.space.degree < space.degree:
            raise ValueError(f"{name} expects a mesh from the prepare() of its own package")
        self.in_type.check(x, name)
        if x.shape[-2] != len(mesh.batch):
            raise ValueError(
                f"{name} expects a row for each of the mesh's {len(mesh.batch)} vertices, got "
                f"{list(x.shape)}"
            )
        if self.weight.shape != self._weight_shape():
            raise ValueError(
                f"{name} expects a weight of shape {list(self._weight_shape())}, "
                f"got {list(self.weight.shape)}"
            )
        check_operand(name, x, self.weight)
        frames = mesh.frames
        if frames.device != x.device or frames.itemsize < x.itemsize:
            raise ValueError(
                f"{name} expects a mesh on {x.device} with the precision of {x.dtype}, got {mesh}. "
                "Use mesh.to(x)."
            )

    def explain(self, x: Tensor, mesh: Mesh | None = None) -> str:
        """Say which back end runs for this input, and why. The mesh does not matter."""
        return "{}: {}.".format(*self._choose(x))

    def extra_repr(self) -> str:
        """Describe the types and settings."""
        return (
            f"{self.in_type} -> {self.out_type}, bias={self.bias is not None}, "
            f"aggregation={self.aggregation!r}, backend={self.backend!r}"
        )
