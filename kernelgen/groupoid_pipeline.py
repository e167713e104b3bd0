"""The same stages for a written groupoid, whose layers have a plan for each class."""

from dataclasses import dataclass

from .domains.groupoid import GroupoidModel
from .emit import Package
from .emit.groupoids import render_groupoid_package
from .plan.groupoids import GroupoidPlanner
from .runtime.groupoid.plan import GroupoidPlan
from .solver import Solution, solve


@dataclass(frozen=True)
class GroupoidCompilation:
    """What each stage made of a groupoid spec. Nothing has been written yet."""

    model: GroupoidModel
    solutions: tuple[Solution, ...]
    plans: tuple[GroupoidPlan, ...]

    @property
    def meaning(self) -> str:
        """What the layers compute, in words that no upgrade changes."""
        layers = [
            (layer.name, layer.source.name, layer.target.name, plan.fingerprint)
            for layer, plan in zip(self.model.layers, self.plans, strict=True)
        ]
        return repr(([[*map(tuple, kind)] for kind in self.plans[0].classes], layers))

    def package(self) -> Package:
        """Render the package in memory."""
        return render_groupoid_package(self.model, self.solutions, self.plans)


def compile_groupoid(model: GroupoidModel) -> GroupoidCompilation:
    """Solve and plan the classes that the spec has written out."""
    solutions = tuple(map(solve, model.layers))
    return GroupoidCompilation(model, solutions, tuple(map(GroupoidPlanner(model).plan, solutions)))
