"""The same stages for graphs: census, exact bases, catalogue, package."""

import hashlib
from dataclasses import astuple, dataclass

from .domains import GraphModel
from .emit import Package
from .emit.graphs import render_graph_package
from .plan.graphs import plan_graph
from .runtime.graph.catalogue import Catalogue
from .solver.graphs import SolvedClass, solve_graph


@dataclass(frozen=True)
class GraphCompilation:
    """What each stage made of a graph spec. Nothing has been written yet."""

    model: GraphModel
    solved: list[SolvedClass]
    catalogue: Catalogue

    @property
    def meaning(self) -> str:
        """The spec and its graphs, which no upgrade changes."""
        model, data = self.model, hashlib.sha256()
        for array in model.graphs[:4]:
            data.update(b"-" if array is None else repr(array.shape).encode() + array.tobytes())
        layers = [(layer.name, layer.source, layer.target) for layer in model.layers]
        return repr((astuple(model.settings), model.max_weights, layers, data.hexdigest()))

    def package(self) -> Package:
        """Render the package in memory."""
        return render_graph_package(self.model, self.catalogue)


def compile_graphs(model: GraphModel) -> GraphCompilation:
    """Solve and plan the classes that the graph domain has found."""
    try:
        solved = solve_graph(model)
    except MemoryError as error:
        model.place.fail(str(error))
    return GraphCompilation(model, solved, plan_graph(model, solved))
