"""The same stages for points and meshes, whose edges have frames."""

from dataclasses import dataclass

from .domains.framed import FramedModel
from .emit import Package
from .emit.framed import render_framed_package
from .plan.framed import plan_framed, plan_space
from .runtime.framed.plan import FramedPlan
from .solver.framed import FramedSolution, solve_framed


@dataclass(frozen=True)
class FramedCompilation:
    """What each stage made of a spec of points or of a mesh. Nothing has been written yet."""

    model: FramedModel
    solutions: tuple[FramedSolution, ...]
    plans: tuple[FramedPlan, ...]

    @property
    def meaning(self) -> str:
        """What the layers compute, in words that no upgrade changes."""
        layers = [
            (layer.name, [i.name for i in (*layer.source, *layer.target)], plan.fingerprint)
            for layer, plan in zip(self.model.layers, self.plans, strict=True)
        ]
        return repr((self.model.domain, self.model.group.name, layers))

    def package(self) -> Package:
        """Render the package in memory."""
        return render_framed_package(self.model, self.plans)


def compile_framed(model: FramedModel) -> FramedCompilation:
    """Solve and plan the kernels of edges and nodes."""
    solutions = tuple(solve_framed(model, layer) for layer in model.layers)
    space = plan_space(model)
    return FramedCompilation(
        model, solutions, tuple(plan_framed(model, space, s) for s in solutions)
    )
