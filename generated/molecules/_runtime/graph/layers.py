"""The module behind every generated graph layer."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from math import sqrt
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from ..backends import Choice, by_name, check_backend, obstacle_to
from ..forms import derivative, eager
from ..modules import autocast_dtype, check_operand, in_dtype, whole_number
from .arrays import reserve
from .backend import LayerForm, Y
from .checkpoints import BasisMismatch, describe, new_places
from .package import Package
from .plan import feature_pairs
from .pooling import message_factors
from .prepared import Graph, structure_for

AGGREGATIONS = ("sum", "mean")

_OWN_SHARE = 0.1
"""How large a class's own weights start beside the shared ones. A class that training seldom
meets then stays close to the shared kernel."""

_SMALLER = "Use fewer fields, or a lower max_weights."


@dataclass(frozen=True)
class GraphType:
    """What a layer takes or gives: a tensor [rows, size] for each summand."""

    summands: tuple[str, ...]
    size: int

    def rows(self, graph: Graph) -> list[int]:
        """Return each tensor's number of rows."""
        return [graph.num_nodes if s == "trivial" else graph.num_rows for s in self.summands]

    def transform(self, x: Any, graph: Graph, relabelling: Tensor) -> Any:
        """Return a feature as it is on the graph in which node v is called `relabelling[v]`."""
        numbers = relabelling.to(graph.device)
        keys = numbers[graph.centre] * graph.num_nodes + numbers[graph.member]
        orders = {"trivial": numbers.argsort(), "neighbours": keys.argsort()}
        parts = zip([x] if isinstance(x, Tensor) else x, self.summands, strict=True)
        return _unwrapped([part[orders[summand].to(part.device)] for part, summand in parts])

    def __str__(self) -> str:
        return f"{self.size} x ({' + '.join(self.summands)})"


