"""The module behind every generated layer of a written groupoid."""

from collections.abc import Mapping
from math import inf, sqrt
from numbers import Real
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from ..backends import check_backend
from ..expansion import Expansion, field_expansion
from ..linear import GroupLinear
from ..modules import BasisModule, autocast_dtype, check_operand, in_dtype, whole_number
from ..operators import Operators
from ..plan import LayerPlan
from .elements import by_class
from .fields import FieldType, FieldTypes
from .plan import GroupoidPlan
from .structure import Structure, require_structure
from .transport import Transport


class _Kernel(GroupLinear):
    """One class's linear layer. It owns no parameter, and `product` is handed its weights."""

    def __init__(self, plan: LayerPlan, operators: Operators, weight: Tensor, backend: str) -> None:
        nn.Module.__init__(self)
        vars(self).update(plan=plan, operators=operators, weight=weight, bias=None)
        self.out_fields, self.in_fields, _ = weight.shape
        self.backend = backend
        self._refresh_tables()


class _End(NamedTuple):
    types: FieldTypes
    channels: dict[str, int]
    transports: dict[str, Transport]


class _Tables(NamedTuple):
    source: _End
    target: _End
    kernels: list[_Kernel]
    dimensions: list[int]
    biases: dict[str, tuple[int, int, Expansion]]


