"""The classes of each layer and what their symmetry saves, as data and as text."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from ..algebra.exact import Matrix
from ..pipeline import Compilation
from ..runtime.plan import LayerPlan
from ..solver import Solution
from ..tables import text_table
from .patterns import sharing_pattern

_SPOKES = 5
"""The edges of a class that is not in the star: those at one of the icosahedron's corners."""


class Summary(ABC):
    """Prints as text. `to_dict()` is what `inspect --json` prints, and indexing looks into it."""

    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """Return the report as plain data."""

    def __getitem__(self, key: str) -> Any:
        return self._data[key]

    @cached_property
    def _data(self) -> dict[str, Any]:
        return self.to_dict()


class Report(Summary):
    """The report of a spec of convolutions."""

    def __init__(self, compilation: Compilation, layers: Sequence[str]) -> None:
        self._model = compilation.model
        self._layers = [
            (solution, plan)
            for solution, plan in zip(compilation.solutions, compilation.plans, strict=True)
            if plan.name in layers
        ]

    def to_dict(self) -> dict[str, Any]:
        """Return the report as plain data. A dimension counts weights for each pair of fields."""
        return {
            "name": self._model.name,
            "domain": self._model.domain,
            "group": self._model.group,
            "layers": {plan.name: _layer(solution, plan) for solution, plan in self._layers},
        }

    def __repr__(self) -> str:
        model = self._model
        heading = (
            f"{model.name}: {model.group} on the {model.domain} domain\n"
            "Each class's kernel satisfies K rho_in(g) = rho_out(g) K for its automorphisms g.\n"
            "Weights are counted for one pair of fields; wN is layer.weight[out, in, N]."
        )
        return "\n\n".join([heading, *(_layer_text(*layer) for layer in self._layers)])


def _layer(solution: Solution, plan: LayerPlan) -> dict[str, Any]:
    edges = Counter(edge.edge_class for edge in solution.layer.groupoid.star.edges)
    return {
        "in": plan.source.name,
        "out": plan.target.name,
        "size": list(plan.stencil),
        "dimension": plan.dimension,
        "dense_dimension": plan.forward.dense_products,
        "multiply_adds": plan.forward.products,
        "fingerprint": plan.fingerprint,
        "classes": [
            {
                "name": edge_class.name,
                "kind": edge_class.kind,
                "edges": edges[edge_class] or (_SPOKES if edge_class.kind == "edge" else 1),
                "automorphisms": edge_class.order,
                "generators": [_rows(g.target) for g in edge_class.automorphisms],
                "dimension": basis.shape[0],
            }
            for edge_class, basis in solution.bases.items()
        ],
        "blocks": [block._asdict() for block in plan.forward.blocks],
    }


def _rows(matrix: Matrix) -> str:
    return "[" + "; ".join(" ".join(map(str, row)) for row in matrix.to_list()) + "]"


def _layer_text(solution: Solution, plan: LayerPlan) -> str:
    layer = _layer(solution, plan)
    classes = text_table(
        ["class", "kind", "generators"],
        ["automorphisms", "edges", "weights"],
        (
            [
                c["name"],
                c["kind"],
                " ".join(c["generators"]) or "none",
                c["automorphisms"],
                c["edges"],
                c["dimension"],
            ]
            for c in layer["classes"]
        ),
    )
    blocks = ", ".join(
        f"{b.irrep} {b.columns}x{b.rows}" + (f" ({b.copies} times)" if b.copies > 1 else "")
        for b in plan.forward.blocks
    )
    return (
        f"{plan.name}: {layer['in']} -> {layer['out']}, {solution.layer.extent}\n"
        f"Weights: {plan.dimension}, against {layer['dense_dimension']} dense. "
        f"Multiply-adds for a pixel: {layer['multiply_adds']}, in the blocks {blocks}.\n\n"
        f"{classes}\n\n{sharing_pattern(solution)}"
    )