class GraphConv(nn.Module):
    """A natural map from `in_fields` fields of one graph feature to `out_fields` of another.

    Args:
        aggregation: "sum" or "mean" of the messages along edges. The self term is added to either.
        bias: Whether to add a learnt value to each output channel.
        backend: "auto", "triton", "numba" or "torch". One asked for by name runs or raises.

    Attributes:
        weight: [dimension, in_fields, out_fields], the coefficients in the exact basis.
        bias: [output summands, out_fields], or None.
    """

    package: ClassVar[Package]
    source: ClassVar[tuple[str, ...]]
    target: ClassVar[tuple[str, ...]]
    dimensions: ClassVar[tuple[tuple[int, int], ...]]
    """The classes' weights and the shared ones, for each target summand and source summand."""

    bias: nn.Parameter | None
    feature_pairs: ClassVar[tuple[tuple[bool, bool], ...]]
    _sizes: ClassVar[list[int]]

    def __init_subclass__(cls) -> None:
        cls.feature_pairs, cls._sizes = (
            feature_pairs(cls.source, cls.target),
            [*map(sum, cls.dimensions)],
        )

    def __init__(
        self,
        in_fields: int,
        out_fields: int,
        *,
        aggregation: str = "sum",
        bias: bool = True,
        backend: str = "auto",
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        self.in_fields = whole_number("in_fields", in_fields, 1)
        self.out_fields = whole_number("out_fields", out_fields, 1)
        if aggregation not in AGGREGATIONS:
            raise ValueError(f"aggregation must be one of {AGGREGATIONS}, got {aggregation!r}")
        self.aggregation, self.backend = aggregation, check_backend(backend)
        shape = self._weight_shape()
        like = torch.empty(0, device=device, dtype=dtype)
        if like.is_cpu:
            what = f"the weights {list(shape)} of {type(self).__name__}"
            reserve(shape.numel() * like.itemsize, what, _SMALLER)
        self.weight = nn.Parameter(like.new_empty(shape))
        biases = nn.Parameter(like.new_empty(len(self.target), self.out_fields))
        self.register_parameter("bias", biases if bias else None)
        self.reset_parameters()

    @property
    def in_type(self) -> GraphType:
        """What the input's rows and channels mean."""
        return GraphType(self.source, self.in_fields)

    @property
    def out_type(self) -> GraphType:
        """What the output's rows and channels mean."""
        return GraphType(self.target, self.out_fields)

    def _weight_shape(self) -> torch.Size:
        return torch.Size([sum(self._sizes), self.in_fields, self.out_fields])

    def reset_parameters(self) -> None:
        """Draw weights whose sums keep the variance of white noise on the spec's graphs."""
        fan_in = self.package.catalogue.fan_in
        with torch.no_grad():
            parts = self.weight.normal_().split(self._sizes)
            for part, (s, t), (own, shared) in zip(
                parts, self.feature_pairs, self.dimensions, strict=True
            ):
                part /= sqrt(fan_in[s][t] * self.in_fields * len(self.source))
                part[:own] *= _OWN_SHARE if shared else 1
            if self.bias is not None:
                self.bias.zero_()

    @eager
    def forward(self, x: Any, graph: Graph, edge_weight: Tensor | None = None) -> Any:
        """Map [rows, in_fields] to [rows', out_fields]. A sum of features is a tuple of these.

        `edge_weight` is [edges] or [edges, out_fields], in the order of `graph.edge_index`.
        """
        weight: Tensor = self.weight
        bias = self.bias
        inputs = self._checked(x, graph, weight, edge_weight)
        backend, _ = self._choose(inputs[0])
        dtype = autocast_dtype(inputs[0]) or inputs[0].dtype
        # Weights stay in float32 under autocast: they are rounded once, as matrices.
        wide = torch.float64 if dtype == torch.float64 else torch.float32
        # The sum of a hub's rows would overflow float16.
        inner = wide if backend == "numba" or dtype == torch.float16 else dtype
        weight = in_dtype(weight, wide)
        factor = None
        if edge_weight is not None or self.aggregation == "mean":
            factor = message_factors(graph, edge_weight, self.aggregation == "mean", weight)
            factor = factor.to(inner).expand(-1, self.out_fields).contiguous()
        pairs = self.feature_pairs
        weights = [weight] if len(pairs) == 1 else weight.split(self._sizes)
        outputs: list[Tensor] = []
        for number, (pair, part) in enumerate(zip(pairs, weights, strict=True)):
            rows = in_dtype(inputs[number % len(inputs)], inner)
            if len(rows):
                tables = partial(self.package.backend, backend, graph, pair, rows.device)
                y = derivative(LayerForm(tables, inner, wide), Y, (rows, part, None, factor))
            else:
                y = rows @ part.sum(0).to(inner)
            outputs.append(outputs.pop() + y if number % len(inputs) else y)
        if bias is not None:
            shifts = [bias] if len(outputs) == 1 else bias
            outputs = [
                y + in_dtype(shift, y.dtype) for y, shift in zip(outputs, shifts, strict=True)
            ]
        return _unwrapped([in_dtype(y, dtype) for y in outputs])

    def explain(self, x: Any, graph: Graph) -> str:
        """Say which back end runs for this input, and why."""
        backend, reason = self._choose(self._checked(x, graph, self.weight, None)[0])
        return f"{backend}: {reason}. {graph.coverage:.1%} of the edges have a class of their own."

    def extra_repr(self) -> str:
        """Describe the types and settings."""
        return (
            f"{self.in_type} -> {self.out_type}, aggregation={self.aggregation!r}, "
            f"bias={self.bias is not None}, backend={self.backend!r}"
        )

    def _choose(self, x: Tensor) -> Choice:
        if self.backend != "auto":
            return by_name(self.backend, obstacle_to(self.backend, x))
        compiled = "numba" if x.is_cpu else "triton"
        if obstacle := obstacle_to(compiled, x):
            return Choice("torch", obstacle)
        return Choice(compiled, "its kernels are the fastest on this device")

    def _checked(
        self, x: Any, graph: Graph, weight: Tensor, edge_weight: Tensor | None
    ) -> Sequence[Tensor]:
        """Guard kernels that trust their operands, and return the input's tensors."""
        name = type(self).__name__
        structure_for(graph, self.package.digest, name)
        inputs = x if isinstance(x, tuple | list) else [x]
        shapes = [(rows, self.in_fields) for rows in self.in_type.rows(graph)]
        if [getattr(part, "shape", None) for part in inputs] != shapes:
            found = (list(p.shape) if isinstance(p, Tensor) else type(p).__name__ for p in inputs)
            raise ValueError(
                f"{name} expects {' + '.join(self.source)} fields of the shape "
                f"{', '.join(str(list(shape)) for shape in shapes)} on this graph, got "
                f"{', '.join(map(str, found))}. A trivial feature has a row for each node, and a "
                "neighbours feature one for each member of each node's neighbourhood."
            )
        if weight.shape != self._weight_shape():
            raise ValueError(
                f"{name} expects a weight of shape {list(self._weight_shape())}, "
                f"got {list(weight.shape)}"
            )
        for part in inputs:
            check_operand(name, part, weight)
        if weight.is_cpu:
            size = max(self.out_type.rows(graph)) * self.out_fields * weight.itemsize
            reserve(2 * size, f"the output of {name}", "Use fewer fields, or smaller graphs.")
        if edge_weight is not None:
            if not isinstance(edge_weight, Tensor):
                raise TypeError(
                    f"{name} expects a tensor as edge_weight, got {type(edge_weight).__name__}"
                )
            edges = graph.num_edges
            if edge_weight.shape not in ((edges,), (edges, 1), (edges, self.out_fields)):
                raise ValueError(
                    f"{name} expects an edge_weight [{edges}] or [{edges}, {self.out_fields}], for "
                    f"the columns of graph.edge_index, got {list(edge_weight.shape)}"
                )
            check_operand(name, edge_weight.to(weight.dtype), weight)
        return inputs

    def get_extra_state(self) -> Tensor:
        """Return what the weights mean, a byte to an entry so that casts and averages keep it."""
        return torch.tensor(list(self._basis()), device="cpu")

    def set_extra_state(self, state: Tensor) -> None:
        """Do nothing: the description is read before any weight is copied."""

    def _basis(self) -> bytes:
        return describe(self.package.catalogue, self.feature_pairs)

    def _converted(self, weight: Tensor, basis: bytes) -> Tensor:
        """Renumber weights. A class that they lack keeps to the shared kernel, as it did before."""
        places = new_places(basis, self.package.catalogue, self.feature_pairs)
        if len(places) != len(weight):
            raise BasisMismatch(f"they should number {len(places)}, and there are {len(weight)}")
        converted = weight.new_zeros(self._weight_shape()[0], *weight.shape[1:])
        return converted.index_copy_(0, torch.from_numpy(places).to(weight.device), weight.detach())

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *rest: Any) -> None:
        saved, key = state_dict.get(f"{prefix}_extra_state"), f"{prefix}weight"
        basis = None if saved is None else bytes(round(byte) for byte in saved.tolist())
        if basis is not None and basis != self._basis():
            try:
                if key not in state_dict:
                    raise BasisMismatch("they are reparametrised, so they cannot be renumbered")
                state_dict[key] = self._converted(state_dict[key], basis)
            except BasisMismatch as error:
                rest[-1].append(_refusal(prefix.rstrip(".") or type(self).__name__, error))
                return
        super()._load_from_state_dict(state_dict, prefix, *rest)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"basis": self._basis()}  # type: ignore[no-untyped-call,no-any-return]

    def __setstate__(self, state: dict[str, Any]) -> None:
        basis = state.pop("basis")
        super().__setstate__(state)  # type: ignore[no-untyped-call]
        try:
            if basis != self._basis():
                self.weight.data = self._converted(self.weight, basis)
        except BasisMismatch as error:
            raise ValueError(_refusal(type(self).__name__, error)) from None


def _refusal(name: str, error: BasisMismatch) -> str:
    return (
        f"the saved weights of {name} do not fit this layer: {error}. Build the package with the "
        "settings and the graphs that they were trained with, or with more classes."
    )


def _unwrapped(parts: list[Tensor]) -> Any:
    return parts[0] if len(parts) == 1 else tuple(parts)
