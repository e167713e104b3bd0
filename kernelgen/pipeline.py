"""The stages in order: spec, groupoid, exact basis, plan, package."""

from dataclasses import dataclass

from .domains import Model, describe
from .emit import Package, render_package
from .plan import plan_layer
from .runtime.plan import LayerPlan
from .solver import Solution, solve
from .spec import Source, read_spec


@dataclass(frozen=True)
class Compilation:
    """What each stage made of a spec. Nothing has been written yet."""

    model: Model
    solutions: tuple[Solution, ...]
    plans: tuple[LayerPlan, ...]

    def package(self) -> Package:
        """Render the package in memory."""
        return render_package(self.model, self.solutions, self.plans)


def compile_spec(source: Source) -> Compilation:
    """Run every stage up to the plan. Bad input raises `SpecError`."""
    return compile_model(describe(read_spec(source)))


def compile_model(model: Model) -> Compilation:
    """Solve and plan the groupoids that a domain has described."""
    solutions = tuple(solve(layer) for layer in model.layers)
    plans = tuple(plan_layer(solution) for solution in solutions)
    return Compilation(model, solutions, plans)