class GroupoidConv(BasisModule[_Tables]):
    """`y[q]` is a self term, plus `rho_out(t) K rho_in(s)^-1 x[p]` for each edge from p to q.

    Args:
        bias: Whether to add a learnt invariant vector, where the output feature has any.
        degree: How many edges of a class arrive at a node: a number, or a dict by class. It only
            scales the initial weights. The default is one orbit of the target's group.
        backend: "auto", "triton", "numba" or "torch". One asked for by name runs or raises.

    Attributes:
        weight: [out_fields, in_fields, dimension], the coefficients in the exact basis.
        bias: [out_fields, invariants], or None. Both go class by class.
    """

    plan: ClassVar[GroupoidPlan]
    operators: ClassVar[Operators]
    bias: nn.Parameter | None

    def __init__(
        self,
        in_fields: int,
        out_fields: int,
        bias: bool = True,
        *,
        degree: float | Mapping[str, float] | None = None,
        backend: str = "auto",
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        self.in_fields = whole_number("in_fields", in_fields, 1)
        self.out_fields = whole_number("out_fields", out_fields, 1)
        self.backend = check_backend(backend)
        self.degree = _degrees(degree, [c.name for c in self.plan.classes.edges])
        shape = self.out_fields, self.in_fields, self.plan.dimension
        self.weight = nn.Parameter(torch.empty(shape, device=device, dtype=dtype))
        invariants = sum(end.invariants().shape[1] for end in self.plan.target if end and bias)
        biases = nn.Parameter(self.weight.new_empty(self.out_fields, invariants))
        self.register_parameter("bias", biases if invariants else None)
        self.reset_parameters()
        self._refresh_tables()

    @property
    def in_types(self) -> FieldTypes:
        """What the input's channels mean, by class."""
        return self._tables.source.types

    @property
    def out_types(self) -> FieldTypes:
        """What the output's channels mean, by class."""
        return self._tables.target.types

    @property
    def in_type(self) -> FieldType | FieldTypes:
        """`in_types`, or its one type if the spec has one class of nodes."""
        return self._shown(self.in_types)

    @property
    def out_type(self) -> FieldType | FieldTypes:
        """`out_types`, or its one type if the spec has one class of nodes."""
        return self._shown(self.out_types)

    def reset_parameters(self) -> None:
        """Draw weights that keep the variance of white noise in each summand; zero the bias."""
        deviations = [
            deviation / sqrt(self.in_fields * self.degree.get(term.name, term.degree))
            for term in self.plan.terms
            for deviation in term.deviations
        ]
        with torch.no_grad():
            self.weight.normal_().mul_(self.weight.new_tensor(deviations))
            if self.bias is not None:
                self.bias.zero_()

    def dense_weight(self) -> dict[str, Tensor]:
        """Return K [out channels, in channels] of each class that has weights."""
        return {name: kernel.dense_weight() for name, kernel in self._current().items()}

    def dense_bias(self) -> dict[str, Tensor]:
        """Return the bias of each output channel, for the classes that have one."""
        if (bias := self.bias) is None:
            return {}
        return {
            name: expand(bias[:, start:stop]).reshape(-1)
            for name, (start, stop, expand) in self._tables.biases.items()
        }

    def forward(self, x: Any, structure: Structure) -> Any:
        """Map a dict of [..., nodes, in channels] to one of [..., nodes, out channels]."""
        rows, tables, biases = self._rows(x, structure), self._tables, self.dense_bias()
        weights = self.weight.split(tables.dimensions, 2)
        sums: dict[str, Tensor] = {}
        for term, kernel, weight in zip(self.plan.terms, tables.kernels, weights, strict=True):
            if kernel.backend != self.backend:
                kernel.backend = self.backend
            y, target = rows[term.source], term.target
            if term.name == target:  # self terms come first
                sums[target] = kernel.product(y, weight.contiguous(), biases.pop(target, None))
            elif route := structure.routes.get(term.name):
                y = tables.source.transports[term.source](route.read(y), route.into_edge)
                if route.multiplies_first:
                    y = route.join(kernel.product(y, weight.contiguous(), None))
                else:
                    y = kernel.product(route.join(y), weight.contiguous(), None)
                y = tables.target.transports[target](y, route.into_target)
                sums[target] = route.write(y, sums.get(target))
        like, result = next(iter(rows.values())), {}
        for name, channels in tables.target.channels.items():
            if name not in sums:  # adding no weights keeps the result differentiable
                zeros = like.new_zeros(structure.num_nodes[name], *like.shape[1:-1], channels)
                sums[name] = zeros + self.weight[:0].sum()
            y = (
                sums[name] + in_dtype(biases[name], sums[name].dtype)
                if name in biases
                else sums[name]
            )
            y = in_dtype(y, autocast_dtype(y) or y.dtype)
            result[name] = y if y.dim() == 2 else y.movedim(0, -2).contiguous()
        return result if isinstance(x, Mapping) else next(iter(result.values()))

    def explain(self, x: Any, structure: Structure) -> str:
        """Say, in a line for each class, which back end runs for this input and why."""
        rows, lines = self._rows(x, structure), []
        for term, kernel in zip(self.plan.terms, self._current().values(), strict=True):
            given = rows[term.source]
            if route := structure.routes.get(term.name):
                given = given[:1].expand(route.products, *given.shape[1:])
            if route or term.name == term.target:
                lines.append(
                    f"{term.name}, {len(given)} rows: {kernel.explain(given.contiguous())}"
                )
        return "\n".join(lines).replace("each pixel", "each row")

    def extra_repr(self) -> str:
        """Describe the types and settings."""
        return (
            f"{self.in_type} -> {self.out_type}, bias={self.bias is not None}, "
            f"backend={self.backend!r}"
        )

    def _shown(self, types: FieldTypes) -> FieldType | FieldTypes:
        return types if len(self.plan.classes.nodes) > 1 else next(iter(types.values()))

    def _rows(self, x: Any, structure: Structure) -> dict[str, Tensor]:
        """Check the input, and put its nodes first."""
        user, source, weight = type(self).__name__, self._tables.source, self.weight
        require_structure(structure, self.plan.classes, user)
        if structure.device != weight.device:
            raise ValueError(
                f"{user} expects a structure on {weight.device}, where its weights are, got one "
                f"on {structure.device}. Move one of them with .to()."
            )
        rows: dict[str, Tensor] = {}
        for name, given in source.types.read(x, user).items():
            if not isinstance(given, Tensor):
                raise TypeError(f"{user} expects a tensor for {name}, got {type(given).__name__}")
            lead = next(iter(rows.values())).shape[1:-1] if rows else given.shape[:-2]
            if given.shape != (shape := (*lead, structure.num_nodes[name], source.channels[name])):
                raise ValueError(
                    f"{user} expects a shape {list(shape)} for {name}: a row for each node of the "
                    f"structure, of {source.types[name]}. Got {list(given.shape)}."
                )
            check_operand(user, given, weight)
            rows[name] = given.movedim(-2, 0).contiguous() if lead else given
        return rows

    def _current(self) -> dict[str, _Kernel]:
        """Return each class's linear layer, with the weights and the back end as they are now."""
        terms = self.plan.terms
        weights = self.weight.split([term.plan.dimension for term in terms], 2)
        return {
            term.name: _Kernel(term.plan, self.operators, weight.contiguous(), self.backend)
            for term, weight in zip(terms, weights, strict=True)
        }

    def _make_tables(self) -> _Tables:
        plan, weight = self.plan, self.weight
        ends = []
        for features, fields in ((plan.source, self.in_fields), (plan.target, self.out_fields)):
            types = FieldTypes(plan.classes, features, fields)
            transports = {name: Transport.of(kind.feature, weight) for name, kind in types.items()}
            ends.append(_End(types, {name: kind.size for name, kind in types.items()}, transports))
        biases, start = {}, 0
        for name, kind in ends[1].types.items():
            if count := (invariants := kind.feature.invariants()).shape[1]:
                biases[name] = start, start + count, field_expansion(invariants, weight)
                start += count
        dimensions = [term.plan.dimension for term in plan.terms]
        shapes = weight.new_zeros(()).expand_as(weight).split(dimensions, 2)
        kernels = [
            _Kernel(term.plan, self.operators, like, self.backend)
            for term, like in zip(plan.terms, shapes, strict=True)
        ]
        return _Tables(ends[0], ends[1], kernels, dimensions, biases)

    def _fingerprint(self) -> str:
        return self.plan.fingerprint


def _degrees(degree: Any, names: list[str]) -> dict[str, float]:
    given = dict.fromkeys(names, degree) if isinstance(degree, Real) else degree
    degrees = dict(by_class(given, names, "degree"))
    for value in degrees.values():
        if not (isinstance(value, Real) and 0 < float(value) < inf):
            raise ValueError(f"degree must be a positive number, got {value!r}")
    return degrees
