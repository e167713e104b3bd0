"""The stages in order: spec, groupoid, exact basis, plan, package."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

from .domains import Layer, Model, describe
from .domains.framed import FramedModel
from .domains.grid.steerable import SteerableLayer
from .domains.groupoid import GroupoidModel
from .domains.icosahedral import IcosahedralLayer
from .emit import Package, render_package
from .framed_pipeline import FramedCompilation, compile_framed
from .groupoid_pipeline import GroupoidCompilation, compile_groupoid
from .plan import plan_layer
from .plan.icosahedral import with_corners
from .plan.steerable import plan_steerable
from .runtime.plan import LayerPlan
from .solver import Solution, solve
from .solver.steerable import SteerableSolution, solve_steerable
from .spec import Source, read_spec

if TYPE_CHECKING:
    from .graph_pipeline import GraphCompilation


@dataclass(frozen=True)
class Compilation:
    """What each stage made of a spec. Nothing has been written yet."""

    model: Model
    solutions: tuple[Solution, ...]
    plans: tuple[LayerPlan, ...]

    @property
    def meaning(self) -> str:
        """What the layers compute, in words that no upgrade changes."""
        layers = [(p.name, p.source.name, p.target.name, p.fingerprint) for p in self.plans]
        return repr((self.model.group, layers))

    def package(self) -> Package:
        """Render the package in memory."""
        return render_package(self.model, self.solutions, self.plans)


Compiled: TypeAlias = "Compilation | GraphCompilation | GroupoidCompilation | FramedCompilation"


def compile_spec(source: Source) -> Compiled:
    """Run every stage up to the plan. Bad input raises `SpecError`."""
    model = describe(read_spec(source))
    if isinstance(model, GroupoidModel):
        return compile_groupoid(model)
    if isinstance(model, FramedModel):
        return compile_framed(model)
    if isinstance(model, Model):
        return compile_model(model)
    from .graph_pipeline import compile_graphs  # numba and igraph take a second to import

    return compile_graphs(model)


def compile_model(model: Model) -> Compilation:
    """Solve and plan the groupoids that a domain has described."""
    solutions = tuple(map(_solve, model.layers))
    plans = tuple(map(_plan, solutions))
    return Compilation(model, solutions, plans)


def _solve(layer: Layer) -> Solution:
    return solve_steerable(layer) if isinstance(layer, SteerableLayer) else solve(layer)


def _plan(solution: Solution) -> LayerPlan:
    if isinstance(solution, SteerableSolution):
        return plan_steerable(solution)
    plan, layer = plan_layer(solution), solution.layer
    return with_corners(plan, solution, layer) if isinstance(layer, IcosahedralLayer) else plan
