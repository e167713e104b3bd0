"""A layer as a multilinear form, and what a back end supplies for it. The form sums, over edges,

    (target frame @ y[target]) . kernel(radial @ weight) @ (source frame @ x[source])

Its derivative by y is the layer, and the other five are the gradients. Rows of x and y are
[components, fields]. A weight is [dimension, radial features, fields] if it acts on each field
alone, and [dimension, radial features, source fields, target fields] if it mixes them.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor
from torch.func import debug_unwrap

from ..forms import Operands, packed
from .plan import Kernel

X, Y, SOURCE_FRAMES, TARGET_FRAMES, WEIGHT, RADIAL = range(6)
"""Side 0 is the source and 1 the target. Its rows are operand `side`, its frames `2 + side`."""


class Grouping(NamedTuple):
    """The edges at node n of one side are `order[starts[n]:starts[n + 1]]`, in rising order."""

    order: Tensor
    starts: Tensor


class Links:
    """Each edge's source and target, as int64 below `counts`. Kernels trust them."""

    def __init__(self, sources: Tensor, targets: Tensor, counts: tuple[int, int]) -> None:
        # `torch.func` wraps even indices, and a wrapper has no address. They are never batched.
        self.ends = debug_unwrap(sources.contiguous()), debug_unwrap(targets.contiguous())
        self.counts = counts

    def __len__(self) -> int:
        return len(self.ends[0])

    @cached_property
    def by_source(self) -> Grouping:
        """The edges that leave each node."""
        return self._grouping(0)

    @cached_property
    def by_target(self) -> Grouping:
        """The edges that arrive at each node."""
        return self._grouping(1)

    def grouping(self, side: int) -> Grouping:
        """Return the edges by the node on one side."""
        return self.by_target if side else self.by_source

    def _grouping(self, side: int) -> Grouping:
        nodes, order = self.ends[side].sort(stable=True)
        every = torch.arange(self.counts[side] + 1, device=nodes.device)
        return Grouping(order, torch.searchsorted(nodes, every))


class Work(NamedTuple):
    """A back end's job: fill the derivative by each operand that `results` has a tensor for.

    Those start as zeros. At most one of x and y has a result, and there is at least one edge. All
    tensors are contiguous, and of one dtype: float32 or float64. An operand is None only if it is
    the sole one with a result.
    """

    kernel: Kernel
    links: Links
    operands: Sequence[Tensor | None]
    results: Sequence[Tensor | None]

    def like(self, operand: int) -> Tensor:
        """Return an operand, or its result, for the shape."""
        found = self.operands[operand]
        return self.results[operand] if found is None else found  # type: ignore[return-value]


Backend = Callable[[Work], None]


class EdgeForm:
    """One call of a layer. `shapes` are those of the six operands."""

    def __init__(
        self,
        backend: Backend,
        kernel: Kernel,
        links: Links,
        shapes: Sequence[Sequence[int]],
        dtype: torch.dtype,
    ) -> None:
        self._backend, self._kernel, self._links = backend, kernel, links
        self._shapes, self._dtype = shapes, dtype

    def derivative(self, hole: int, operands: Operands) -> Tensor:
        """Return the derivative by one operand."""
        return self.derivatives([hole], operands)[0]

    def derivatives(self, holes: Sequence[int], operands: Operands) -> list[Tensor]:
        """Return several derivatives, from one pass over the edges, or two for both x and y."""
        device = self._links.ends[0].device
        found = {h: torch.zeros(self._shapes[h], dtype=self._dtype, device=device) for h in holes}
        if len(self._links):
            operands = [packed(operand, self._dtype) for operand in operands]
            passes = [set(holes) - {Y}, {Y}] if X in holes and Y in holes else [set(holes)]
            for wanted in passes:
                results = [found[hole] if hole in wanted else None for hole in range(len(operands))]
                self._backend(Work(self._kernel, self._links, operands, results))
        return list(found.values())
